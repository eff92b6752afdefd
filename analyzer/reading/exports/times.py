"""Reads the time stamps of log services to the nanosecond, which `datetime` cannot hold."""

import re
from datetime import datetime, timezone
from functools import lru_cache

NANOSECONDS = 10**9
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_EPOCH_DIGITS = 19
_LATEST = 2**63 - 1
# Seconds, milliseconds, microseconds and nanoseconds since 1970 all start with the same ten digits.
_EPOCH = re.compile(r"(\d{10}(?:\d{3}){0,3})(?:\.(\d+))?", re.ASCII)
_CLOCK = re.compile(r"(.{8,20}?\d:\d\d:\d\d)(?:[.,](\d+))? ?(Z|UTC|[+-]\d\d:?\d\d)?", re.ASCII)
_KIBANA = re.compile(r"([A-Z][a-z]{2})[a-z]* (\d\d?)[a-z]{0,2},? (\d{4})(?: @|,) (\d\d:\d\d:\d\d)")


def read_time(text: str) -> int | None:
    """Returns the nanoseconds since 1970, or None if the text is no time. One without a zone is taken as UTC."""
    if match := _EPOCH.fullmatch(text):
        time = int((match[1] + (match[2] or "")).ljust(_EPOCH_DIGITS, "0")[:_EPOCH_DIGITS])
    elif (match := _CLOCK.fullmatch(text)) and (seconds := _seconds(match[1], match[3])) is not None:
        time = seconds * NANOSECONDS + int((match[2] or "").ljust(9, "0")[:9])
    else:
        return None
    return time if 0 <= time <= _LATEST else None


@lru_cache(maxsize=64)
def _seconds(clock: str, zone: str | None) -> int | None:
    try:
        # `strptime` would expect the months in the language of this machine.
        if match := _KIBANA.fullmatch(clock):
            clock = f"{match[3]}-{MONTHS.index(match[1]) + 1:02}-{match[2]:0>2} {match[4]}"
        if zone and zone[0] in "+-":
            return int(datetime.fromisoformat(f"{clock}{zone[:3]}:{zone[-2:]}").timestamp())
        return int(datetime.fromisoformat(clock).replace(tzinfo=timezone.utc).timestamp())
    except (ValueError, OverflowError):
        return None
