"""Tells a job that hung until its time limit from one that needed more time."""

from collections.abc import Sequence
from dataclasses import replace

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.analyzer.fingerprints import SILENT_HOURS, hit_time_limit
from ddp_watch.batch.jobs.job import Part, timestamp

_MIN_SECONDS = 3600
_SUMMARY = "The job reached its time limit, but it printed no step for most of that time, so it may have hung."
_ADVICE = (
    "Do not just ask for more time. While it is silent, `py-spy dump --pid PID` shows where each rank waits.",
    "Its output may only have been held in a buffer. `export PYTHONUNBUFFERED=1` rules that out.",
)


def with_silence(diagnosis: Diagnosis, parts: Sequence[Part], start: float, end: float) -> Diagnosis:
    """Changes the diagnosis of a time limit if the job's last step lies in the first half of its time."""
    if not hit_time_limit(diagnosis) or any(part.facts.get("has_undated_steps") for part in parts):
        return diagnosis
    last_step = max(filter(None, (timestamp(part.facts.get("last_step_at")) for part in parts)), default=0)
    if last_step < start or end - last_step < max(_MIN_SECONDS, (end - start) / 2):
        return diagnosis
    details = {**diagnosis.details, SILENT_HOURS: f"{(end - last_step) / 3600:.1f}"}
    return replace(diagnosis, confidence="medium", summary=_SUMMARY, signature=None, advice=_ADVICE, details=details)
