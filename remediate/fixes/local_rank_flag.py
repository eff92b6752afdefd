"""Respells --local-rank as the script expects it."""

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.signatures import causes

from ..model.facts import Facts, Need
from ..model.fix import Fix, Launch, NoFix
from .remedy import Candidates, Remedy

_OTHER_SPELLING = {"--local-rank": "--local_rank", "--local_rank": "--local-rank"}


def _plan(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Candidates:
    """`--use-env` would also silence the error, but it would leave every rank on the flag's default device."""
    refused = diagnosis.details.get("flag", "")
    spelling = _OTHER_SPELLING.get(refused)
    if spelling is None:
        return
    flags = {flag for option in facts.script_options for flag in option.flags}
    if flags and spelling not in flags:
        yield NoFix(f"the script has no {spelling} option either")
        return
    yield Fix(
        "local-rank-flag",
        diagnosis.cause,
        "safe",
        f"{spelling} in place of {refused}",
        hook={"local_rank_flag": spelling},
        edits={"local_rank_flag": f"{facts.where('local_rank')}, accept both --local_rank and --local-rank"},
        conditions=facts.same_script and (*facts.same_script, *facts.same_torch),
    )


REMEDY = Remedy((causes.LAUNCHER_ARGS,), _plan, Need.SCRIPT_OPTIONS)
