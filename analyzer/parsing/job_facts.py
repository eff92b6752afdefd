"""Reads what a log says about its job: the scheduler's id, the user, the nodes, the GPUs and the times."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TypedDict

from ddp_watch.analyzer.parsing.times import first_dated, times_in
from ddp_watch.analyzer.patterns import compile_late
from ddp_watch.analyzer.reading.excerpts import Excerpt

_EDGE_BYTES = 4096
_DATING_LINES = 20
_IS = r"[\"']? ?[=:] *[\"']?"
_NAME = r"[A-Za-z0-9][\w.-]{0,63}"
_ID = r"([1-9]\d{0,11})\b"
# Each pattern begins with a literal, which is many times faster to search for than a choice of them.
_JOB = [
    compile_late(form)
    for form in (
        rf"SLURM_JOB_?ID{_IS}{_ID}",
        rf"\*\*\* (?:JOB|STEP) {_ID}(?:\.\w+)? ON ",
        rf"StepId={_ID}",
        rf"PBS_JOBID{_IS}{_ID}",
        rf"LSB_JOBID{_IS}{_ID}",
        rf"Subject: Job {_ID}",
        rf"J[Oo][Bb] ?I[Dd]{_IS}(?=\d{{3}}){_ID}(?![-_])",
    )
]
_ARRAY = compile_late(rf"SLURM_ARRAY_JOB_ID{_IS}{_ID}")
_TASK = compile_late(rf"SLURM_ARRAY_TASK_ID{_IS}(\d{{1,9}})\b")
_USER = [compile_late(form) for form in (rf"SLURM_JOB_USER{_IS}({_NAME})", rf"User(?:/Group: |Id=)({_NAME})[/(]")]
_NODES = [
    compile_late(rf"{start}([A-Za-z][\w.,\[\]-]{{0,2000}})")
    for start in (rf"SLURM_(?:JOB_)?NODELIST{_IS}", r"Node(?<!\wNode)(?:List|Name)=", r"Node ?[Ll]ist: +")
]
_GPUS = [compile_late(form) for form in (r"gres/gpu=(\d{1,6})\b", rf"SLURM_GPUS{_IS}(\d{{1,6}})\b")]
_NCCL_RANKS = compile_late(r" n[rR]anks (\d{1,6}) cudaDev")
_HOSTS = [
    compile_late(form)
    for form in (
        rf"SLURMD_NODENAME{_IS}({_NAME})",
        rf"host {{1,8}}: ({_NAME})\r?\n",
        rf"srun: error: ({_NAME}): task",
        rf"\*\*\* (?:JOB|STEP) \S+ ON ({_NAME}) ",
    )
]
_STEP = compile_late(r"(?i)it/s|s/it|\b(?:step|epoch|iter\w*|loss)\W{1,3}\d")
_NCCL_HOST = compile_late(rf"(?<![\w.-])({_NAME}):\d+:\d+ \[\d+\] ")


class JobFacts(TypedDict, total=False):
    """What was not seen is missing. Times are in ISO's form.

    `node_list` is the whole allocation as the scheduler writes it, and `hosts` are those that signed a line.
    """

    job: str
    user: str
    node_list: str
    hosts: list[str]
    gpus: int
    start: str
    end: str
    failed_at: str
    last_step_at: str
    has_undated_steps: bool


def read_job_facts(excerpts: Sequence[Excerpt], evidence: Sequence[str], modified: datetime) -> JobFacts:
    """Reads the start and the end of one run. `evidence` holds the lines that show its failure."""
    head = excerpts[0].data[:_EDGE_BYTES].decode(errors="replace")
    tail = excerpts[-1].data[-_EDGE_BYTES:].decode(errors="replace")
    if head != tail:
        tail = tail.partition("\n")[2] or tail  # The rest of a line can hold the rest of a name.
    text = head if head == tail else f"{head}\n{tail}"
    facts = JobFacts()
    array, task = _ARRAY.search(text), _TASK.search(text)
    if job := f"{array[1]}_{task[1]}" if array and task else _first(_JOB, text):
        facts["job"] = job
    if user := _first(_USER, text):
        facts["user"] = user
    if node_list := _first(_NODES, text):
        facts["node_list"] = node_list
    hosts = {host for pattern in _HOSTS for host in pattern.findall(text)}
    if hosts := hosts.union(_NCCL_HOST.findall(text) if " NCCL " in text else ()):
        facts["hosts"] = sorted(hosts)
    if gpus := int(_first(_GPUS, text) or max(map(int, _NCCL_RANKS.findall(text)), default=0)):
        facts["gpus"] = gpus
    facts.update(_times(head, tail, evidence, modified))
    return facts


def _first(patterns: Sequence[re.Pattern[str]], text: str) -> str | None:
    return next((match[1] for pattern in patterns if (match := pattern.search(text))), None)


def _times(head: str, tail: str, evidence: Sequence[str], modified: datetime) -> JobFacts:
    first_lines, last_lines = head.splitlines(), tail.splitlines()[::-1]
    dated = first_dated(first_lines[:_DATING_LINES]) or first_dated(last_lines[:_DATING_LINES])
    latest = dated + timedelta(days=183) if dated else modified
    start = next(times_in(first_lines, latest), None)
    end = next(times_in(last_lines, latest), None)
    failed_at = next(times_in(evidence[:1], latest), None)
    facts = JobFacts()
    if start:
        facts["start"] = start.isoformat()
    if end := end or failed_at:
        facts["end"] = end.isoformat()
    if failed_at:
        facts["failed_at"] = failed_at.isoformat()
    if step := next((line for line in last_lines if _STEP.search(line)), None):
        if stepped_at := next(times_in([step], latest), None):
            facts["last_step_at"] = stepped_at.isoformat()
        else:
            facts["has_undated_steps"] = True
    return facts
