import os

import psutil

from ddp_watch.remediate.process.tree import ancestors


def test_a_watcher_with_the_lowest_pid_in_sight_still_knows_its_parents(monkeypatch):
    """That happens under Wine, and where /proc hides other users. Its parent would pass for a second run."""
    monkeypatch.setattr(psutil, "_LOWEST_PID", os.getpid())
    assert psutil.Process().parents() == []
    assert ancestors(psutil.Process())[0].pid == os.getppid()
