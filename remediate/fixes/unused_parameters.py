"""Lets DDP skip the parameters that get no gradient."""

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.signatures import causes

from ..model.facts import Facts
from ..model.fix import Fix, Launch
from .remedy import Candidates, Remedy


def _plan(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Candidates:
    if diagnosis.details.get("gradient", "missing") == "missing":
        yield Fix(
            "find-unused-parameters",
            diagnosis.cause,
            "ask",
            "find_unused_parameters=True",
            hook={"find_unused_parameters": True},
            edits={"find_unused_parameters": f"{facts.where('ddp')}, pass find_unused_parameters=True to DDP"},
            warning="parameters that get no gradient are now skipped in silence, which can hide a bug in the model",
        )


REMEDY = Remedy((causes.UNUSED_PARAMETERS,), _plan)
