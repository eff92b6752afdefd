"""The type of a fact that may not have been seen."""

from collections.abc import Iterable
from enum import Enum
from typing import NoReturn


class Answer(Enum):
    """Yes, no or unknown. It cannot be used as a condition, so that unknown is never read as no by accident."""

    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"

    def __bool__(self) -> NoReturn:
        raise TypeError("an Answer may be unknown; compare it with YES or NO")

    @classmethod
    def of(cls, seen: bool) -> "Answer":
        return cls.YES if seen else cls.NO

    @classmethod
    def any(cls, answers: Iterable["Answer"]) -> "Answer":
        """Returns yes if one answer is yes, and no only if all are no."""
        found = set(answers)
        return cls.YES if cls.YES in found else cls.UNKNOWN if cls.UNKNOWN in found else cls.NO
