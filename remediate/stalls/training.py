"""Watches for a job whose ranks have joined and then stand still."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from ddp_watch.analyzer.diagnosis import Diagnosis, Evidence

from ..channel import Channel
from ..jobs import Job, Member, Verdict
from .stacks import Stack, take_stacks

MENTION_SECONDS = 600.0
_SAMPLES = 4
_MOST_NAMED = 8


@dataclass
class _Progress:
    steps: int
    since: float
    stacks: list[dict[Member, Stack]] = field(default_factory=list)
    next_sample: float = 0.0


class TrainingWatch:
    def __init__(self, channel: Channel, note: Callable[[str], None]) -> None:
        self._channel, self._note = channel, note
        self._progress: dict[Job, _Progress] = {}
        self._has_mentioned = False

    def check(self, job: Job, hang_timeout: float | None, silent_for: float) -> Verdict | None:
        ranks = [rank for rank in job.ranks if rank.ending is None]
        # Without a group, forward passes alone may be a server that is merely idle.
        if not ranks or not all(rank.initialised_at if job.key else rank.steps for rank in ranks):
            return None
        steps, now = sum(rank.steps for rank in job.ranks), time.time()
        progress = self._progress.get(job)
        if progress is None or progress.steps != steps:
            progress = self._progress[job] = _Progress(steps, now)
        still_for = now - progress.since
        if hang_timeout is None:
            if steps and min(still_for, silent_for) > MENTION_SECONDS and not self._has_mentioned:
                self._has_mentioned = True
                self._note(f"no step and no output for {still_for / 60:.0f} min; --hang-timeout would stop such a job")
            return None
        if still_for <= hang_timeout or now < progress.next_sample:
            return None
        progress.stacks = [*progress.stacks[1 - _SAMPLES :], take_stacks(ranks, self._channel)]
        progress.next_sample = now + hang_timeout / _SAMPLES
        if silent_for > hang_timeout or _is_frozen(progress.stacks):
            return _verdict(progress.stacks[-1], still_for)
        return None


def _is_frozen(samples: list[dict[Member, Stack]]) -> bool:
    """Output may be a long evaluation, or only a heartbeat thread. In an evaluation, the ranks move."""
    unchanged = len(samples) == _SAMPLES and all(sample == samples[0] for sample in samples)
    return unchanged and any(stack.is_in_collective for stack in samples[0].values())


def _verdict(stacks: dict[Member, Stack], seconds: float) -> Verdict:
    company = Counter(stack.place for stack in stacks.values())
    # The likeliest culprit is outside any collective, and alone where it stands.
    ranks = sorted(
        stacks, key=lambda rank: (stacks[rank].is_in_collective, company[stacks[rank].place], rank.rank or 0)
    )
    culprit, stack = ranks[0], stacks[ranks[0]]
    stands_out = not stack.is_in_collective and any(other.is_in_collective for other in stacks.values())
    if stack.place is None:
        finding = f"rank {culprit.rank} did not say where it stands"
    elif stands_out:
        finding = f"rank {culprit.rank} is not in the collective; it stands at {stack.place}"
    elif len(company) > 1 or len(ranks) == 1:
        finding = f"rank {culprit.rank} stands at {stack.place}"
    else:
        finding = f"every rank on this host stands at {stack.place}"
    details = {"location": stack.place, "in_collective": "yes" * stack.is_in_collective}
    diagnosis = Diagnosis(
        "collective-timeout",
        "high" if stands_out and stack.place else "medium",
        f"No step for {seconds:.0f} s: {finding}.",
        "stall.training",
        tuple(Evidence(0, _describe(rank, stacks[rank])) for rank in ranks[:_MOST_NAMED]),
        ("Every rank must reach the same collectives, in order. If this pause is normal, raise --hang-timeout.",),
        rank=culprit.rank,
        details={name: value for name, value in details.items() if value},
    )
    return Verdict(time.time(), diagnosis, culprit)


def _describe(rank: Member, stack: Stack) -> str:
    doing = "waits for its peers" if stack.is_in_collective else "stands"
    return f"rank {rank.rank} {doing} at {stack.place or 'an unknown place'}, after {rank.steps} steps"
