"""Fuzzes one family of parsers: python scripts/fuzz.py logs|commands|issues SECONDS [--work FOLDER]

atheris is no dependency of the project; install it by hand with `pip install atheris`. No fuzzed command is started,
and no request is made. The run goes on after a fault, saves one input for each, and then exits 1.
"""

import argparse
import bz2
import contextlib
import gzip
import io
import json
import lzma
import os
import random
import shlex
import sys
import tarfile
import tempfile
import time
import traceback
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import atheris
import httpx

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

with atheris.instrument_imports(include=["ddp_watch"]):
    from ddp_watch.analyzer.diagnosis import Diagnosis, Evidence
    from ddp_watch.analyzer.parsing import exits
    from ddp_watch.analyzer.reading.decoding import UnreadableLogError
    from ddp_watch.analyzer.reading.unpacking import read_entries
    from ddp_watch.analyzer.redact import redact_arguments
    from ddp_watch.analyzer.shells import shell_line, shell_lines
    from ddp_watch.analyzer.stream import Analyzer, diagnose_bytes
    from ddp_watch.bot.api import Api, Clock, Credentials
    from ddp_watch.bot.attachments import Attachments
    from ddp_watch.bot.comment import Project, Reporter, answer_text
    from ddp_watch.bot.events import EventError, task_of
    from ddp_watch.bot.markers import marker_of
    from ddp_watch.bot.models import Comment, Issue
    from ddp_watch.bot.reading import Reader
    from ddp_watch.remediate.command.launchers import find_launcher
    from ddp_watch.remediate.command.script import find_script, wrapper_files
    from ddp_watch.remediate.fixes.port import _with_port
    from ddp_watch.remediate.model.facts import Facts, JobFacts
    from ddp_watch.remediate.model.topology import split_endpoint
    from ddp_watch.rule_cases import read_cases
    from ddp_watch.signatures.loader import load_rules

CASES = read_cases(Path(__file__).resolve().parent.parent / "corpus")
MOST_BYTES = 6000  # Past the 4,096 that settle a log's encoding.
TRACKER = "http://127.0.0.1:1"
FAILURE = b"[rank0]: RuntimeError: Address already in use\n"
COMMANDS = (
    "torchrun --nproc-per-node 2 --master-port 29500 train.py --token hf_abc",
    "python -m torch.distributed.run --nnodes=1:4 --rdzv-backend c10d --rdzv-endpoint [::1]:29400 -m package.train",
    "env API_KEY=1 uv run accelerate launch --multi-gpu --main_process_port=0 train.py",
    "deepspeed --hostfile hosts --num_gpus 2 train.py --url tcp://localhost:29500",
    "python.exe -m trainer.distribute --script train.py --coqpit.distributed_url",
    "mpirun -np 2 --mca btl self -H a,b sh 'run it.sh' '\"a\\\" & b'",
    f"make {'long' * 70}.py -m {'long' * 70}",
)
MARKUP = (
    "```",
    "~~~",
    "<pre>",
    "</pre>",
    "<!--",
    "-->",
    "<br>",
    "> ",
    "- [ ] ",
    "I get `",
    "](",
    "/attachments/",
    "xn--",
)


def check_log(data: bytes) -> None:
    chance = random.Random(zlib.crc32(data))
    exit_code = chance.choice([None, None, 0, 1, -9, 0xC0000005])
    analyzer, position = Analyzer(), 0
    while position < len(data):
        size = chance.choice([1, 7, 300, 4095])
        analyzer.feed(data[position : position + size])
        position += size
    chunked = analyzer.finish(exit_code=exit_code)
    _encode(chunked.to_dict())
    with contextlib.suppress(UnreadableLogError):
        whole = diagnose_bytes(data)
        _encode(whole.to_dict())
    with contextlib.suppress(UnreadableLogError):
        for entry in read_entries(io.BytesIO(_with_tar_checksums(data)), "logs.zip"):
            _encode([entry.member, entry.modified and time.gmtime(entry.modified)])
            with contextlib.suppress(UnreadableLogError):
                content = b"".join(entry.chunks)
                assert content != data or exit_code is not None or chunked == whole, "chunks change the diagnosis"


def _with_tar_checksums(data: bytes) -> bytes:
    """Without this, nearly every change to a header is refused before its fields are read."""
    mended = bytearray(data)
    for start in range(0, len(data) - 511, 512):
        if data.startswith(b"ustar", start + 257):
            mended[start + 148 : start + 156] = b" " * 8
            mended[start + 148 : start + 155] = b"%06o\0" % sum(mended[start : start + 512])
    return bytes(mended)


def _encode(value: object) -> None:
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()


def log_seeds() -> Iterator[bytes]:
    yield from (case.log.encode() for case in CASES)
    for case in CASES[::40]:
        yield from (case.log.encode(encoding) for encoding in ("utf-16", "utf-16-be", "utf-32"))
        yield "\n".join(json.dumps({"log": line}) for line in case.log.splitlines()).encode()
    yield from archives()


def archives() -> Iterator[bytes]:
    yield from (module.compress(FAILURE) for module in (gzip, bz2, lzma, zstd))
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
            archive.writestr("é/train.log", FAILURE)
            archive.writestr("train.log.gz", gzip.compress(FAILURE))
        yield packed.getvalue()
    sparse = {"GNU.sparse.map": "0,9,20,9", "GNU.sparse.size": "99"}
    for headers in ({}, {"mtime": "1700000000.5", "path": "é.log", "size": "46"}, sparse):
        member = tarfile.TarInfo("train.log")
        member.size, member.pax_headers = len(FAILURE), headers
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
            tar.addfile(member, io.BytesIO(FAILURE))
        yield packed.getvalue()[:2560]


def check_command(data: bytes) -> None:
    """The first word is the value of MASTER_PORT, and the rest is the command."""
    value, *words = os.fsdecode(data).split("\0")
    command = tuple(words or [value])
    if call := find_launcher(command):
        assert call.start <= call.end <= len(command)
        assert call.may_span_hosts in (True, False)
        if option := call.launcher.port_option:
            changed = find_launcher(call.with_value(option, "21877"))
            assert changed and changed.value(option) == "21877", "the option was not set"
            assert changed.command[changed.end :] == command[call.end :], "the script's part has changed"
    find_script(command)
    wrapper_files(command)
    for port in (29500, None):
        job = JobFacts(env={"MASTER_PORT": value}, store_port=port, store_is_launchers=True)
        moved = _with_port(command, Facts(job), 21877)
        assert moved is None or any("21877" in word for word in moved), "the port was not moved"
    assert 0 <= (split_endpoint(value)[1] or 0) < 65536, "no such port"
    redacted = redact_arguments(command)
    assert len(redacted) == len(command)
    assert shlex.split(shell_line(command, {"A": value}, windows=False)) == [f"A={value}", *redacted]
    shell_lines(command, {"A": value, "B": None}, windows=True)


def command_seeds() -> Iterator[bytes]:
    for command in {*(tuple(shlex.split(line)) for line in COMMANDS), *(case.command for case in CASES)}:
        yield from ("\0".join([value, *command]).encode() for value in ("29500", "[::1]:29400", "=eth0"))


class StubbedAttachments(Attachments):
    content = b""

    def download(self, url: httpx.URL, is_private: Callable[[], bool]) -> bytes:
        return self.content


@cache
def _attachments() -> StubbedAttachments:
    return StubbedAttachments(Api(TRACKER, Credentials(""), 0, print, Clock()))


def check_issue(data: bytes) -> None:
    """The input is an event, and also a body, a title, a comment and an attached file, parted by form feeds."""
    for name in ("issues", "issue_comment"):
        with contextlib.suppress(EventError):
            task_of(name, data)
    *texts, _attachments().content = [*data.split(b"\f", 3), b"", b"", b""][:4]
    body, title, reply = (text.decode("utf-8", "replace") for text in texts)
    author = {"login": "author"}
    upload = {"name": reply, "browser_download_url": title}
    issue = Issue(number=1, title=title, body=body, user=author, assets=[upload])
    comments = [Comment(id=1, body=title), Comment(id=2, body=reply, user=author)] if reply else []
    for url in _attachments().linked_in(issue, body):
        assert str(url).startswith(f"{TRACKER}/"), "a link leaves the issue tracker"
    found = Reader(_attachments(), lambda: False, ()).read(issue, comments).diagnosis
    made_up = Diagnosis("port-in-use", "high", title, None, (Evidence(1, reply),), (body[:200],))
    for diagnosis in filter(None, (found, made_up)):
        answer = answer_text(diagnosis, Reporter(), Project("off"))
        assert marker_of(answer) and len(answer.encode()) < 65536


def issue_seeds() -> Iterator[bytes]:
    forms = ("```text\n{}\n```", "I get `{}`, why?", "<details><pre>{}</pre>", "> {}\fRuntimeError: x\f> I see: y")
    for number, case in enumerate(CASES[::3]):
        yield forms[number % len(forms)].format(case.log[-1500:]).encode()
    link = f"[logs.zip](/user-attachments/files/1/logs.zip) {TRACKER}/a/b/attachments/{'0' * 36}"
    yield from (f"{link}\f//127.0.0.1:1/a/b/files/1/x\f\f".encode() + archive for archive in archives())
    post = {"body": "<!-- ddp-watch none 0 -->", "user": {"login": "a", "type": "User"}, "assets": None}
    for labels in ([{"name": "bug"}], ["bug"], None, 0):
        issue = {"number": 1, "title": "a", "state": "open", "locked": False, "labels": labels, **post}
        event = {"action": "edited", "issue": issue, "comment": {"id": 1, **post}, "repository": {"full_name": "a/b"}}
        yield json.dumps(event).encode()


def anchors() -> list[str]:
    return [*exits.ANCHORS, *(anchor for rule in load_rules(()).rules for anchor in rule.anchors)]


TARGETS = {
    "logs": (check_log, log_seeds, anchors),
    "commands": (check_command, command_seeds, lambda: [f"\0{word}\0" for word in " ".join(COMMANDS[:-1]).split()]),
    "issues": (check_issue, issue_seeds, lambda: [*anchors(), *MARKUP * 20]),
}


class Run:
    def __init__(self, check: Callable[[bytes], None], seconds: float, work: Path) -> None:
        self._check, self._work = check, work
        self._deadline = time.monotonic() + seconds
        self._faults: set[tuple[str, str, int | None]] = set()
        self._executions = 0

    def __call__(self, data: bytes) -> None:
        if time.monotonic() > self._deadline:
            print(f"{self._executions:,} executions, {len(self._faults)} faults", flush=True)
            os._exit(bool(self._faults))  # libFuzzer never returns.
        self._executions += 1
        try:
            self._check(data)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (kind := (type(error).__name__, frame.filename, frame.lineno)) not in self._faults:
                self._faults.add(kind)
                (saved := self._work / f"fault-{zlib.crc32(data):08x}").write_bytes(data)
                print(f"{saved}:\n{traceback.format_exc()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--work", type=Path, help="keeps the inputs, for a later run to go on from")
    options = parser.parse_args()
    check, seeds, words = TARGETS[options.target]
    work = (options.work or Path(tempfile.mkdtemp(prefix="fuzz-"))).resolve() / options.target
    (inputs := work / "inputs").mkdir(parents=True, exist_ok=True)
    for seed in (*seeds(), *(fault.read_bytes() for fault in work.glob("fault-*"))):
        (inputs / f"seed-{zlib.crc32(seed):08x}").write_bytes(seed[:MOST_BYTES])
    spelt = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words())
    (work / "dictionary").write_text("".join(f'"{word}"\n' for word in spelt))
    (work / "train.py").write_text("pass\n")  # For find_script to find.
    os.chdir(work)
    flags = ["-dict=dictionary", f"-max_len={MOST_BYTES}", "-timeout=10", "-verbosity=0", "inputs"]
    atheris.Setup([sys.argv[0], *flags], Run(check, options.seconds, work))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
