"""Reads the time stamps at the start of a log's lines."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from ddp_watch.analyzer.patterns import compile_late
from ddp_watch.analyzer.reading.exports.times import MONTHS

_CLOCK = r"(?P<clock>\d\d:\d\d:\d\d)"
# A date after one of these characters is part of a path or a setting, such as the time at which a job must end.
_START = r"(?<![\w/=-])"
_FORMS = [
    compile_late(_START + form)
    for form in (
        rf"(?P<year>20\d\d)[-/](?P<month>\d\d)[-/](?P<day>\d\d)[T _]{_CLOCK}(?:[.,]\d+)?(?P<zone>Z|[+-]\d\d:?\d\d)?",
        rf"[IWEF](?P<month>\d\d?)(?P<day>\d\d) {_CLOCK}",  # glog and c10
        rf"(?P<month>\d\d)/(?P<day>\d\d)/(?P<year>20\d\d) {_CLOCK}",  # Hugging Face's scripts
        rf"(?P<name>{'|'.join(MONTHS)}) +(?P<day>\d\d?) {_CLOCK}(?: (?P<half>[AP]M))?"  # date, nvidia-smi, syslog
        r"(?: (?:(?P<utc>UTC|GMT) |[A-Z]{2,5} )?(?P<year>20\d\d))?",
    )
]
_HAS_CLOCK = compile_late(r":\d\d:\d\d")
_NO_YEAR = datetime(1996, 12, 30)
_COLUMNS = 130  # Slurm's line about a cancelled job has its time that late.


def times_in(lines: Iterable[str], latest: datetime) -> Iterator[datetime]:
    """Yields the time of each line that has one. It has a zone only if the log gives one.

    A stamp without a year is placed in the twelve months up to `latest`, which has no zone.
    """
    for line in lines:
        if _HAS_CLOCK.search(line, 0, _COLUMNS):
            match = next(filter(None, (form.search(line, 0, _COLUMNS) for form in _FORMS)), None)
            if match:
                with suppress(ValueError):
                    yield _time(match.groupdict(), latest)


def first_dated(lines: Iterable[str]) -> datetime | None:
    """Returns the first time whose stamp has a year, without its zone. It dates the stamps that have no year."""
    return next((time.replace(tzinfo=None) for time in times_in(lines, _NO_YEAR) if time.year > _NO_YEAR.year), None)


def _time(parts: dict[str, str], latest: datetime) -> datetime:
    month = MONTHS.index(parts["name"]) + 1 if parts.get("name") else int(parts["month"])
    zone = "+00:00" if parts.get("utc") or parts.get("zone") == "Z" else parts.get("zone") or ""
    zone = zone and f"{zone[:3]}:{zone[-2:]}"
    day = int(parts["day"])
    limit = latest + timedelta(days=1)
    year = parts.get("year") or limit.year - ((month, day) > (limit.month, limit.day))
    time = datetime.fromisoformat(f"{year}-{month:02}-{day:02}T{parts['clock']}{zone}")
    if half := parts.get("half"):
        return time.replace(hour=time.hour % 12 + (12 if half == "PM" else 0))
    return time
