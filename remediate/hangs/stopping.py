"""Builds the action that stops a whole job."""

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..model.actions import StopJob
from ..state.jobs import Job
from ..state.processes import TrackedProcess


def stop_job(
    job: Job, culprit: TrackedProcess, diagnosis: Diagnosis, why: str, *, only_waited: bool = False
) -> StopJob:
    return StopJob(
        job=job.id,
        pids=[process.pid for process in job.processes if not process.is_gone],
        announcement=f"stopping the job: {diagnosis.summary}",
        diagnosis=diagnosis,
        culprit=culprit.pid,
        only_waited=only_waited,
        why=why,
    )
