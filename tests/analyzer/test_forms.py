"""However a log was saved, it keeps its cause."""

import gzip
import json
import random
import textwrap

import pytest
from corpus_cases import CASES

from ddp_watch.analyzer.reading.decoding import BinaryLogError, UnreadableLogError
from ddp_watch.analyzer.stream import diagnose_bytes
from ddp_watch.signatures.causes import CAUSES

FAILURE = "starting\nRuntimeError: Address already in use\n"
TRAINING = "".join(f"step {step} | loss {9 / step:.4f} | error_rate 0.1\n" for step in range(1, 900))


# On one line, steps cannot be told from the message before them, nor a notebook's source from its output.
NEED_LINES = {
    "addresses/decoy-retry-then-progress",
    "ports/decoy-second-agent-on-the-host",
    "timeouts/decoy-slow-compilation",
    "program/decoy-caught-and-skipped",
    "program/notebook",
    "unexplained/non-fatal-port-error-is-not-the-cause",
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
def test_form_keeps_every_cause(form, cases):
    changed = {
        case.name: cause for case in cases if (cause := case.diagnose(FORMS[form](case.log)).cause) != case.cause
    }
    assert changed.keys() <= (NEED_LINES if form == "one-line" else set())


@pytest.mark.parametrize("seed", range(3))
def test_other_processes_chatter_keeps_every_cause(seed, cases):
    def with_chatter(case):
        chance = random.Random(f"{seed} {case.name}")
        return each_line(
            lambda line: f"[rank0]: {line}" + f"\n[rank77]: shard {chance.randrange(99)} ready" * chance.randrange(3)
        )(case.log)

    changed = [case.name for case in cases if case.diagnose(with_chatter(case)).cause != case.cause]
    assert changed == []


@pytest.mark.parametrize("seed", range(3))
def test_interleaved_ranks_keep_every_cause(seed, cases):
    def from_three_ranks(case):
        chance = random.Random(f"{seed} {case.name}")
        streams = [[f"{task}: {line}\n" for line in reversed(case.log.splitlines())] for task in range(3)]
        turns = [stream for stream in streams for _ in stream]
        chance.shuffle(turns)
        return "".join(stream.pop() for stream in turns).encode()

    changed = {case.name for case in cases if case.diagnose(from_three_ranks(case)).cause != case.cause}
    # That warning is harmless only as long as it is not repeated.
    assert changed <= {"addresses/decoy-name-has-only-ipv4"}


@pytest.mark.parametrize("width", range(60, 90, 3))
def test_a_message_wrapped_between_words_is_read(width):
    message = (
        "RuntimeError: Rank 1 successfully reached monitoredBarrier, but received errors while waiting for send/recv "
        "from rank 0. Please check rank 0 logs for faulty rank. "
    )
    remark = "which happened several minutes after validation finished, whenever checkpoints were being uploaded "
    assert diagnose_bytes(textwrap.fill(message + remark * 4, width).encode()).cause == "peer-died"


@pytest.mark.parametrize("frames", [5, 30, 60])
def test_native_stack_dumps_do_not_push_context_away(frames):
    lookup = "The IPv6 network addresses of (boss, 29500) cannot be retrieved (gai error: -2 - Name not known).\n"
    dump = "".join(
        f"frame #{depth}: c10d::{'connect' * (1 + depth % 9)}() + 0x57 (0x7f3a10 in /opt/torch/lib/libtorch_cpu.so)\n"
        for depth in range(frames)
    )
    timeout = "The client socket has timed out after 60s while trying to connect to (boss, 29500).\n"
    assert diagnose_bytes((lookup + dump + timeout).encode()).cause == "bad-hostname"


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("已杀死", "host-oom"),
        ("run.sh: Zeile 4: 8812 Getötet     python fit.py", "host-oom"),
        ("RuntimeError: 通常每个套接字地址(协议/网络地址/端口)只允许使用一次。", "port-in-use"),
        ("RuntimeError: 远程主机强迫关闭了一个现有的连接。", "peer-died"),
        ("ImportError: DLL load failed while importing _C: 页面文件太小", "resource-limit"),
    ],
)
def test_a_translated_message_keeps_its_cause(message, cause):
    assert diagnose_bytes(f"loading\n{message}\n".encode()).cause == cause


@pytest.mark.parametrize("form", ["crlf", "bare-cr", "utf-16", "docker-json", "srun"])
def test_evidence_counts_lines_of_the_saved_file(form):
    assert diagnose_bytes(FORMS[form](FAILURE)).evidence[0].line == 2


def test_traceback_escaped_into_one_json_string():
    traceback = 'Traceback (most recent call last):\n  File "fit.py", line 7, in <module>\nKeyError: 3\n'
    assert diagnose_bytes(json.dumps({"py_callstack": traceback}).encode()).details["location"] == "fit.py:7"


def test_gzip_is_read_through_all_its_members():
    assert diagnose_bytes(gzip.compress(TRAINING.encode()) + gzip.compress(FAILURE.encode())).cause == "port-in-use"


def test_truncated_gzip_is_refused():
    with pytest.raises(UnreadableLogError, match="truncated or damaged"):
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_every_form_of_unicode_keeps_its_letters(encoding):
    log = TRAINING + "KeyError: 'größe'\n"
    assert diagnose_bytes(log.encode(encoding)).details["exception"] == "KeyError: 'größe'"


@pytest.mark.parametrize("nuls", [1, 2, 301])
def test_nuls_at_the_start_do_not_make_a_log_utf_16(nuls):
    assert diagnose_bytes(bytes(nuls) + (TRAINING + FAILURE).encode()).cause == "port-in-use"


def test_html_entities_are_read_and_urls_are_left_alone():
    log = b"one&#10;line\nKeyError: &#x27;a&#39; &lt;&nbsp;&rsquo;b&quot; in /x?a=1&region=2&amp;c\n"
    (evidence,) = diagnose_bytes(log).evidence
    assert (evidence.line, evidence.text) == (2, "KeyError: 'a' < 'b\" in /x?a=1&region=2&c")


@pytest.mark.parametrize(("before", "after"), [(b"starting\r\n", b""), (b"", b"x")], ids=["appended", "cut"])
def test_a_byte_order_mark_does_not_hide_the_line_after_it(before, after):
    assert diagnose_bytes(before + "KeyError: 3\r\n".encode("utf-16") + after).cause == "user-error"
