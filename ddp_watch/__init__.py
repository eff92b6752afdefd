"""Watch a PyTorch distributed job, name its failure, and relaunch it with the fix.

Only the names in `__all__` are public. They load on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ddp_watch.analyzer.diagnosis import Diagnosis, Evidence
    from ddp_watch.api import diagnose, run
    from ddp_watch.remediate.model.fix import Fix
    from ddp_watch.remediate.model.report import Attempt, Report, Verification

__all__ = ["Attempt", "Diagnosis", "Evidence", "Fix", "Report", "Verification", "diagnose", "run"]

_HOMES = {
    "Attempt": "remediate.model.report",
    "Diagnosis": "analyzer.diagnosis",
    "Evidence": "analyzer.diagnosis",
    "Fix": "remediate.model.fix",
    "Report": "remediate.model.report",
    "Verification": "remediate.model.report",
    "diagnose": "api",
    "run": "api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
