"""While a node's join is stalled, listens for word that another node has failed."""

import contextlib
import math
import threading
import time
from collections.abc import Callable

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..jobs import Job, Member, Verdict
from ..stalls.proof import PATIENCE_SECONDS, waiting_since
from .board import Board, NoMeeting
from .site import Site

STOPPED_FOR_A_PEER = "cluster.peer-failed"
_POLL_SECONDS = 1.0
_RETRY_SECONDS = 10.0
_FIRST_ACCOUNTS = 4


class Lookout:
    """The store is open only for as long as the stall lasts, so nothing in it can reach ranks that make progress."""

    def __init__(self, site_of: Callable[[Job], Site | None]) -> None:
        self._site_of = site_of
        self._watch: _Watch | None = None
        self._not_before = 0.0

    def check(self, job: Job) -> Verdict | None:
        plan = job.launcher.rendezvous if job.launcher else None
        if plan is None or plan.is_elastic:  # An elastic job goes on without a node.
            return None
        waiter, watch = _stalled_member(job), self._watch
        if watch is not None and watch.launcher is not job.launcher:
            return None
        if watch is not None and waiter is not None and watch.failed_node is not None:
            summary = f"{watch.failed_node} has failed, and this node would wait for it in vain."
            return Verdict(time.time(), Diagnosis("peer-died", "high", summary, STOPPED_FOR_A_PEER), waiter)
        if watch is not None and (waiter is None or not watch.is_alive()):
            self._not_before = 0.0 if waiter is None else time.monotonic() + _RETRY_SECONDS
            self.close()
        elif watch is None and waiter and time.monotonic() > self._not_before and (site := self._site_of(job)):
            self._watch = _Watch(site, job.launcher)
            self._watch.start()
        return None

    def board_for(self, site: Site) -> Board:
        """The one that is open, if it still works: peers may have posted on it."""
        watch, self._watch = self._watch, None
        board = watch.finish() if watch else None
        if board is not None and board.site.key == site.key:
            board.site = site
            return board
        if board is not None:
            board.close()
        return Board(site)

    def close(self) -> None:
        watch, self._watch = self._watch, None
        if watch is not None and (board := watch.finish()):
            board.close()


def _stalled_member(job: Job) -> Member | None:
    if any(rank.computed and rank.ending is None and not waiting_since(rank) for rank in job.ranks):
        return None
    now = time.time()
    return next((member for member in job.members if now - (waiting_since(member) or now) > PATIENCE_SECONDS), None)


class _Watch(threading.Thread):
    def __init__(self, site: Site, launcher: Member | None) -> None:
        super().__init__(daemon=True)
        self._site, self.launcher = site, launcher
        self._ending = threading.Event()
        self._board: Board | None = None
        self.failed_node: str | None = None

    def run(self) -> None:
        from .messages import Account, parsed  # Late, so that a healthy run does not load pydantic.

        with contextlib.suppress(NoMeeting):
            board = self._board = Board(self._site)
            board.is_cancelled = self._ending.is_set
            board.seat(math.inf)
            while self.failed_node is None and not self._ending.wait(_POLL_SECONDS):
                accounts = [parsed(Account, text) for text in board.read(Account.__name__, 0, _FIRST_ACCOUNTS)]
                self.failed_node = next((account.node for account in accounts if account), None)
        if self._board is not None and self.failed_node is None and not self._ending.is_set():
            self._board.close()
            self._board = None

    def finish(self) -> Board | None:
        self._ending.set()
        self.join()
        return self._board
