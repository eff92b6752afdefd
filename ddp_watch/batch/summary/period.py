"""The period that `--since` asks for, and the one before it."""

import re
from datetime import datetime
from typing import NamedTuple

_SECONDS = {"h": 3600, "d": 86_400, "w": 7 * 86_400}


class Period(NamedTuple):
    start: float
    end: float

    @classmethod
    def since(cls, text: str, now: float) -> "Period":
        """Reads a length such as `7d`, or a date. Raises `ValueError` for anything else."""
        if match := re.fullmatch(r"(\d{1,4}) ?(h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?)", text):
            start = now - int(match[1]) * _SECONDS[match[2][0]]
        else:
            try:
                start = datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()
            except (ValueError, OverflowError, OSError):
                raise ValueError(
                    f"{text!r} is not a length such as 12h, 7d or 4w, nor a date such as 2026-03-01"
                ) from None
        if not 0 <= start < now:
            raise ValueError(f"{text!r} is not a time between 1970 and now")
        return cls(start, now)

    def holds(self, time: float | None) -> bool:
        """A job without a time is kept, since nothing shows that it lies outside."""
        return time is None or time >= self.start

    def follows(self, time: float) -> bool:
        """Returns whether a time lies in the period of the same length before this one."""
        return 2 * self.start - self.end <= time < self.start
