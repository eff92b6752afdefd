"""What ddp-watch costs a healthy job, as a share of a step. The target is under 1%.

Two whole runs differ by more than that, so one watched run alternates steps with the hook and without it. The processor
time of the watcher and its relay is added, as though they took it from the job.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PAIRS = 4000
SETTLE_SECONDS = 32  # The watcher looks more often just after a start.
TARGET = 0.01


def train() -> None:
    import psutil
    import torch
    from torch.optim.optimizer import _global_optimizer_post_hooks as hooks

    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(256, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 256))
    optimizer, batch = torch.optim.SGD(model.parameters(), lr=1e-3), torch.randn(128, 256)
    ours = dict(hooks)
    assert ours, "the hook did not load"

    def step(hooked: bool) -> float:
        hooks.update(ours) if hooked else hooks.clear()
        start = time.perf_counter()
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        return time.perf_counter() - start

    def watcher_seconds() -> float:
        watcher = psutil.Process(os.getppid())
        helpers = [child for child in watcher.children() if child.pid != os.getpid()]
        return sum(sum(process.cpu_times()[:2]) for process in (watcher, *helpers))

    settled = time.monotonic() + SETTLE_SECONDS
    while time.monotonic() < settled:
        step(hooked=True)
    start, used = time.monotonic(), watcher_seconds()
    pairs = [{hooked: step(hooked) for hooked in (pair % 2 == 0, pair % 2 == 1)} for pair in range(PAIRS)]
    watcher_share = (watcher_seconds() - used) / (time.monotonic() - start)
    plain = statistics.median(pair[False] for pair in pairs)
    added = statistics.median(pair[True] - pair[False] for pair in pairs)
    total = added / plain + watcher_share
    print(f"step {plain * 1e3:.1f} ms; the hook adds {added * 1e6:.1f} us ({added / plain:.2%})", end="; ")
    print(f"the watcher uses {watcher_share:.2%} of a core; together {total:.2%}")
    Path(os.environ["DDP_WATCH_HOME"], "total").write_text(str(total))


def main() -> int:
    with tempfile.TemporaryDirectory() as home:
        command = [str(Path(sys.executable).with_name("ddp-watch")), "--quiet", "--", sys.executable, __file__, "job"]
        subprocess.run(command, env={**os.environ, "DDP_WATCH_HOME": home}, check=True)
        return int(float(Path(home, "total").read_text()) > TARGET)


if __name__ == "__main__":
    sys.exit(train() if sys.argv[1:] == ["job"] else main())
