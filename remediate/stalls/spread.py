"""Notices that ranks on other hosts wait for one that has failed, from their reports alone."""

import time
from dataclasses import replace

from ddp_watch.analyzer.diagnosis import Diagnosis, Evidence

from ..jobs import Member
from ..roster import Roster
from .proof import PATIENCE_SECONDS, PATIENCE_WITH_A_STORE_SECONDS, held_in_silence, waiting_since


class SpreadWatch:
    """Times are taken on this host, since the others' clocks may differ."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._waits: dict[tuple[Member, float | None], float] = {}
        self.diagnosis: Diagnosis | None = None
        self.has_stopped = False

    def reason_to_stop(self, hang_timeout: float | None, silent_for: float) -> str | None:
        if self.has_stopped:
            return None
        silent_for = min(silent_for, time.time() - self._roster.last_event_at)
        if hang_timeout is not None and silent_for > hang_timeout:
            self.diagnosis = self._timed_out(silent_for)
            return self.diagnosis.summary
        members = self._roster.members.values()
        if any(member.computed for member in members):
            return None
        failure = next(filter(self._is_final, members), None)
        for waiter in filter(waiting_since, members):
            since = self._waits.setdefault((waiter, waiting_since(waiter)), time.monotonic())
            waited, bind = time.monotonic() - since, waiter.lost_bind
            if bind and "already in use" in bind.error and waited > PATIENCE_WITH_A_STORE_SECONDS:
                self.diagnosis = replace(held_in_silence(bind), host=waiter.host)
                return self.diagnosis.summary
            if failure and waited > PATIENCE_SECONDS and self._waits_for_every_task(waiter):
                return f"{failure.host} has failed, and {waiter.host} would wait for it in vain"
        return None

    def _is_final(self, member: Member) -> bool:
        """A task's own process; what it started, it may start again."""
        is_elastic = member.rendezvous is not None and member.rendezvous.is_elastic
        ending = member.ending
        is_a_task = member.ppid not in self._roster.members
        is_in_the_job = member.rendezvous is not None or member.rank is not None or bool(member.stores)
        if not (is_a_task and is_in_the_job and not is_elastic and ending and ending.error):
            return False
        # A script that has gone on to something else has dealt with it.
        later = (other for other in self._roster.members.values() if other.started > ending.time)
        return not any(other.ppid == member.ppid for other in later)

    def _waits_for_every_task(self, member: Member) -> bool:
        """One srun can also start jobs that have nothing to do with each other."""
        launcher = member if member.rendezvous else self._roster.members.get(member.ppid)
        job = self._roster.grouping.job_of(member)
        size = launcher.rendezvous.most_nodes if launcher and launcher.rendezvous else job.world_size if job else 1
        tasks = [member.env[name] for name in ("OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS") if name in member.env]
        return size != 1 and tasks[:1] in ([], [str(size)])

    def _timed_out(self, seconds: float) -> Diagnosis:
        has_joined = any(job.working_since for job in self._roster.jobs)
        return Diagnosis(
            "collective-timeout" if has_joined else "ranks-missing",
            "medium",
            f"The job showed no step and printed nothing for {seconds:.0f} s.",
            "stall.silence",
            (Evidence(0, "the silence passed --hang-timeout"),),
            ("With a watcher on each node, ddp-watch also names the rank that is stuck.",),
        )
