"""Turns CUDA graphs off, through a switch that really exists: the script's, a library's, or torch's own."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import dropwhile

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.signatures import causes

from ..command.graph_flags import turn_off
from ..command.script import shown_path
from ..hook._ddp_watch_hook.settings import ArgumentEdit, HookSettings, KeywordSwitch
from ..model.facts import Facts, Need
from ..model.findings import CanaryUse
from ..model.fix import Fix, Launch, NoFix
from ..model.graph_switches import GraphSwitch
from .remedy import Candidates, Remedy

_COMPILER = (
    "torch._inductor.cudagraph_trees.",
    "torch._inductor.compile_fx.cudagraphify",
    "torch._dynamo.backends.cudagraphs.",
)
_CALLABLES = "torch.cuda.graphs.make_graphed_callables"


def _plan(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Candidates:
    position, callers = facts.script_position, facts.job.capture_callers or ()
    arguments = launch.command[position + 1 :] if position is not None else facts.job.arguments
    for option in facts.script_options:
        if words := turn_off(option, arguments):
            yield from _with_arguments(option.flags[0], arguments, *words, option.goes_first, facts, launch)
    for package in dict.fromkeys(switch.package for switch in facts.graph_switches if _is_involved(switch, facts)):
        switches = [switch for switch in facts.graph_switches if switch.package == package]
        yield from _library_fixes(package, switches, arguments, facts, launch)
    if any(caller.startswith(_COMPILER) for caller in callers) or diagnosis.details.get("component") == "inductor":
        edit = 'pass torch.compile mode="default" or "max-autotune-no-cudagraphs"'
        yield _hook_fix("compile", "in torch.compile, which still compiles", {"compile_without_graphs": True}, edit)
    if _CALLABLES in callers:
        edit = "call the modules themselves, without make_graphed_callables"
        yield _hook_fix("callables", "make_graphed_callables left out", {"eager_callables": True}, edit)
    where = f" at {facts.job.capture_site}" if facts.job.capture_site else ""
    if any(fix.cause == causes.CUDA_GRAPH for fix in launch.fixes):
        yield NoFix(f"the switch did not stop the capture{where}; turn it off in the code")
    else:
        yield NoFix(f"no switch was found that turns off the capture{where}; turn it off in the code")


def _fix(name: str, how: str) -> Fix:
    warning = "each step may be slower without CUDA graphs"
    return Fix(f"graphs-off:{name}", causes.CUDA_GRAPH, "slower", f"CUDA graphs off ({how})", warning=warning)


def _hook_fix(name: str, how: str, settings: HookSettings, edit: str) -> Fix:
    return replace(_fix(name, how), hook=settings, edits=dict.fromkeys(settings, edit))


def _is_involved(switch: GraphSwitch, facts: Facts) -> bool:
    """Whether its library made the capture; where none was seen, whether the rank had imported it."""
    callers = facts.job.capture_callers
    if callers is None:
        return switch.package in facts.job.packages
    return any(caller.partition(".")[0] == switch.package for caller in callers)


def _library_fixes(
    package: str, switches: list[GraphSwitch], arguments: tuple[str, ...], facts: Facts, launch: Launch
) -> Iterator[Fix]:
    kept = _dropping(tuple(flag for switch in switches for flag in switch.drop), arguments)
    if kept != arguments:
        yield from _with_arguments(f"{package}-flags", arguments, kept, (), False, facts, launch)
    with_keywords = [switch for switch in switches if switch.keywords]
    if with_keywords:
        entries = {
            f"{switch.module}.{switch.callable}": KeywordSwitch(
                module=switch.module, callable=switch.callable, keywords=dict(switch.keywords)
            )
            for switch in with_keywords
        }
        first = with_keywords[0]
        given = ", ".join(f"{key}={value!r}" for key, value in first.keywords.items())
        edit = f"pass {given} to {package}'s {first.callable}, or use its flag for that"
        yield _hook_fix(package, f"{first.callable}({given})", {"keywords": entries}, edit)


def _dropping(flags: tuple[str, ...], arguments: tuple[str, ...]) -> tuple[str, ...]:
    for index, argument in enumerate(arguments):
        if argument.partition("=")[0] in flags:
            rest = dropwhile(lambda word: not word.startswith("-"), arguments[index + 1 :])
            return (*arguments[:index], *_dropping(flags, tuple(rest)))
    return arguments


def _with_arguments(
    name: str,
    arguments: tuple[str, ...],
    kept: tuple[str, ...],
    added: tuple[str, ...],
    goes_first: bool,
    facts: Facts,
    launch: Launch,
) -> Iterator[Fix]:
    removed = list((Counter(arguments) - Counter(kept)).elements())
    how = " ".join(added) or f"without {' '.join(removed)}"
    if facts.script_position is not None:
        changed = (*added, *kept) if goes_first else (*kept, *added)
        yield replace(_fix(name, how), command=(*launch.command[: facts.script_position + 1], *changed))
    elif (script := facts.job.script) is not None:  # A shell script or a web UI starts it.
        change = {os.path.normpath(script): ArgumentEdit(remove=removed, add=list(added), first=goes_first)}
        edit = f"where {shown_path(script, facts.cwd)} is started, run it {f'with {how}' if added else how}"
        yield _hook_fix(name, how, {"arguments": change}, edit)


REMEDY = Remedy((causes.CUDA_GRAPH,), _plan, Need.SCRIPT_OPTIONS, CanaryUse.CAPTURE)
