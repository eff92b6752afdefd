"""The sentences that the summary and the page share. A command stands between backticks."""

from collections import Counter
from collections.abc import Sequence
from datetime import date

from ddp_watch.analyzer import wording
from ddp_watch.batch.summary.groups import Group
from ddp_watch.batch.summary.nodes import Suspect
from ddp_watch.batch.summary.totals import Totals

_MAX_NAMED, _MAX_STEPS = 4, 3
OWNERS = {"cluster": "the cluster", "user": "the user", "nobody": "nobody", None: "not known"}


def counted(number: int, noun: str) -> str:
    return wording.counted(number, noun).replace(str(number), f"{number:,}", 1)


def day(time: float) -> str:
    return date.fromtimestamp(time).isoformat()


def dates(first: float | None, last: float | None) -> str:
    return " to ".join(dict.fromkeys(day(time) for time in (first, last) if time))


def gpu_hours(hours: float) -> str:
    if 0 < hours < 0.05:
        return "under 0.1 GPU-hours"
    return f"{hours:,.0f} GPU-hours" if hours >= 10 else f"{hours:.1f} GPU-hours"


def most_common(counts: Counter[str]) -> str:
    named = ", ".join(f"{name} ({count})" for name, count in counts.most_common(_MAX_NAMED))
    return f"{named} and {len(counts) - _MAX_NAMED} more" if len(counts) > _MAX_NAMED else named


def size_of(group: Group) -> str:
    jobs = counted(group.count, "job")
    if not group.costed:
        return jobs
    known_for = "" if group.costed == group.count else f" in the {group.costed} whose cost is known"
    return f"{jobs}, {gpu_hours(group.gpu_hours)}{known_for}"


def headline(totals: Totals) -> str:
    tally = totals.all
    stopped = f", and {tally.stopped:,} more {'was' if tally.stopped == 1 else 'were'} stopped on purpose"
    return f"{tally.failed:,} of {counted(tally.jobs, 'job')} failed{stopped if tally.stopped else ''}."


def context(totals: Totals) -> list[str]:
    """Returns what a reader needs to judge the counts: their dates, their cost, and what is missing from them."""
    tally, said = totals.all, []
    if totals.first:
        said.append(f"The jobs are from {dates(totals.first, totals.last)}.")
    if tally.costed == tally.failed > 0:
        said.append(f"The failed ones used {gpu_hours(tally.gpu_hours)}.")
    elif tally.costed:
        said.append(f"The {counted(tally.costed, 'failed job')} whose cost is known used {gpu_hours(tally.gpu_hours)}.")
    elif tally.failed and totals.has_accounting:
        said.append("Their cost is not known: the accounting lacks these jobs, or their AllocTRES, Start and End.")
    elif tally.failed:
        said.append("Their cost is not known. `--sacct FILE` adds it, with users and nodes.")
    if totals.period:
        said.append(f"This leaves out {counted(totals.outside, 'job')} from before {day(totals.period.start)}.")
        if not totals.jobs_before:
            said.append("The period before has no job, so nothing is marked as new.")
    if totals.without_log:
        said.append(
            f"The accounting has {counted(totals.without_log, 'job')} with no log here, counted for nodes only."
        )
    return said


def record_of(suspect: Suspect) -> str:
    since = f", and {suspect.jobs_since} ran well there after the last" if suspect.jobs_since else ""
    return f"{counted(len(suspect.faults), 'fault')} in {counted(suspect.jobs, 'job')}{since}"


def exclude_option(suspects: Sequence[Suspect]) -> str | None:
    names = [suspect.name for suspect in suspects if suspect.is_to_exclude]
    return f"--exclude={','.join(names)}" if names else None


def first_steps(totals: Totals, suspects: Sequence[Suspect]) -> list[tuple[str, Group | None]]:
    """Returns what to do first, each step with the group that it is about."""
    steps: list[tuple[str, Group | None]] = []
    excluded = {suspect.name for suspect in suspects if suspect.is_to_exclude}
    if option := exclude_option(suspects):
        which = "this node until it has" if len(excluded) == 1 else f"these {len(excluded)} nodes until they have"
        steps.append((f"Keep jobs off {which} been checked: `{option}`", None))
    for group in totals.groups:
        is_covered = group.owner == "cluster" and sum(group.hosts[name] for name in excluded) == group.count
        if group.owner != "nobody" and not is_covered and len(steps) < _MAX_STEPS:
            steps.append((f"{_who(group)} ({size_of(group)}): {group.title.rstrip('.')}. {group.fix}", group))
    return steps


def _who(group: Group) -> str:
    if group.owner == "cluster":
        return "Check the cluster"
    if group.owner is None:
        return "Find out whose fault this is"
    if len(group.users) == 1 and group.users.total() == group.count:
        return f"Tell {next(iter(group.users))}"
    return f"Tell {len(group.users)} users" if len(group.users) > 1 else "Tell the user"
