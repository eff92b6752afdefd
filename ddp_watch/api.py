"""The Python API."""

import os
from collections.abc import Sequence
from pathlib import Path

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.remediate.report import Report
from ddp_watch.settings import load_settings
from ddp_watch.watching import watch


def diagnose(log: str | bytes | os.PathLike[str]) -> Diagnosis:
    """Name the root cause in a log: its text, its bytes, or the `Path` of its file."""
    from ddp_watch.analyzer.stream import diagnose_bytes, diagnose_file

    rules = load_settings().rules
    if isinstance(log, os.PathLike):
        return diagnose_file(Path(log), rules)
    return diagnose_bytes(log.encode(errors="replace") if isinstance(log, str) else log, rules)


def run(
    command: Sequence[str | os.PathLike[str]],
    *,
    report: str | os.PathLike[str] | None = None,
    max_attempts: int | None = None,
    no_fix: bool | None = None,
    allow: Sequence[str] | None = None,
    resumable: bool | None = None,
    resume_args: Sequence[str] | None = None,
    max_lost: float | None = None,
    hang_timeout: float | None = None,
    require_gpu: bool | None = None,
    log: Sequence[str] | None = None,
    quiet: bool | None = None,
) -> Report:
    """Do what `ddp-watch -- COMMAND` does. An option left at None comes from the variables or `ddp-watch.toml`.

    A job that fails raises nothing: see the report's `outcome`. A bad option raises `ValueError`.
    """
    if isinstance(command, str) or not command:
        raise ValueError("the command must be a list of arguments, such as ['python', 'train.py']")
    settings = load_settings(
        report=report,
        max_attempts=max_attempts,
        no_fix=no_fix,
        allow=allow,
        resumable=resumable,
        resume_args=resume_args,
        max_lost=max_lost,
        hang_timeout=hang_timeout,
        require_gpu=require_gpu,
        log=log,
        quiet=quiet,
    )
    return watch([os.fspath(argument) for argument in command], settings)
