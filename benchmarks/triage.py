"""Measures triage's speed and memory on generated logs. Needs Linux, two cores, ripgrep and 2 GB of disk.

Each time is that of the whole process, and the best of several runs that alternate with what it is compared to.
"""

import argparse
import io
import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import job_logs

from ddp_watch.rule_cases import read_cases
from ddp_watch.signatures import causes
from ddp_watch.signatures.loader import load_rules

DDP_WATCH = str(Path(sys.executable).with_name("ddp-watch"))
ROOT = Path(__file__).resolve().parents[1]
RELEASE_1 = "e543cc8"
GB, MAX_MEGABYTES = 10**9, 200
FEW_ANCHORS = 80
FAILURE = b"[rank3]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"


class Run(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float
    out: bytes


class Row(NamedTuple):
    work: str
    measured: str
    target: str
    is_met: bool


def run(command: Sequence[str | Path], cores: int, feed: Iterable[bytes] = ()) -> Run:
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    with tempfile.TemporaryFile() as out:
        start, used = time.perf_counter(), processor_seconds()
        process = subprocess.Popen(["taskset", "-c", allowed, *command], stdin=subprocess.PIPE, stdout=out)
        assert process.stdin is not None
        peak = [0.0]
        watcher = threading.Thread(target=watch_memory, args=(process.pid, peak, 0.002 if feed else 0.05))
        watcher.start()
        process.stdin.writelines(feed)
        process.stdin.close()
        assert process.wait() in ((0, 1) if command[0] == "rg" else (0,)), command  # Its 1 means no match.
        seconds = time.perf_counter() - start
        watcher.join()
        out.seek(0)
        return Run(seconds, processor_seconds() - used, peak[0], out.read())


def processor_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def watch_memory(pid: int, peak: list[float], pause: float) -> None:
    """Records the peak memory of a process or of its largest worker. wait4's figure would include this process."""
    try:
        while True:
            time.sleep(pause)
            for one in (pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
                status = Path(f"/proc/{one}/status").read_text()
                peak[0] = max(peak[0], int(status.split("VmHWM:")[1].split()[0]) / 1000)
    except (OSError, IndexError):
        return


def alternate(commands: Sequence[Sequence[str | Path]], cores: int, rounds: int) -> list[Run]:
    """Returns each command's best run. The first round also fills the page cache and the cache of rules."""
    runs = [[run(command, cores) for command in commands] for _ in range(rounds)]
    return [min(of_one_command) for of_one_command in zip(*runs, strict=True)]


def triage(*arguments: str | Path, program: str = DDP_WATCH) -> list[str | Path]:
    return [program, "triage", "--json", *arguments]


def steps(count: int) -> bytes:
    draw, lines = random.Random(1), []
    for step in range(count):
        stamp, rate = f"2026-03-01 09:{step // 60 % 60:02}:{step % 60:02}", draw.randrange(9999)
        lines.append(f"{stamp} INFO epoch {step // 999} step {step} | loss {draw.random():.4f} | {rate} tok/s\n")
    return "".join(lines).encode()


def repeated(block: bytes, size: int) -> Iterator[bytes]:
    yield from (block for _ in range(size // len(block)))
    yield block[: size % len(block)] + b"\n" + FAILURE


def install_release_1(folder: Path) -> str:
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE_1], capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / "source", filter="data")
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([folder / "venv/bin/pip", "install", "--quiet", folder / "source"], stdout=sys.stderr, check=True)
    return str(folder / "venv/bin/ddp-watch")


class Benchmark:
    def __init__(self, folder: Path, release_1: str) -> None:
        self._folder, self._release_1 = folder, release_1
        self._anchors = sorted({anchor for rule in load_rules().rules for anchor in rule.anchors})
        self._corpus = [case.log for case in read_cases(ROOT / "corpus") if case.cause != causes.NONE]
        self._megabytes: dict[str, float] = {}

    def rows(self) -> Iterator[Row]:
        mixed = self._new_folder("mixed")
        job_logs.write_mixed(mixed, 1200, self._corpus)
        yield self._mixed_folder(mixed)
        yield self._large_log("steps", steps(50_000), target=2)
        # In such varied text, Hyperscan's search alone takes a third of ripgrep's time, and reading takes more.
        yield self._large_log("40 jobs' output and warnings", job_logs.training_log(20_000_000), target=1.5)
        yield self._failed_logs()
        yield self._small_log()
        yield self._memory()
        yield self._second_run(mixed)

    def _new_folder(self, name: str) -> Path:
        (self._folder / name).mkdir()
        return self._folder / name

    def _ripgrep(self, anchors: Sequence[str], logs: Path) -> list[str | Path]:
        (self._folder / "anchors").write_text("\n".join(anchors))
        return ["rg", "-c", "-F", "-f", self._folder / "anchors", logs]

    def _mixed_folder(self, logs: Path) -> Row:
        ours, grep = alternate([triage(logs), self._ripgrep(self._anchors, logs)], cores=1, rounds=7)
        self._megabytes["the 1,200 logs"] = ours.megabytes
        ratio = ours.seconds / grep.seconds
        measured = f"{ours.seconds:.2f} s; ripgrep {grep.seconds:.2f} s; {ratio:.1f} times its time"
        return Row("1,200 logs with a median of 9 KB, a third failed, one core", measured, "4 times", ratio <= 4)

    def _large_log(self, kind: str, training: bytes, target: float) -> Row:
        log = self._folder / "large.log"
        with log.open("wb") as file:
            file.writelines(repeated(training, GB))
            os.fsync(file.fileno())
        anchors = self._anchors[:: len(self._anchors) // FEW_ANCHORS][:FEW_ANCHORS]
        ours, grep = alternate([triage(log), self._ripgrep(anchors, log)], cores=1, rounds=5)
        assert json.loads(ours.out)["cause"] == causes.GPU_OOM, ours.out
        log.unlink()
        # These runs are not timed, so their memory is read often enough to catch the short peak at their end.
        self._megabytes["1 GB"] = run(triage("-"), 1, repeated(training, GB)).megabytes
        self._megabytes["10 GB"] = run(triage("-"), 1, repeated(training, 10 * GB)).megabytes
        self._megabytes["one line of 1 GB"] = run(triage("-"), 1, repeated(training.replace(b"\n", b" "), GB)).megabytes
        ratio = grep.seconds / ours.seconds
        measured = f"{ours.seconds:.2f} s; ripgrep {grep.seconds:.2f} s; {ratio:.2f} times as fast"
        return Row(f"One 1 GB log of {kind}, one core", measured, f"{target} times", ratio >= target)

    def _failed_logs(self) -> Row:
        logs = self._new_folder("failed")
        job_logs.write_failed(logs, 10_000, 20_000, self._corpus)
        os.sync()
        ours, old = alternate([triage(logs), triage(logs, program=self._release_1)], cores=2, rounds=2)
        self._megabytes["the 10,000 logs"] = ours.megabytes
        ratio = old.seconds / ours.seconds
        measured = f"{ours.seconds:.1f} s; release 1 {old.seconds:.1f} s; {ratio:.1f} times as fast"
        # Other work on the machine disturbs this row most, since it needs both cores.
        measured += f", or {old.processor_seconds / ours.processor_seconds:.1f} by processor time"
        return Row("10,000 failed logs of 20 KB, two cores", measured, "2.5 times", ratio >= 2.5)

    def _small_log(self) -> Row:
        logs = self._new_folder("small")
        job_logs.write_failed(logs, 1, job_logs.MEDIAN_BYTES, self._corpus)
        (log,) = logs.iterdir()
        ours, old = alternate([triage(log), triage(log, program=self._release_1)], cores=1, rounds=15)
        ratio = ours.seconds / old.seconds
        measured = f"{ours.seconds:.2f} s; release 1 {old.seconds:.2f} s; {ratio:.2f} of its time"
        return Row("One failed log of 9 KB", measured, "0.5", ratio <= 0.5)

    def _memory(self) -> Row:
        sizes = self._megabytes
        measured = "; ".join(f"{size:.0f} MB for {work}" for work, size in sizes.items())
        is_met = max(sizes.values()) < MAX_MEGABYTES and sizes["10 GB"] < 1.1 * sizes["1 GB"]
        return Row("Memory of the largest process", measured, f"{MAX_MEGABYTES} MB, and flat", is_met)

    def _second_run(self, logs: Path) -> Row:
        command = triage("--db", self._folder / "results.db", logs)
        first = run(command, 2)
        for file in logs.iterdir():  # A run that read any of them again would now give another answer.
            before = file.stat()
            file.write_bytes(b"\n" * before.st_size)
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        again = run(command, 2)
        is_same = again.out == first.out
        measured = f"{first.seconds:.1f} s, then {again.seconds:.1f} s; {'no file' if is_same else 'files'} read again"
        return Row("The 1,200 logs with `--db`, and again", measured, "No file read again", is_same)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--release-1", metavar="PROGRAM", help="its ddp-watch, to save installing it from git's history"
    )
    release_1 = parser.parse_args().release_1
    if not shutil.which("rg"):
        sys.exit("ripgrep is missing: apt-get install ripgrep")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        release_1 = release_1 or install_release_1(Path(folder))
        os.environ.update(DDP_WATCH_HOME=folder, XDG_CACHE_HOME=folder)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed program has its bytecode.
        print("| Work | Measured | Target |\n|---|---|---|")
        for row in Benchmark(Path(folder), release_1).rows():
            print(f"| {row.work} | {row.measured} | {row.target}: {'met' if row.is_met else 'missed'} |", flush=True)
            missed = missed or not row.is_met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
