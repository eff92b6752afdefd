"""Puts the records of an export in time order, in bounded memory."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator

from ddp_watch.analyzer.reading.decoding import UnreadableLogError
from ddp_watch.analyzer.reading.exports.records import Record

_CACHE_KB = 16 * 1024
_MAX_WRITERS = 10_000
_HEADER, _FRAME = "Traceback (most recent call last)", 'File "'

_Row = tuple[int, int, bool, bytes, bytes]


class _Survey:
    """What the records show of the export as a whole: its direction, and whether it has several writers."""

    def __init__(self) -> None:
        self.has_several_writers = False
        self._first_writer = ""
        self._latest: dict[str, Record] = {}
        # Each counts the signs that the oldest record is first, less the signs of the opposite.
        self._by_time = self._by_traceback = 0

    def add(self, record: Record) -> None:
        self._first_writer = self._first_writer or record.writer
        if record.writer and record.writer != self._first_writer:
            self.has_several_writers = True
        if len(self._latest) > _MAX_WRITERS:
            self._latest.clear()
        before, self._latest[record.writer] = self._latest.get(record.writer), record._replace(text=record.text[:200])
        if before is None:
            return
        if before.time == record.time:
            text = record.text[:200]
            self._by_traceback += _opens_traceback(before.text, text) - _opens_traceback(text, before.text)
        elif before.time is not None and record.time is not None:
            self._by_time += 1 if before.time < record.time else -1

    def is_newest_first(self, *, usually: bool) -> bool:
        """Returns whether records of the same time stand in reverse.

        Elasticsearch can leave them as they were written while the times run backwards, so a traceback counts first.
        """
        balance = self._by_traceback or self._by_time
        return balance < 0 if balance else usually


def _opens_traceback(first: str, second: str) -> bool:
    return _HEADER in first and _FRAME not in first and _FRAME in second and _HEADER not in second


def in_time_order(records: Iterable[Record], name: str, *, usually_newest_first: bool) -> Iterator[Record]:
    """Yields the records oldest first. They keep their writer only if there are several.

    SQLite sorts in memory, and beyond its cache in a temporary file that it removes itself.
    """
    survey = _Survey()
    try:
        with contextlib.closing(sqlite3.connect("", check_same_thread=False)) as database:
            database.execute(f"pragma cache_size = -{_CACHE_KB}")
            database.execute("create table records (time, place, has_time, writer, text)")
            database.executemany("insert into records values (?, ?, ?, ?, ?)", _rows(records, survey))
            ties = "desc" if survey.is_newest_first(usually=usually_newest_first) else "asc"
            query = f"select time, has_time, writer, text from records order by time, place, rowid {ties}"
            for time, has_time, writer, text in database.execute(query):
                shown = writer.decode() if survey.has_several_writers else ""
                yield Record(text.decode(), shown, time if has_time else None)
    except sqlite3.Error as error:
        raise UnreadableLogError(
            f"{name}: cannot put this export in time order ({error}). Set TMPDIR to a folder with room for it."
        ) from None


def _rows(records: Iterable[Record], survey: _Survey) -> Iterator[_Row]:
    """Yields the rows to sort. A record without a time stays beside the one before it."""
    time = offset = 0
    for record in records:
        survey.add(record)
        if record.time is not None:
            time, offset = record.time, record.offset
        writer, text = record.writer.encode("utf-8", "replace"), record.text.encode("utf-8", "replace")
        yield time, offset, record.time is not None, writer, text
