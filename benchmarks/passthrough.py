"""What the watcher and its relay cost beside a job that floods its output, and beside one that is quiet. Linux only."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

GIGABYTES = 10
FLOOD = ["sh", "-c", f"yes 'step 1200 | loss 0.4312 | lr 3e-4 | 1532 tokens/s' | head -c {GIGABYTES}G"]
SETTLE_SECONDS, QUIET_SECONDS = 32, 30  # The watcher looks more often just after a start.
LEAST_RATE, MOST_RESIDENT, MOST_GROWTH, MOST_SHARE = 200e6, 80e6, 1.1, 0.01
WATCH = [str(Path(sys.executable).with_name("ddp-watch")), "--"]


def ours(pid: int) -> list[psutil.Process]:
    watcher = psutil.Process(pid)
    return [watcher, *(child for child in watcher.children() if "process.relay" in " ".join(child.cmdline()))]


def drain(command: list[str]) -> tuple[float, list[int]]:
    """Bytes a second, and the resident bytes after each gigabyte but the last."""
    resident, count, start = [], 0, time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        while block := os.read(process.stdout.fileno(), 1 << 20):
            count += len(block)
            if len(resident) < count >> 30 < GIGABYTES:
                resident.append(sum(one.memory_info().rss for one in ours(process.pid)))
    assert count == GIGABYTES << 30
    return count / (time.perf_counter() - start), resident


def quiet_share() -> float:
    with subprocess.Popen([*WATCH, "sleep", str(SETTLE_SECONDS + QUIET_SECONDS + 1)]) as process:
        time.sleep(SETTLE_SECONDS)
        before = sum(sum(one.cpu_times()[:2]) for one in ours(process.pid))
        time.sleep(QUIET_SECONDS)
        return (sum(sum(one.cpu_times()[:2]) for one in ours(process.pid)) - before) / QUIET_SECONDS


def main() -> int:
    with tempfile.TemporaryDirectory() as os.environ["DDP_WATCH_HOME"]:
        bare, _ = drain(FLOOD)
        watched, resident = drain([*WATCH, *FLOOD])
        share = quiet_share()
    growth = max(resident[-3:]) / max(resident[:3])
    print(f"output: {watched / 1e6:.0f} MB/s watched, {bare / 1e6:.0f} MB/s bare; ratio {watched / bare:.2f}")
    print(f"resident: {max(resident) / 1e6:.0f} MB at most; at the end {growth:.2f} times that at the start")
    print(f"beside a quiet job: {share:.2%} of a core")
    return int(watched < LEAST_RATE or max(resident) > MOST_RESIDENT or growth > MOST_GROWTH or share > MOST_SHARE)


if __name__ == "__main__":
    sys.exit(main())
