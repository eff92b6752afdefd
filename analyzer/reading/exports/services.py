"""Finds the records in the JSON of CloudWatch, Google Cloud Logging, Loki, Elasticsearch and Kaggle."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from ddp_watch.analyzer.reading.exports import records
from ddp_watch.analyzer.reading.exports.lazy_json import ARRAYS, OBJECTS, PlainText, read_documents
from ddp_watch.analyzer.reading.exports.records import Fields, Record, Source, gather, record_of, source_among

# The members of a response that lead to its records.
_ENVELOPES = frozenset({"events", "results", "entries", "data", "result", "streams", "hits", "responses"})
_SOURCES = (
    records.GCLOUD,
    records.INSIGHTS,
    records.CLOUDWATCH,
    records.LOKI,
    records.SORTED_HITS,
    records.ELASTIC,
    records.KAGGLE,
)
_MARKS = frozenset({"_index", "logname", "insertid", "@timestamp"})
_OBJECTS_TRIED = 50
_MAX_DEPTH = 12


def source_of(head: str) -> Source | None:
    """Returns the kind of export that a text starts with, or None if it is other JSON."""
    found = (fields for document in islice(read_documents([head]), 3) for fields in _objects(document))
    return next(filter(None, (source_among(one, *_SOURCES) for one in islice(found, _OBJECTS_TRIED))), None)


def read_records(texts: Iterable[str]) -> Iterator[Record]:
    """Yields the records as they stand in the file. Lines that are no part of the export are kept as they are."""
    for document in read_documents(texts):
        if isinstance(document, PlainText):
            yield Record(document)
            continue
        is_export = not isinstance(document, dict) or not _ENVELOPES.isdisjoint(document)
        for fields in _objects(document):
            is_export = is_export or not _MARKS.isdisjoint(fields)
            if record := record_of(fields):
                is_export = True
                yield record
        if not is_export:
            yield Record(json.dumps(document, ensure_ascii=False))


def _objects(value: Any, depth: int = 0) -> Iterator[Fields]:
    """Yields the known fields of each object that may be a record."""
    if depth < _MAX_DEPTH and isinstance(value, ARRAYS):
        yield from _in_array(value, depth)
    elif depth < _MAX_DEPTH and isinstance(value, OBJECTS):
        yield from _in_object(value, depth)


def _in_array(items: Iterable[Any], depth: int) -> Iterator[Fields]:
    row: Fields = {}
    for item in items:
        for fields in _objects(item, depth + 1):
            # Logs Insights gives a record as an array with an object for each field.
            if fields.pop("field", None):
                row.update(fields)
            else:
                yield fields
    if row:
        yield row


def _in_object(value: Any, depth: int) -> Iterator[Fields]:
    fields: Fields = {}
    for key, member in value.items():
        if key in _ENVELOPES and isinstance(member, ARRAYS + OBJECTS) and _MARKS.isdisjoint(fields):
            yield from _objects(member, depth + 1)
        elif key == "stream" and isinstance(member, OBJECTS):
            gather(fields, "labels", member)
        elif key == "values" and "labels" in fields and isinstance(member, ARRAYS):
            yield from _loki_entries(member, fields)
        elif key == "field" and isinstance(member, str) and not fields:
            fields["field"] = member.lower()
        elif key == "value" and "field" in fields:
            gather(fields, fields["field"], member)
        else:
            gather(fields, key.lower(), member)
    if fields:
        yield fields


def _loki_entries(entries: Iterable[Any], labels: Fields) -> Iterator[Fields]:
    for entry in entries:
        if isinstance(entry, ARRAYS):
            fields = dict(labels)
            for name, value in zip(("timestamp", "line"), entry, strict=False):
                gather(fields, name, value)
            yield fields
