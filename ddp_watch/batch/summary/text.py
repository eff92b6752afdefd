"""Writes the summary as text for a terminal."""

from collections.abc import Iterator, Sequence

from ddp_watch.batch.summary import sentences
from ddp_watch.batch.summary.groups import Group
from ddp_watch.batch.summary.nodes import Suspect
from ddp_watch.batch.summary.sentences import counted
from ddp_watch.batch.summary.totals import Totals
from ddp_watch.render_diagnosis import printable

_MAX_GROUPS, _MAX_NODES, _MAX_FAULTS, _MAX_USERS = 12, 10, 3, 5
_EVIDENCE_WIDTH = 140


def render_summary(totals: Totals) -> str:
    return "\n".join(map(printable, _lines(totals)))


def _lines(totals: Totals) -> Iterator[str]:
    yield sentences.headline(totals)
    if context := sentences.context(totals):
        yield " ".join(context)
    suspects = totals.nodes.suspects()
    if steps := sentences.first_steps(totals, suspects):
        yield from ("", "Do first:", *(f"  {number}. {text}" for number, (text, _) in enumerate(steps, 1)))
    yield from _nodes(suspects)
    failures = [group for group in totals.groups if group.owner != "nobody"]
    if failures:
        yield from ("", f"Failures, the {'costliest' if totals.all.costed else 'most frequent'} first:")
    for group in failures[:_MAX_GROUPS]:
        yield from _group(group, totals)
    if rest := failures[_MAX_GROUPS:]:
        jobs = counted(sum(group.count for group in rest), "job")
        yield from ("", f"  `--html FILE` also shows the remaining {jobs}, in {counted(len(rest), 'group')}.")
    if users := totals.users[:_MAX_USERS]:
        yield from ("", "Users with failed jobs:")
    for name, tally in users:
        cost = f", {sentences.gpu_hours(tally.gpu_hours)}" if tally.costed else ""
        yield f"  {name}: {tally.failed} of {counted(tally.jobs, 'job')}{cost}"
    if stops := [group for group in totals.groups if group.owner == "nobody"]:
        yield from ("", "Stopped on purpose:", *(f"  {sentences.size_of(one)}: {one.title}" for one in stops))


def _nodes(suspects: Sequence[Suspect]) -> Iterator[str]:
    if suspects:
        yield from ("", "Suspect nodes:")
    for suspect in suspects[:_MAX_NODES]:
        yield f"  {suspect.name}: {sentences.record_of(suspect)}"
        for fault in suspect.faults[:_MAX_FAULTS]:
            when = f", {sentences.day(fault.time)}" if fault.time else ""
            shared = f", on one of {len(fault.nodes)} nodes" if len(fault.nodes) > 1 else ""
            yield f"      job {fault.job}{when}{shared}: {fault.line[:_EVIDENCE_WIDTH]}"
    if suspects[_MAX_NODES:]:
        yield f"  `--html FILE` also shows the other {len(suspects) - _MAX_NODES}."


def _group(group: Group, totals: Totals) -> Iterator[str]:
    trend = totals.trend(group)
    mark = {"new": " [new]", "growing": f" [growing, from {totals.count_before(group)}]", None: ""}[trend]
    seen = sentences.dates(group.first, group.last)
    yield from ("", f"  {group.cause}{mark}: {group.title}")
    yield f"      jobs:  {sentences.size_of(group)}{seen and f', {seen}'}"
    yield f"      owner: {sentences.OWNERS[group.owner]}"
    if group.users:
        yield f"      users: {sentences.most_common(group.users)}"
    if group.hosts and group.owner != "user":
        yield f"      hosts: {sentences.most_common(group.hosts)}"
    yield f"      fix:   {group.fix}"
    yield f"      as in: {group.example}"
