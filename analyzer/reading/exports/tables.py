"""Finds the records in the CSV of CloudWatch, Google Cloud Logging, Grafana and Kibana."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from ddp_watch.analyzer.reading.exports import records
from ddp_watch.analyzer.reading.exports.records import Record, Source, is_known, is_message, record_of, source_among

_SOURCES = (records.GCLOUD, records.INSIGHTS, records.CLOUDWATCH, records.GRAFANA, records.KIBANA)
# These columns are common in other tables, so they mark an export only where there are no others.
_BARE = {
    frozenset({"timestamp", "message"}): records.CLOUDWATCH,
    frozenset({"time", "line"}): records.GRAFANA,
}
_MAX_ROW_CHARACTERS = 2 << 20
_DELIMITER = re.compile(r"[,;\t]")
_KIBANA_BLANKS = ("-", "(empty)")


def source_of(head: str) -> Source | None:
    """Returns the kind of export that a text starts with, or None if it is another table or none."""
    return _source(_header(_lines([head]))[0])


def read_records(texts: Iterable[str]) -> Iterator[Record]:
    """Yields the records as they stand in the file. A row that does not fit the header is kept as it is."""
    lines = _lines(texts)
    names, delimiter = _header(lines)
    blanks = _KIBANA_BLANKS if _source(names) is records.KIBANA else ()
    columns = [(index, name) for index, name in enumerate(names) if is_known(name)]
    for row, text in _rows(lines, delimiter):
        is_cut = 0 < len(row) < len(names) and not text.endswith(("\n", "\r"))
        # A cut in a message of several lines can also fall on a line break.
        is_cut = is_cut or (0 < len(row) < len(names) and text.count('"') % 2 == 1)
        if is_cut and not is_message(names[len(row) - 1]):
            row.pop()
        if len(row) == len(names) or is_cut:
            fields = {name: row[index] for index, name in columns if index < len(row) and row[index] not in blanks}
            if any(row) and (record := record_of(fields)):
                yield record
        elif text.strip():
            yield Record(text)


def _source(names: list[str]) -> Source | None:
    return source_among(names, *_SOURCES) or _BARE.get(frozenset(filter(None, names)))


def _header(lines: Iterator[str]) -> tuple[list[str], str]:
    line = next((line for line in lines if line.strip() and not line.startswith("sep=")), "")
    delimiter = match[0] if (match := _DELIMITER.search(line)) else ","
    row, _ = next(_rows(iter([line]), delimiter), ([], ""))
    return [name.strip(' "').lower() for name in row], delimiter


def _lines(texts: Iterable[str]) -> Iterator[str]:
    rest = ""
    for text in texts:
        *lines, rest = io.StringIO(rest + text, newline="").readlines() or [""]
        yield from lines
        if len(rest) > _MAX_ROW_CHARACTERS:
            yield rest
            rest = ""
    if rest:
        yield rest


def _rows(lines: Iterator[str], delimiter: str) -> Iterator[tuple[list[str], str]]:
    """Yields the cells and the text of each row. One that is too long or malformed has no cells."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_ROW_CHARACTERS))
    taken: list[str] = []

    def of_one_row(first: str) -> Iterator[str]:
        size = 0
        for line in chain([first], lines):
            taken.append(line)
            if (size := size + len(line)) > _MAX_ROW_CHARACTERS:
                raise csv.Error("the row is too long")
            yield line

    for first in lines:
        try:
            row = next(csv.reader(of_one_row(first), delimiter=delimiter), [])
        except csv.Error:
            row = []
        yield row, "".join(taken)
        taken.clear()
