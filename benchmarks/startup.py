"""How long `ddp-watch -- true` takes, as a share of `python -c "import torch"`. The target is a fifth at most."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 11
TARGET = 0.2


def seconds(command: list[str], home: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, env={**os.environ, "DDP_WATCH_HOME": home})
    return time.perf_counter() - start


def main() -> int:
    watcher = [str(Path(sys.executable).with_name("ddp-watch")), "--", "true"]
    torch = [sys.executable, "-c", "import torch"]
    with tempfile.TemporaryDirectory() as home:
        rounds = [(seconds(watcher, home), seconds(torch, home)) for _ in range(ROUNDS + 1)][1:]  # One to warm up.
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"ddp-watch -- true: {ours * 1000:.0f} ms; import torch: {theirs * 1000:.0f} ms; ratio {ours / theirs:.3f}")
    return int(ours / theirs > TARGET)


if __name__ == "__main__":
    sys.exit(main())
