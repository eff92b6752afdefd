#!/usr/bin/env python
"""ddp-watch with a clock that runs five times as fast, so that no test sleeps through a whole time-out."""

import time

from ddp_watch import watching
from ddp_watch.cli import main
from ddp_watch.remediate.process.clock import Clock

SPEED = 5
STARTED = time.time()


class FastClock(Clock):
    def at(self, system_time):
        return STARTED + (system_time - STARTED) * SPEED


watching.Clock = FastClock
main()
