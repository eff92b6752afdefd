"""One job, and one log's part in it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.analyzer.parsing.job_facts import JobFacts
from ddp_watch.signatures import causes
from ddp_watch.signatures.causes import Owner


class Part(NamedTuple):
    """One run in one file. `name_host` is the node that the file's name gives, and `writer` the file's owner."""

    path: str
    diagnosis: Diagnosis
    facts: JobFacts
    modified: float | None
    writer: str | None = None
    name_host: str | None = None


@dataclass(frozen=True)
class Job:
    """One run of a job. None stands for what neither the logs nor the accounting say.

    `run` counts from 1 where the files hold several. `file` is the one that the diagnosis comes from. `time` dates
    the job: it is its end, or else its start, or else the time of its newest file.
    """

    id: str
    run: int | None
    files: list[str]
    file: str | None
    diagnosis: Diagnosis
    fingerprint: str | None
    owner: Owner | None
    user: str | None
    nodes: list[str]
    gpus: int | None
    gpu_hours: float | None
    start: float | None
    end: float | None
    time: float | None
    state: str | None

    @property
    def name(self) -> str:
        return f"{self.id}, run {self.run}" if self.run else self.id

    @property
    def was_stopped(self) -> bool:
        """Whether someone ended it on purpose."""
        return self.owner == "nobody"

    @property
    def has_failed(self) -> bool:
        return self.diagnosis.cause != causes.NONE and not self.was_stopped

    def to_dict(self) -> dict[str, Any]:
        """Returns the form that `ddp-watch triage --by-job` prints."""
        diagnosis = self.diagnosis.to_dict()
        for item in diagnosis["evidence"]:
            if self.file:
                item["file"] = self.file
        return {
            "job": self.id,
            "run": self.run,
            "files": self.files,
            "user": self.user,
            "nodes": self.nodes,
            "gpus": self.gpus,
            "gpu_hours": None if self.gpu_hours is None else round(self.gpu_hours, 4),
            "start": _iso(self.start),
            "end": _iso(self.end),
            "time": _iso(self.time),
            "state": self.state,
            "fingerprint": self.fingerprint,
            "owner": self.owner,
            **diagnosis,
        }


def _iso(time: float | None) -> str | None:
    return None if time is None else datetime.fromtimestamp(time).astimezone().isoformat("T", "seconds")


def timestamp(text: str | None) -> float | None:
    """Reads a time in ISO's form. One without a zone is local."""
    return datetime.fromisoformat(text).timestamp() if text else None
