"""Actors serve for ever. When the parent has enough results, it terminates one and kills the other."""

import signal

from common import FORK, codes, dist, join, start, train


def actor(rank, port, results):
    join(rank, 2, port)
    loss = train()
    dist.barrier()
    results.put(loss)
    signal.pause()


results = FORK.SimpleQueue()
actors = start(actor, 2, results)
print(results.get(), results.get())
actors[0].terminate()
actors[1].kill()
print(codes(actors))
