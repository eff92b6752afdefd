"""What a trial costs the watcher late in a sweep, against early in it. The target is that the cost does not grow.

Each trial is a forked process that takes one optimizer step. The watcher's processor time is read around the trials
101 to 300, and around the last 200.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

TRIALS, WINDOW = 2000, 200
TARGET = 1.5  # The system counts processor time too coarsely for a tighter one.


def sweep() -> None:
    import multiprocessing

    import psutil
    import torch
    import torch._dynamo  # An optimizer imports it, and would do so in every trial.

    torch.set_num_threads(1)
    watcher = psutil.Process(os.getppid())

    def trial() -> None:
        model = torch.nn.Linear(4, 1)
        model(torch.ones(4)).backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()

    def seconds_per_trial(count: int) -> float:
        used = sum(watcher.cpu_times()[:2])
        for _ in range(count):
            process = multiprocessing.get_context("fork").Process(target=trial)
            process.start()
            process.join()
            assert process.exitcode == 0
        return (sum(watcher.cpu_times()[:2]) - used) / count

    _, early, _, late = map(seconds_per_trial, (100, WINDOW, TRIALS - 100 - 2 * WINDOW, WINDOW))
    print(f"a trial costs the watcher {early * 1e3:.1f} ms early, {late * 1e3:.1f} ms late: {late / early:.2f} times")
    Path(os.environ["DDP_WATCH_HOME"], "ratio").write_text(str(late / early))


def main() -> int:
    with tempfile.TemporaryDirectory() as home:
        command = [str(Path(sys.executable).with_name("ddp-watch")), "--quiet", "--", sys.executable, __file__, "job"]
        subprocess.run(command, env={**os.environ, "DDP_WATCH_HOME": home}, check=True)
        return int(float(Path(home, "ratio").read_text()) > TARGET)


if __name__ == "__main__":
    sys.exit(sweep() if sys.argv[1:] == ["job"] else main())
