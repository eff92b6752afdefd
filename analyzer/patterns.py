"""Compiles a pattern when it is first used. One log needs few of them, and compiling all would slow every start."""

import re
from typing import Any, AnyStr, cast


class LatePattern:
    """Stands in for a compiled pattern, and keeps each of its methods once that has been asked for."""

    def __init__(self, pattern: str | bytes) -> None:
        self.pattern = pattern

    def __getattr__(self, name: str) -> Any:
        value = getattr(re.compile(self.pattern), name)
        setattr(self, name, value)
        return value


def compile_late(pattern: AnyStr) -> re.Pattern[AnyStr]:
    return cast("re.Pattern[AnyStr]", LatePattern(pattern))
