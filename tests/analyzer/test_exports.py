"""An export of a log reads like the log."""

import gzip
import io
import json
import sqlite3
import subprocess
import sys
import tracemalloc
import zipfile
from datetime import timedelta

import pytest
from corpus_cases import CASES
from export_forms import (
    DECOY,
    DOCUMENTS,
    EXPORTS,
    START,
    events_of,
    json_lines,
    notebook_of,
    table,
)

from ddp_watch.analyzer.reading.decoding import UnreadableLogError
from ddp_watch.analyzer.reading.exports import plain_log
from ddp_watch.analyzer.reading.unpacking import read_entries
from ddp_watch.analyzer.stream import Analyzer, diagnose_bytes

HEALTHY = "".join(f"step {step} | loss {9 / step:.4f}\n" for step in range(1, 9)) + "Training complete\n"
CRASH = 'Traceback (most recent call last):\n  File "fit.py", line 7, in <module>\n    main()\nKeyError: "größe", 3\n'
UNTIMED = ("jupyter", "colab", "kaggle")
WITH_WRITERS = [form for form in EXPORTS if not form.startswith((*UNTIMED, "get-log-events", "cloudwatch-csv"))]
NEWEST_FIRST = ["insights", "gcloud", "loki", "grafana", "logcli", "elastic", "kibana-csv"]


def read(export, size=1 << 18):
    data = export.encode() if isinstance(export, str) else export
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    return b"".join(plain_log(chunks, "the export")).decode()


def prefixed(log, prefix="2026-03-04T11:02:07Z "):
    return "".join(f"{prefix}{line}\n" for line in log.splitlines())


@pytest.mark.parametrize("form", EXPORTS)
def test_an_export_keeps_the_cause(form):
    def diagnosis(case):
        return case.diagnose(read(EXPORTS[form](events_of(case.log))).encode())

    # Each form takes another part of the corpus, and together they take half of it.
    cases = CASES[2 * list(EXPORTS).index(form) :: 2 * len(EXPORTS)]
    assert [case.name for case in cases if diagnosis(case).cause != case.cause] == []
    assert diagnose_bytes(EXPORTS[form](events_of(HEALTHY)).encode()).details["ending"] == "finished"


@pytest.mark.parametrize("form", EXPORTS)
def test_only_the_messages_are_read_in_order(form):
    prefix = "" if "kaggle" in form else "[cell-2]: " if form.startswith(UNTIMED) else "2026-03-04T11:02:07Z "
    export = EXPORTS[form](events_of(HEALTHY + CRASH))
    assert read(export) == read(export, size=7) == prefixed(HEALTHY + CRASH, prefix)


@pytest.mark.parametrize("form", ["jupyter", "gcloud", "loki-one-line", "elastic-hits", "kibana-csv"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_an_export_saved_on_windows(form, encoding):
    export = EXPORTS[form](events_of(HEALTHY + CRASH))
    assert read(export.replace("\r\n", "\n").replace("\n", "\r\n").encode(encoding)) == read(export)


def test_a_compressed_export_in_an_archive():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as opened:
        opened.writestr("a.json.gz", gzip.compress(EXPORTS["gcloud"](events_of(CRASH)).encode()))
    archive.seek(0)
    assert [b"".join(entry.chunks).decode() for entry in read_entries(archive, "a.zip")] == [prefixed(CRASH)]


@pytest.mark.parametrize("form", WITH_WRITERS)
def test_writers_are_merged_by_time_and_kept_apart(form):
    first = events_of(CRASH, "trainer-1")
    second = events_of(CRASH.replace("fit", "other"), "trainer-0", START + timedelta(milliseconds=10))
    diagnosis = diagnose_bytes(EXPORTS[form](sorted(first + second, key=lambda one: one.time)).encode())
    assert diagnosis.details["location"] == "fit.py:7"
    assert diagnosis.evidence[0].line == 7
    assert diagnosis.evidence[0].text.startswith("2026-03-04T11:02:07Z [trainer-1")


def test_each_redraw_of_a_bar_has_its_prefix():
    stamp = "2026-03-04T11:02:07Z "
    assert read(EXPORTS["loki"](events_of("\r1%\r2%\r"))) == f"\r{stamp}1%\r{stamp}2%\r\n"


@pytest.mark.parametrize("name", ["kills/decoy-time-limit-then-fabric-error", "groups/decoy-cleanup-after-an-error"])
def test_pauses_between_records_do_not_split_a_run(name):
    (case,) = (case for case in CASES if case.name == name)
    events = [one._replace(time=START + timedelta(minutes=place)) for place, one in enumerate(events_of(case.log))]
    assert diagnose_bytes(EXPORTS["loki"](events).encode()).cause == case.cause


def test_long_names_of_writers_stay_different():
    events = [one for rank in "01" for one in events_of("ready", f"job {'x' * 50}/{rank}")]
    assert len(set(read(EXPORTS["loki"](events)).splitlines())) == 2


@pytest.mark.parametrize("form", NEWEST_FIRST)
def test_the_direction_is_read_from_the_times_and_else_assumed(form):
    assert read(EXPORTS[form](events_of(HEALTHY)[::-1])) == prefixed(HEALTHY)
    assert read(EXPORTS[form]([one._replace(time=START) for one in events_of(HEALTHY)])) == prefixed(HEALTHY)


def test_a_traceback_shows_that_equal_times_were_not_reversed():
    newest_first = sorted(events_of(HEALTHY + CRASH), key=lambda one: one.time, reverse=True)
    assert read(EXPORTS["elastic-sources"](newest_first)) == prefixed(HEALTHY + CRASH)


@pytest.mark.parametrize(
    "time", [1772622127, "1772622127120", 1772622127.5, "2026-03-04T12:02:07.123456789+01:00", "2026-03-04 11:02:07,1"]
)
def test_forms_of_time(time):
    assert read(json.dumps({"@timestamp": time, "message": "a\nb"})) == prefixed("a\nb")


def test_pages_that_were_appended_to_each_other():
    events = events_of(HEALTHY)
    assert read(EXPORTS["gcloud"](events[4:]) + "\n" + EXPORTS["gcloud"](events[:4])) == prefixed(HEALTHY)


def test_a_notebook_gives_its_errors_and_plain_results():
    image = {"output_type": "display_data", "data": {"image/png": "iVBOR" * 200_000, "text/plain": ["<Figure>"]}}
    page = {"output_type": "execute_result", "data": {"text/html": [DECOY]}}
    error = {"output_type": "error", "ename": "KeyError", "evalue": "3", "traceback": ["one\ntwo", "KeyError: 3"]}
    bare = {"output_type": "error", "ename": "OSError", "evalue": "no", "traceback": []}
    expected = prefixed("<Figure>\none\ntwo\nKeyError: 3\nOSError: no", "[cell-2]: ")
    assert read(json.dumps(notebook_of(image, page, error, bare))) == expected


def test_an_error_whose_traceback_is_cut_keeps_its_exception():
    error = {"ename": "KeyError", "evalue": "3", "output_type": "error", "traceback": ["one", "two", "KeyError: 3"]}
    notebook = json.dumps(notebook_of(error))
    assert read(notebook[: notebook.index("two") + 2]) == prefixed("one\ntw\nKeyError: 3", "[cell-2]: ")


def test_a_notebook_that_never_ran_is_empty():
    assert read(json.dumps(notebook_of())) == ""


def test_a_notebook_with_its_widgets_before_its_cells():
    cells = DOCUMENTS["jupyter"](events_of(CRASH))["cells"]
    notebook = {"metadata": {"widgets": {"state": [DECOY] * 20_000}}, "cells": cells}
    assert read(json.dumps(notebook)) == prefixed(CRASH, "[cell-2]: ")


def test_a_host_is_found_behind_the_prefixes():
    (case,) = (case for case in CASES if case.name == "launchers/pdsh-cannot-log-in")
    hosts = {diagnose_bytes(EXPORTS[form](events_of(case.log)).encode()).host for form in ("jupyter", "gcloud")}
    assert hosts == {"gpu02"}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"train_batch_size": 8, "data": {"message": "hello"}, "events": [{"message": "x", "kind": 1}]}),
        json.dumps({"best_metric": None, "log_history": [{"loss": 1.5, "step": 10}]}, indent=2),
        json.dumps({"message": {"message": DECOY, "extraInfo": {"py_callstack": CRASH, "timestamp": "1772622127"}}}),
        json.dumps({"version": "2.4", "pg_config": {}, "entries": [{"collective_seq_id": 1, "frames": [{"line": 3}]}]}),
        json.dumps({"data": {"resultType": "matrix", "result": [{"metric": {}, "values": [[1772622127, "1"]]}]}}),
        json.dumps({"cells": [{"size": 3}], "metadata": {"name": "grid"}}),
        json_lines([{"log": "a\n", "stream": "stderr", "time": "2026-03-04T11:02:07Z"}] * 3),
        json_lines([{"timestamp": "2026-03-04T11:02:07Z", "level": "INFO", "message": "a"}]) + CRASH,
        table(["step", "loss", "timestamp", "message"], [(1, 0.5, 1772622127, "ok")]),
        "{'loss': 1.5}\n" + CRASH,
        "[rank0]: starting\n" + CRASH,
        '{"a": ' * 5000,
        "log\n" + CRASH,
    ],
    ids=range(13),
)
def test_other_input_is_left_as_it_is(text):
    assert read(text) == text


@pytest.mark.parametrize("form", [form for form in EXPORTS if form != "colab" and "-one-line" not in form])
def test_a_cut_export_keeps_what_stands_before_the_cut(form):
    export = EXPORTS[form](events_of(f"{HEALTHY}CUDA out of memory. Tried to allocate\n{HEALTHY}"))
    end = export.index(" Tried")
    for cut in range(end, min(end + 200, len(export)), 13):
        log = read(export[:cut])
        assert "CUDA out of memory.\n" in log if cut == end else "CUDA out of memory. Tried" in log
        assert DECOY not in log
        assert "1970" not in log


@pytest.mark.parametrize("form", ["jupyter", "get-log-events", "gcloud-one-line", "elastic-sources", "cloudwatch-csv"])
def test_what_follows_damage_is_still_read(form):
    export = EXPORTS[form](events_of(HEALTHY + CRASH))
    log = read(export.replace("step 5", '"\n<<<<<<< HEAD\n'))
    assert all(text in log for text in ("step 4", "step 6", "KeyError"))


def test_plain_lines_between_json_lines_are_kept():
    lines = EXPORTS["elastic-sources"](events_of("a"))
    assert read(f'{lines}{CRASH}{{"loss": 1}}\n{lines}') == prefixed("a") + CRASH + '{"loss": 1}\n' + prefixed("a")


@pytest.mark.parametrize("form", ["colab-one-line", "loki-one-line", "insights", "kibana-csv"])
def test_a_message_longer_than_the_window(form):
    log = 'a "é" ' * 60_000 + "\n" + CRASH
    assert read(EXPORTS[form](events_of(f"first\n{log}last\n"))).count('a "é" ') == 60_000


def test_memory_does_not_grow_with_an_export():
    def chunks():
        event = json.dumps({"timestamp": 1772622127000, "message": "x" * 9999, "ingestionTime": 1})
        yield b'{"events": ['
        for _ in range(60):
            yield f"{event},".encode() * 25
        yield b"{}]}"

    tracemalloc.start()
    try:
        size = sum(map(len, plain_log(chunks(), "the export")))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size > 15e6 > 3 * peak


def test_a_full_disk_is_named(monkeypatch):
    database = sqlite3.connect("")
    database.execute("pragma max_page_count = 2")
    monkeypatch.setattr(sqlite3, "connect", lambda *_, **__: database)
    with pytest.raises(UnreadableLogError, match=r"the export: .*disk is full.*TMPDIR"):
        read(EXPORTS["gcloud"](events_of(HEALTHY * 50)))


def test_live_output_is_not_held_back():
    analyzer = Analyzer()
    analyzer.feed(json_lines([{"@timestamp": "2026-03-04T11:02:07Z", "message": DECOY}]).encode())
    assert analyzer.finish(is_growing=True).cause == "port-in-use"


def test_a_plain_log_imports_no_reader():
    code = (
        "import sys; from ddp_watch.analyzer.reading.exports import plain_log;"
        "list(plain_log(iter([b'[rank0]: step 1']), '')); print([name for name in sys.modules if 'exports.' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
