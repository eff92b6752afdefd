"""A sweep gives each trial a process, and keeps the best. The last learning rate is too high, as expected."""

import math
from pathlib import Path

from common import codes, dist, join, start, train


def trial(rank, port, lr):
    join(rank, 1, port)
    loss = train(30, lr)
    if not math.isfinite(loss):
        raise FloatingPointError("the loss diverged")
    Path(f"trial-{lr}.txt").write_text(str(loss))
    dist.destroy_process_group()


for lr in (0.01, 0.1, 1000):
    print(lr, codes(start(trial, 1, lr)))
print("best:", min(Path().glob("trial-*"), key=lambda path: float(path.read_text())))
