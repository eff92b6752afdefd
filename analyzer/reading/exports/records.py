"""Knows the fields in which log services keep a message, its time and its writer.

A field's name is in lower case, with dots between its levels, so that JSON and CSV share the names.
"""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from ddp_watch.analyzer.reading.exports.lazy_json import ARRAYS, OBJECTS, CutString, LongString
from ddp_watch.analyzer.reading.exports.times import read_time

Fields = dict[str, str]


class Record(NamedTuple):
    """One or more lines of a log. `time` is in nanoseconds, and `offset` is the place in the file that was shipped."""

    text: str
    writer: str = ""
    time: int | None = None
    offset: int = 0


class Source(NamedTuple):
    """A kind of export, whose records have a field of each group in `needs`, and the order that it has by default."""

    needs: tuple[set[str], ...]
    is_newest_first: bool


_PAYLOADS = ("textpayload", "text_payload", "jsonpayload.message", "jsonpayload.msg", "jsonpayload.log")
_MESSAGES = (*_PAYLOADS, "log", "message", "msg", "@message", "line", "jsonpayload", "data")
_SHIPPED = ("log", "message", "msg", "textpayload")
_TRACEBACKS = ("error.stack_trace", "jsonpayload.stack_trace", "jsonpayload.exc_info", "jsonpayload.exception")
_TIMES = ("tsns", "@timestamp", "timestamp", "date", "time")
# A writer is named by one field of each group: where it ran, its container, and its file or rank.
_WRITERS = (
    (
        *("kubernetes.pod_name", "kubernetes.pod.name", "resource.labels.pod_name", "pod", "pod_name", "k8s_pod_name"),
        *("logstreamname", "@logstream", "resource.labels.task_name", "resource.labels.task_id"),
        *("resource.labels.instance_id", "host.name", "hostname", "host", "instance", "node", "node_name"),
    ),
    (
        *("kubernetes.container_name", "kubernetes.container.name", "resource.labels.container_name"),
        *("container", "container_name", "container.name"),
    ),
    ("rank", "log.file.path", "filename"),
)

KIBANA = Source(({"@timestamp"}, {"message", "log", "msg"}), is_newest_first=True)
GRAFANA = Source(({"line"}, {"tsns", "labels"}), is_newest_first=True)
LOKI = Source(({"line"}, {"timestamp"}, {"labels", "fields"}), is_newest_first=True)
CLOUDWATCH = Source(({"message"}, {"ingestiontime", "logstreamname"}), is_newest_first=False)
INSIGHTS = Source(({"@message"},), is_newest_first=True)
GCLOUD = Source(({*_PAYLOADS[:3], "logname"}, {"timestamp", "insertid"}), is_newest_first=True)
SORTED_HITS = Source(({"_index"}, {"sort"}, {"message", "log", "msg"}), is_newest_first=True)
ELASTIC = Source(({"@timestamp", "_index"}, {"message", "log", "msg"}), is_newest_first=False)
KAGGLE = Source(({"stream_name"}, {"data"}), is_newest_first=False)

# These only wrap the fields of a record, so their own names are left out.
_WRAPPERS = frozenset({"_source", "fields", "labels"})
_NAMES = frozenset({
    *_MESSAGES, *_TRACEBACKS, *_TIMES, *(name for group in _WRITERS for name in group), "log.offset",
    "ingestiontime", "logname", "insertid", "_index", "sort", "stream_name", *_WRAPPERS,
})  # fmt: skip
_PARENTS = frozenset(name.rsplit(".", levels)[0] for name in _NAMES for levels in (1, 2) if "." in name)
_MAX_FIELD_CHARACTERS = 2 << 20
_MAX_NAME_CHARACTERS = 300


def source_among(names: Collection[str], *sources: Source) -> Source | None:
    return next((one for one in sources if not any(group.isdisjoint(names) for group in one.needs)), None)


def is_message(name: str) -> bool:
    return name in _MESSAGES or name in _TRACEBACKS


def is_known(name: str) -> bool:
    return name in _NAMES


def gather(fields: Fields, name: str, value: Any) -> None:
    """Adds the known fields in one member of a JSON object to `fields`."""
    if name in _WRAPPERS:
        fields[name] = ""
        _gather_wrapped(fields, name, value)
    elif isinstance(value, OBJECTS):
        if name in _PARENTS:
            for key, member in value.items():
                gather(fields, f"{name}.{key.lower()}", member)
        if name == "jsonpayload" and isinstance(value, dict) and fields.keys().isdisjoint(_PAYLOADS):
            fields[name] = json.dumps(value, ensure_ascii=False)  # The job printed a line of JSON.
    elif name in _NAMES:
        if isinstance(value, ARRAYS):  # Elasticsearch's `fields` hold lists.
            value = next(iter(value), None)
        if isinstance(value, LongString):
            value = value.ends(_MAX_FIELD_CHARACTERS)
        if isinstance(value, (str, int, float)) and (not isinstance(value, CutString) or is_message(name)):
            fields[name] = str(value)


def _gather_wrapped(fields: Fields, wrapper: str, value: Any) -> None:
    if not isinstance(value, OBJECTS):
        return
    inner: Fields = {}
    for key, member in value.items():
        if key.lower() not in _WRAPPERS:
            gather(inner, key.lower(), member)
    is_document = wrapper == "_source" or (wrapper == "fields" and "_index" in fields)
    for name, text in inner.items():
        # A label may have any name, `message` included.
        if is_document or name == "tsns" or any(name in group for group in _WRITERS):
            fields.setdefault(name, text)


def record_of(fields: Fields) -> Record | None:
    """Returns the record that the fields describe, or None if they hold no message."""
    if fields.keys().isdisjoint(_MESSAGES):
        return None
    text = _first(fields, _MESSAGES)
    inner = _shipped_fields(text)
    text = _message_in(inner, text)
    if traceback := _first(fields, _TRACEBACKS) or _first(inner, _TRACEBACKS):
        text = text.removesuffix("\n") + "\n" + traceback
    if inner:
        # In a line of the job's own, `filename` is its source file and `rank` is not on every line.
        fields = fields | {name: value for name, value in inner.items() if name.startswith("kubernetes.")}
    writer = "/".join([part for group in _WRITERS if (part := _first(fields, group))])[:_MAX_NAME_CHARACTERS]
    time = next(filter(None, (read_time(fields[name]) for name in _TIMES if name in fields)), None)
    offset = fields.get("log.offset", "").replace(",", "")[:18]
    return Record(text, writer, time, int(offset) if offset.isdecimal() else 0)


def _first(fields: Fields, names: tuple[str, ...]) -> str:
    return next(filter(None, map(fields.get, names)), "")


def _message_in(shipped: Fields, line: str) -> str:
    return line if shipped.keys().isdisjoint(_SHIPPED) else _first(shipped, _SHIPPED)


def _shipped_fields(text: str) -> Fields:
    """Returns the fields of a message that is JSON itself, as Docker and Fluent Bit send it."""
    fields: Fields = {}
    if text.startswith('{"'):
        try:
            for key, value in json.loads(text).items():
                gather(fields, key.lower(), value)
        except (ValueError, RecursionError):
            return {}
    return fields


def unwrapped(line: str) -> str:
    """Returns the message in a line of JSON, and any other line as it is."""
    return _message_in(_shipped_fields(line), line)
