"""Fixes that change how the job trains, and so need the user's consent."""

from collections.abc import Iterator

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..fix import Fix, Launch
from ..launchers import find_launcher
from ..probes.facts import Facts


def find_unused_parameters(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Iterator[Fix]:
    if (diagnosis.signature or "").startswith("ddp.unused"):
        yield Fix(
            "find-unused-parameters",
            diagnosis.cause,
            "ask",
            "find_unused_parameters=True",
            hook={"find_unused_parameters": True},
            edits={"find_unused_parameters": f"{facts.where('ddp')}, pass find_unused_parameters=True to DDP"},
            warning="parameters that get no gradient are now skipped in silence, which can hide a bug in the model",
        )


def match_ranks_to_gpus(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Iterator[Fix]:
    ranks, gpus = facts.job.world_size, facts.gpus
    if facts.job.rendezvous is not None:
        ranks = facts.job.rendezvous.ranks_per_node
    if not gpus or ranks is None or ranks <= gpus:
        return  # With enough GPUs, the script picks the wrong one, and only an edit helps.
    call = find_launcher(launch.command)
    command = None
    if call is not None and call.launcher.ranks_options:
        options = call.launcher.ranks_options
        command = call.with_value(next(filter(call.has, options), options[0]), str(gpus))
    elif not facts.job.uses_torchrun:
        return
    yield Fix(
        f"ranks:{gpus}",
        diagnosis.cause,
        "ask",
        f"{gpus} rank{'s' * (gpus > 1)} in place of {ranks}, one for each GPU",
        command=command,
        hook={} if command else {"ranks_per_node": gpus},
        edits={"ranks_per_node": f"where torchrun is called, pass --nproc_per_node={gpus}"} if not command else {},
        warning="the global batch size shrinks with the number of ranks",
    )
