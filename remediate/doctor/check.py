"""One finding of the doctor."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    """A `problem` stops a job on this host; a `warning` stops some jobs. `unchecked` has not passed."""

    name: str
    status: Literal["ok", "warning", "problem", "unchecked"]
    detail: str
    fix: str | None = None
