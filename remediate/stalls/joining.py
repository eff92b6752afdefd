"""Watches the wait before ranks have joined."""

import contextlib
import threading
import time
from collections.abc import Callable

from ddp_watch.analyzer.diagnosis import Diagnosis, Evidence

from ..jobs import Job, Member, Verdict
from ..process.tree import ProcessTree
from .proof import PATIENCE_SECONDS, prove_hopeless, waiting_since

_PROBE_SECONDS = 3.0
_MENTION_SECONDS = 60.0
_MOST_NAMED = 8


class JoinWatch:
    """Probes run in a thread, since a name lookup can block and signals must not wait for it."""

    def __init__(self, tree: ProcessTree, is_whole: Callable[[Job], bool], note: Callable[[str], None]) -> None:
        self._tree, self._is_whole, self._note = tree, is_whole, note
        self._probe: threading.Thread | None = None
        self._next_probe: dict[Job, float] = {}
        self._proofs: dict[Job, tuple[Verdict, float]] = {}
        self._has_mentioned = False

    def check(self, job: Job, hang_timeout: float | None, silent_for: float) -> Verdict | None:
        verdict, probed_at = self._proofs.pop(job, (None, 0.0))
        if verdict is not None and (waiting_since(verdict.culprit) or probed_at) < probed_at:
            return verdict  # Still the same wait that the proof was about.
        waiter = min((m for m in job.members if waiting_since(m)), key=lambda m: waiting_since(m) or 0, default=None)
        if waiter is None:
            return None
        waited = time.time() - (waiting_since(waiter) or 0)
        if waited >= PATIENCE_SECONDS:
            self._start_probe(job, waited)
        if waiter.joining_since is None and waiter.pending_store is None:
            return None  # NCCL connects at the first collective, which may be far off.
        if hang_timeout is not None and min(waited, silent_for) > hang_timeout:
            return _timed_out(job, waiter, waited, self._is_whole(job))
        if waited > _MENTION_SECONDS and not self._has_mentioned:
            self._has_mentioned = True
            self._note(f"still waiting, after {waited:.0f} s, for {_awaited(job, waiter, self._is_whole(job))}")
        return None

    def _start_probe(self, job: Job, waited: float) -> None:
        if time.time() < self._next_probe.get(job, 0) or (self._probe and self._probe.is_alive()):
            return
        self._next_probe[job] = time.time() + (_PROBE_SECONDS if waited < _MENTION_SECONDS else _MENTION_SECONDS)
        started, is_whole = time.time(), self._is_whole(job)

        def probe() -> None:
            with contextlib.suppress(Exception):  # A probe that could not run has proved nothing.
                if verdict := prove_hopeless(job, self._tree, is_whole=is_whole):
                    self._proofs[job] = verdict, started

        self._probe = threading.Thread(target=probe, daemon=True)
        self._probe.start()


def _awaited(job: Job, waiter: Member, is_whole: bool) -> str:
    missing = sorted(set(range(job.world_size or 0)) - {rank.rank for rank in job.ranks})
    call = waiter.pending_store
    if is_whole and missing and job.ranks:
        named = ", ".join(map(str, missing[:_MOST_NAMED])) + ", ..." * (len(missing) > _MOST_NAMED)
        return f"rank{'s' * (len(missing) > 1)} {named} to call init_process_group"
    if call is not None and not call.serves:
        return f"the store at {call.host}:{call.port}"
    return "the other ranks to join"


def _timed_out(job: Job, waiter: Member, waited: float, is_whole: bool) -> Verdict:
    awaited = _awaited(job, waiter, is_whole)
    diagnosis = Diagnosis(
        "master-unreachable" if awaited.startswith("the store") else "ranks-missing",
        "medium",
        f"The job waited {waited:.0f} s for {awaited}.",
        "stall.join",
        (Evidence(0, "the wait and the silence both passed --hang-timeout"),),
        ("Check that every rank starts, with the same address, port and world size; or raise --hang-timeout.",),
    )
    return Verdict(time.time(), diagnosis, waiter)
