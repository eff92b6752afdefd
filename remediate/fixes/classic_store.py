"""Uses the store that torch had before libuv's."""

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.signatures import causes

from ..model.facts import Facts
from ..model.fix import Fix, Launch
from .remedy import Candidates, Remedy


def _plan(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Candidates:
    edit = (
        "torchrun's own store ignores USE_LIBUV, so keep running under ddp-watch, or start the ranks without torchrun"
    )
    yield Fix(
        "classic-store",
        diagnosis.cause,
        "safe",
        "the classic store in place of libuv's",
        env={"USE_LIBUV": "0"},
        hook={"classic_store": True, "env": {"USE_LIBUV": "0"}},
        edits={"classic_store": edit} if facts.job.uses_torchrun else {},
        conditions=facts.same_torch,
    )


REMEDY = Remedy((causes.LIBUV_MISSING,), _plan)
