"""While a node waits, looks out for word that another has failed."""

import contextlib
import time
from collections.abc import Callable

import psutil

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..jobs import Job, Member, Verdict
from ..stalls.proof import PATIENCE_SECONDS, waiting_since
from ..stalls.stranded import StrandedRanks
from .board import Board
from .listening import Listening
from .site import Site

STOPPED_FOR_A_PEER = "cluster.peer-failed"
_RETRY_SECONDS = 10.0
_LINGER_SECONDS = 3.0  # A wait that ends in an error is reported a moment before the failure is.


class Lookout:
    """It listens only while the node stands still, so nothing in the store can reach ranks that make progress."""

    def __init__(self, site_of: Callable[[Job], Site | None], stranded: StrandedRanks) -> None:
        self._site_of, self._stranded = site_of, stranded
        self._job: Job | None = None
        self._listening: Listening | None = None
        self._launchers: set[object] | None = None
        self._progress: tuple[object, float] = (None, 0.0)
        self._still_at = self._not_before = 0.0

    def check(self, job: Job) -> Verdict | None:
        launcher = job.launcher
        plan = launcher.rendezvous if launcher else None
        # An elastic job goes on without a node.
        if launcher is None or plan is None or plan.most_nodes == 1 or plan.is_elastic or not self._follows(job):
            return None
        if self._launchers is None and launcher.nodes_met:
            self._launchers = _clients_of(launcher)
        waiter = _stalled_in_join(job)
        if not self._is_idle(job) and waiter is None:
            if time.monotonic() - self._still_at > _LINGER_SECONDS:
                self.close()
            return None
        self._still_at = time.monotonic()
        node = self._listen(job, launcher, is_urgent=waiter is not None)
        if node is None or (waiter is None and not self._stranded.are_waiting(job)):
            return None
        summary = f"{node} has failed, and this node would wait for it in vain."
        return Verdict(time.time(), Diagnosis("peer-died", "high", summary, STOPPED_FOR_A_PEER), waiter or job.ranks[0])

    def _follows(self, job: Job) -> bool:
        """One launcher at a time, through its restarts."""
        if self._job is None or self._job.is_over:
            self.close()
            self._job, self._launchers = job, None
        return self._job.launcher is job.launcher

    def _is_idle(self, job: Job) -> bool:
        """Ranks that have joined may wait in a collective, or only evaluate; nothing yet says which."""
        progress = [(rank.pid, rank.initialised_at, rank.steps) for rank in job.ranks]
        if progress != self._progress[0]:
            self._progress = progress, time.monotonic()
        return bool(job.ranks) and time.monotonic() - self._progress[1] > PATIENCE_SECONDS

    def _listen(self, job: Job, launcher: Member, *, is_urgent: bool) -> str | None:
        listening = self._listening
        if listening is not None:
            listening.is_urgent = is_urgent
            if listening.failed_node is None and not listening.is_alive():
                self._not_before = time.monotonic() + _RETRY_SECONDS
                self.close()
            return listening.failed_node
        if time.monotonic() > self._not_before and (site := self._site_of(job)):
            self._listening = Listening(site, lambda: not (self._launchers or set()) <= _clients_of(launcher))
            self._listening.is_urgent = is_urgent
            self._listening.start()
        return None

    def board_for(self, site: Site) -> Board:
        """The one that is open, if it still works: peers may have posted on it."""
        listening, self._listening = self._listening, None
        board = listening.finish() if listening else None
        if board is not None and board.site.key == site.key and board.is_running:
            board.site = site
            return board
        if board is not None:
            board.close()
        return Board(site)

    def close(self) -> None:
        listening, self._listening = self._listening, None
        if listening is not None and (board := listening.finish()):
            board.close()


def _stalled_in_join(job: Job) -> Member | None:
    """Not NCCL's wait for its first collective, during which the ranks may be loading data."""
    waiters = [
        member for member in job.members if member.ending is None and (member.joining_since or member.pending_store)
    ]
    if any(rank.computed and rank.ending is None and rank not in waiters for rank in job.ranks):
        return None
    now = time.time()
    return next((member for member in waiters if now - (waiting_since(member) or now) > PATIENCE_SECONDS), None)


def _clients_of(launcher: Member) -> set[object]:
    """Who is connected to the stores that it serves. Every other launcher is, for as long as it lives."""
    served = {call.port for call in launcher.stores if call.serves and call.is_open}
    with contextlib.suppress(psutil.Error):
        connections = launcher.process.net_connections("tcp") if served and launcher.process else []
        return {
            c.raddr for c in connections if c.status == psutil.CONN_ESTABLISHED and c.laddr and c.laddr.port in served
        }
    return set()
