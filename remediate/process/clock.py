"""The clock by which the watcher times everything that it decides. Tests pass in one that runs faster."""

import time


class Clock:
    def at(self, system_time: float) -> float:
        """Converts a time that the system gave, as for a report or a file."""
        return system_time

    def now(self) -> float:
        return self.at(time.time())
