"""Measures triage's speed and memory on generated logs. Needs Linux, ripgrep and 3 GB of disk."""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ddp_watch.signatures import causes

DDP_WATCH = str(Path(sys.executable).with_name("ddp-watch"))
CORPUS = Path(__file__).resolve().parents[1] / "corpus"
GB, SMALL_LOGS, SMALL_BYTES = 10**9, 10_000, 20_000
FAILURE = b"[rank3]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
ALARMS = (
    "[W101 09:00:00.{n} socket.cpp:209] [c10d] The hostname of the client socket cannot be retrieved. err=-3",
    "cn{n}:71:71 [0] NCCL WARN NET/IB : Got async event : client reregistration",
    "ERROR loader: skipping sample {n}: OSError: image file is truncated",
    "/srv/job/model.py:{n}: UserWarning: Grad strides do not match bucket view strides.",
)


@dataclass
class Run:
    seconds: float
    megabytes: float
    out: bytes


def steps(count: int, alarming: bool = False) -> bytes:
    draw = random.Random(1)
    lines = []
    for step in range(count):
        stamp, rate = f"2026-03-01 09:{step // 60 % 60:02}:{step % 60:02}", draw.randrange(9999)
        lines.append(f"{stamp} INFO epoch {step // 999} step {step} | loss {draw.random():.4f} | {rate} tok/s")
        if alarming:
            lines.append(draw.choice(ALARMS).format(n=step))
    return "\n".join([*lines, ""]).encode()


def repeated(block: bytes, size: int) -> Iterator[bytes]:
    yield from (block for _ in range(size // len(block) + 1))
    yield FAILURE


def run(command: list[str], cores: int, feed: Iterable[bytes] = ()) -> Run:
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    with tempfile.TemporaryFile() as out:
        start = time.perf_counter()
        process = subprocess.Popen(["taskset", "-c", allowed, *command], stdin=subprocess.PIPE, stdout=out)
        assert process.stdin is not None
        peak = [0.0]
        watcher = threading.Thread(target=watch_memory, args=(process.pid, peak))
        watcher.start()
        process.stdin.writelines(feed)
        process.stdin.close()
        assert process.wait() == 0, command
        seconds = time.perf_counter() - start
        watcher.join()
        out.seek(0)
        return Run(seconds, peak[0], out.read())


def watch_memory(pid: int, peak: list[float]) -> None:
    """Records a process's peak memory. The figure from wait4 would include this process's own, from before exec."""
    try:
        while True:
            time.sleep(0.05)
            peak[0] = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000
    except (OSError, IndexError):
        return


def triage_one(path: Path | str, feed: Iterable[bytes] = ()) -> Run:
    done = run([DDP_WATCH, "triage", "--json", str(path)], 1, feed)
    assert json.loads(done.out)["cause"] == causes.GPU_OOM, done.out
    return done


def large_logs(folder: Path) -> Iterator[tuple[str, str, bool]]:
    from ddp_watch.signatures.loader import load_rules

    log, anchors, training = folder / "large.log", folder / "anchors", steps(50_000)
    anchors.write_text("\n".join({anchor for rule in load_rules().rules for anchor in rule.anchors}))
    memory = []
    for kind, block in (
        ("clean", training),
        ("alarming", steps(50_000, True)),
        ("line", training.replace(b"\n", b" ")),
    ):
        with log.open("wb") as file:
            file.writelines(repeated(block, GB))
            os.fsync(file.fileno())
        ours = min((triage_one(log) for _ in range(3)), key=lambda done: done.seconds)
        memory.append(ours.megabytes)
        if kind == "clean":
            grep = min(run(["rg", "-c", "-F", "-f", str(anchors), str(log)], 1).seconds for _ in range(3))
            result = f"{ours.seconds:.2f} s; ripgrep {grep:.2f} s; {grep / ours.seconds:.1f} times as fast"
            yield "1 GB training log, one core", result, grep / ours.seconds >= 1.5
        elif kind == "alarming":
            yield "1 GB, every other line alarming, one core", f"{1000 / ours.seconds:.0f} MB/s", ours.seconds <= 20
    log.unlink()
    memory.append(triage_one("-", repeated(training, 10 * GB)).megabytes)
    yield (
        "Memory for those, one 1 GB line, and 10 GB",
        ", ".join(f"{size:.0f}" for size in memory) + " MB",
        max(memory) < 200,
    )


def small_logs(folder: Path) -> Iterator[tuple[str, str, bool]]:
    from ddp_watch.rule_cases import read_cases

    endings, training = [case.log.encode() for case in read_cases(CORPUS) if case.cause != causes.NONE], steps(400)
    for name, every in (("half", 2), ("all", 1)):
        (folder / name).mkdir()
        for number in range(SMALL_LOGS):
            ending = endings[number // every % len(endings)] if number % every == 0 else b""
            start = training[: training.rfind(b"\n", 0, max(SMALL_BYTES - len(ending), 0)) + 1]
            (folder / name / f"{number}.log").write_bytes(start + ending)
        os.sync()
        rate = SMALL_LOGS / run([DDP_WATCH, "triage", "--json", str(folder / name)], 2).seconds
        yield f"10,000 logs of 20 KB, {name} of them failures, two cores", f"{rate:.0f} logs/s", rate >= 1000
    command = [DDP_WATCH, "triage", "--json", "--db", str(folder / "results.db"), str(folder / "half")]
    first = run(command, 2)
    for file in (folder / "half").iterdir():  # A run that read any of them again would now give another answer.
        before = file.stat()
        file.write_bytes(b"\n" * before.st_size)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    again = run(command, 2)
    rereading = "no file read again" if again.out == first.out else "files were read again"
    yield (
        "The first of those with `--db`, and again",
        f"{first.seconds:.1f} s, then {again.seconds:.1f} s; {rereading}",
        again.out == first.out,
    )


def main() -> int:
    if not shutil.which("rg"):
        sys.exit("ripgrep is missing: apt-get install ripgrep")
    missed = False
    print("| Work | Measured | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DDP_WATCH_HOME"] = folder
        for part in (large_logs, small_logs):
            for work, result, is_met in part(Path(folder)):
                print(f"| {work} | {result} | {'met' if is_met else 'missed'} |", flush=True)
                missed = missed or not is_met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
