"""However a log was saved, it keeps its cause."""

import gzip
import json
import random

import pytest
from analyzer.corpus_cases import CASES

from ddp_watch.analyzer.decoding import BinaryLogError, UnreadableLogError
from ddp_watch.analyzer.stream import diagnose_bytes
from ddp_watch.signatures.causes import CAUSES

FAILURE = "starting\nRuntimeError: Address already in use\n"
TRAINING = "".join(f"step {step} | loss {9 / step:.4f} | error_rate 0.1\n" for step in range(1, 900))


# On one line, steps cannot be told from the message before them, nor a notebook's source from its output.
NEED_LINES = {
    "program/decoy-caught-and-skipped",
    "program/notebook",
    "unexplained/survived-port-error-is-not-the-cause",
}


def each_line(change):
    return lambda log: "".join(change(line) + "\n" for line in log.splitlines()).encode()


def in_ascii(log):
    return log.encode("ascii", "replace").decode()


def wrapped(width):
    return each_line(lambda line: "\n".join(line[start : start + width] for start in range(0, len(line), width)))


FORMS = {
    "crlf": each_line(lambda line: line + "\r"),
    "bare-cr": lambda log: log.replace("\n", "\r").encode(),
    "utf-8-bom": lambda log: log.encode("utf-8-sig"),
    "utf-16": lambda log: log.encode("utf-16"),
    "utf-16-be-without-bom": lambda log: in_ascii(log).encode("utf-16-be"),
    "utf-32": lambda log: log.encode("utf-32"),
    "utf-16-appended": lambda log: TRAINING.encode() + in_ascii(log).encode("utf-16-le"),
    "shift-jis": lambda log: ("学習を開始\n" + log).encode("shift_jis", "replace"),
    "coloured": each_line(lambda line: f"\x1b[1;35m{line[:9]}\x1b[0m{line[9:]}"),
    "srun": each_line(lambda line: f"12: {line}"),
    "pdsh": each_line(lambda line: f"gpu-03: {line}"),
    "ray": each_line(lambda line: f"\x1b[36m(Worker pid=41, ip=10.0.0.2)\x1b[0m {line}"),
    "compose-and-time": each_line(lambda line: f"trainer-1  | 2026-03-04T11:02:07.120398211Z {line}"),
    "markdown": lambda log: b"It fails:\n> ```\n" + each_line(lambda line: f"> {line}")(log) + b"> ```\n",
    "docker-json": each_line(lambda line: json.dumps({"log": line + "\n", "stream": "stderr"})),
    "wrapped-80": wrapped(80),
    "wrapped-120": wrapped(120),
    "one-line": lambda log: " ".join(log.split()).encode(),
    "after-a-progress-bar": lambda log: (" 12%|#2   | 12/99 [00:04<00:31, 2.8it/s]" + log).encode(),
    "after-long-training": lambda log: (TRAINING + log).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_form_keeps_every_cause(form):
    changed = {
        case.name: cause for case in CASES if (cause := case.diagnose(FORMS[form](case.log)).cause) != case.cause
    }
    assert changed.keys() <= (NEED_LINES if form == "one-line" else set())


@pytest.mark.parametrize("seed", range(3))
def test_other_processes_chatter_keeps_every_cause(seed):
    chance = random.Random(seed)

    def with_chatter(line):
        return f"[rank0]: {line}" + f"\n[rank77]: cache shard {chance.randrange(99)} ready" * chance.randrange(3)

    changed = [case.name for case in CASES if case.diagnose(each_line(with_chatter)(case.log)).cause != case.cause]
    assert changed == []


@pytest.mark.parametrize("form", ["crlf", "bare-cr", "utf-16", "docker-json", "srun"])
def test_evidence_counts_lines_of_the_saved_file(form):
    assert diagnose_bytes(FORMS[form](FAILURE)).evidence[0].line == 2


def test_traceback_escaped_into_one_json_string():
    traceback = 'Traceback (most recent call last):\n  File "fit.py", line 7, in <module>\nKeyError: 3\n'
    assert diagnose_bytes(json.dumps({"py_callstack": traceback}).encode()).details["location"] == "fit.py:7"


def test_gzip_is_read_through_all_its_members():
    assert diagnose_bytes(gzip.compress(TRAINING.encode()) + gzip.compress(FAILURE.encode())).cause == "port-in-use"


def test_truncated_gzip_is_refused():
    with pytest.raises(UnreadableLogError, match="damaged gzip"):
        diagnose_bytes(gzip.compress(TRAINING.encode())[:-200])


@pytest.mark.parametrize("data", [random.Random(0).randbytes(9000), b"PK\x03\x04archive/data.pkl", bytes(5000)])
def test_binary_data_is_refused(data):
    with pytest.raises(BinaryLogError):
        diagnose_bytes(data)


def test_a_run_of_nuls_does_not_make_a_log_binary():
    assert diagnose_bytes(b"starting\n" + bytes(9000) + FAILURE.encode()).cause == "port-in-use"


def test_empty_log_shows_no_failure():
    assert diagnose_bytes(b"").cause == "none"


@pytest.mark.parametrize("seed", range(3))
def test_spliced_and_damaged_logs_get_a_printable_diagnosis(seed):
    chance = random.Random(seed)
    for _ in range(150):
        logs = [case.log for case in chance.sample(CASES, 5)]
        scraps = [log[chance.randrange(len(log)) :][: chance.randrange(900)] for log in logs]
        diagnosis = diagnose_bytes(chance.choice(["", " ", "\n", "\r", "\x1b["]).join(scraps).encode())
        assert diagnosis.cause in CAUSES
        assert all(text.isprintable() for text in (diagnosis.summary, *diagnosis.advice))
