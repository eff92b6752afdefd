"""Renders a log as each service exports it. Labels and source code hold an error that must never count."""

import csv
import io
import json
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

DECOY = "RuntimeError: Address already in use"
START = datetime(2026, 3, 4, 11, 2, 7, tzinfo=timezone.utc)


class Event(NamedTuple):
    time: datetime
    pod: str
    text: str

    @property
    def ms(self):
        return round(self.time.timestamp() * 1000)

    @property
    def ns(self):
        return f"{self.ms}000000"

    @property
    def iso(self):
        # Go leaves out trailing zeros, so these do not sort as text.
        return f"{self.time:%Y-%m-%dT%H:%M:%S.%f}".rstrip("0").rstrip(".") + "Z"

    @property
    def clock(self):
        return f"{self.time:%Y-%m-%d %H:%M:%S.%f}"[:-3]


def events_of(log, pod="trainer-0", start=START):
    """Returns an event for each line. Three in a row share their time."""
    lines = log.removesuffix("\n").split("\n")
    return [Event(start + timedelta(milliseconds=50 * (place // 3)), pod, line) for place, line in enumerate(lines)]


def table(header, rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows([header, *rows])
    return text.getvalue()


def json_lines(objects):
    return "".join(json.dumps(one) + "\n" for one in objects)


def notebook_of(*outputs):
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": [f"If you see\n{DECOY}\n", "change the port."]},
        {"cell_type": "code", "execution_count": 1, "metadata": {}, "outputs": outputs, "source": [f"# {DECOY}\n"]},
    ]
    return {"cells": cells, "metadata": {"kernelspec": {"name": "python3"}}, "nbformat": 4, "nbformat_minor": 5}


def jupyter(events):
    return notebook_of({"name": "stdout", "output_type": "stream", "text": [one.text + "\n" for one in events]})


def colab(events):
    text = "".join(one.text + "\n" for one in events)
    parts = [text[start : start + 300] for start in range(0, len(text), 300)]
    cells = notebook_of(*({"output_type": "stream", "name": "stderr", "text": part} for part in parts))["cells"]
    return {"nbformat": 4, "nbformat_minor": 0, "metadata": {"colab": {"name": DECOY}}, "cells": cells}


def kaggle_log(events):
    return [{"stream_name": "stderr", "time": place / 7, "data": one.text + "\n"} for place, one in enumerate(events)]


def get_log_events(events):
    found = [{"timestamp": one.ms, "message": one.text, "ingestionTime": one.ms + 900} for one in events]
    return {"events": found, "nextForwardToken": "f/31", "nextBackwardToken": "b/30"}


def filter_log_events(events):
    found = [{"logStreamName": one.pod, "timestamp": one.ms, "message": one.text, "eventId": "7"} for one in events]
    return {"events": found, "searchedLogStreams": [{"logStreamName": DECOY, "searchedCompletely": True}]}


def insights_rows(events):
    return [{"@timestamp": one.clock, "@message": one.text, "@logStream": one.pod, "@ptr": DECOY} for one in events][
        ::-1
    ]


def insights(events):
    rows = [[{"field": name, "value": value} for name, value in row.items()] for row in insights_rows(events)]
    return {"results": rows, "statistics": {"recordsMatched": len(rows)}, "status": "Complete"}


def container_insights(events):
    def shipped(one):
        return json.dumps({"log": one.text + "\n", "kubernetes": {"pod_name": one.pod, "labels": {"note": DECOY}}})

    return insights([one._replace(pod="node", text=shipped(one)) for one in events])


def gcloud(events, payload=lambda text: {"textPayload": text}):
    def entry(one):
        resource = {"labels": {"container_name": "pytorch", "pod_name": one.pod}, "type": "k8s_container"}
        labelled = {"insertId": "x1", "labels": {"message": DECOY}, "logName": "projects/p/logs/stderr"}
        return {**labelled, "resource": resource, "severity": "ERROR", **payload(one.text), "timestamp": one.iso}

    return [entry(one) for one in reversed(events)]


def loki(events):
    streams = [
        {"stream": {"pod": pod, "message": DECOY}, "values": [[e.ns, e.text] for e in events[::-1] if e.pod == pod]}
        for pod in sorted({one.pod for one in events})
    ]
    return {"status": "success", "data": {"resultType": "streams", "result": streams, "stats": {}}}


def elastic_sources(events):
    return [
        {
            "@timestamp": one.iso,
            "kubernetes": {"pod": {"name": one.pod}},
            "message": one.text,
            "data": {"message": DECOY},
        }
        for one in events
    ]


def elastic_hits(events):
    pairs = zip(events, elastic_sources(events), strict=True)
    return [{"_index": "logs", "_id": "a", "_source": source, "sort": [one.ms]} for one, source in pairs][::-1]


def elastic_fields(events):
    fields = [{"@timestamp": [one.iso], "message": [one.text], "host.name": [one.pod]} for one in events]
    return {"took": 3, "hits": {"hits": [{"_index": "logs", "fields": one} for one in fields]}}


DOCUMENTS = {
    "jupyter": jupyter,
    "colab": colab,
    "kaggle-log": kaggle_log,
    "get-log-events": get_log_events,
    "filter-log-events": filter_log_events,
    "insights": insights,
    "insights-console": insights_rows,
    "container-insights": container_insights,
    "gcloud": gcloud,
    "gcloud-json-payload": lambda events: gcloud(events, lambda text: {"jsonPayload": {"message": text, "a": DECOY}}),
    "loki": loki,
    "grafana": lambda events: [
        {"line": one.text, "timestamp": one.ns, "fields": {"pod": one.pod, "message": DECOY}} for one in events[::-1]
    ],
    "elastic": lambda events: {"took": 3, "hits": {"total": {"value": 9}, "hits": elastic_hits(events)}},
    "elastic-fields": elastic_fields,
}
EXPORTS = {
    **{name: lambda events, build=build: json.dumps(build(events), indent=2) for name, build in DOCUMENTS.items()},
    **{f"{name}-one-line": lambda events, build=build: json.dumps(build(events)) for name, build in DOCUMENTS.items()},
    "logcli": lambda events: json_lines(
        {"labels": {"pod": one.pod, "note": DECOY}, "line": one.text, "timestamp": one.iso} for one in events[::-1]
    ),
    "elastic-hits": lambda events: json_lines(elastic_hits(events)),
    "elastic-sources": lambda events: json_lines(elastic_sources(events)),
    "cloudwatch-csv": lambda events: table(["timestamp", "message"], [(one.ms, one.text) for one in events]),
    "insights-csv": lambda events: table(
        ["@timestamp", "@message", "@logStream", "@ptr"], [row.values() for row in insights_rows(events)]
    ),
    "gcloud-csv": lambda events: table(
        ["insertId", "jsonPayload.message", "labels.note", "resource.labels.pod_name", "textPayload", "timestamp"],
        [("x1", "", DECOY, one.pod, one.text, one.iso) for one in events[::-1]],
    ),
    "grafana-csv": lambda events: table(
        ["Date", "Time", "Line", "tsNs", "id", "pod"],
        [(one.iso, one.clock, one.text, one.ns, DECOY, one.pod) for one in events[::-1]],
        quoting=csv.QUOTE_ALL,
    ),
    "kibana-csv": lambda events: table(
        ["@timestamp", "_id", "host.name", "message", "tags"],
        [(f"Mar {one.time.day}, 2026 @ {one.clock[11:]}", "-", one.pod, one.text, DECOY) for one in events[::-1]],
    ),
}
