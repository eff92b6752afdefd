"""Folds run in a pool that replaces its workers, then in an executor; a data loader keeps its workers to the end."""

from concurrent.futures import ProcessPoolExecutor

import torch
from common import FORK, dist, join, train


def fold(steps):
    join()
    if steps == 2:
        dist.destroy_process_group()
        raise ValueError("this fold is empty")
    return train(steps)


with FORK.Pool(2, maxtasksperchild=1) as pool:
    print(pool.map(fold, [1, 3, 4], chunksize=1))
with ProcessPoolExecutor(1, FORK) as executor:
    print(repr(executor.submit(fold, 2).exception()), executor.submit(fold, 5).result())
join()
loader = torch.utils.data.DataLoader(range(1, 99), num_workers=1, persistent_workers=True, multiprocessing_context=FORK)
print(train(next(iter(loader)).item()))
dist.destroy_process_group()
