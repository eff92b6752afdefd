"""The Python API."""

import inspect
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.remediate.model.report import Report
from ddp_watch.settings import FLAGS, load_settings
from ddp_watch.watching import watch


def diagnose(log: str | bytes | os.PathLike[str]) -> Diagnosis:
    """Name the root cause in a log: its text, its bytes, or the `Path` of its file."""
    from ddp_watch.analyzer.stream import diagnose_bytes, diagnose_file

    rules = load_settings().rules
    if isinstance(log, os.PathLike):
        return diagnose_file(Path(log), rules)
    return diagnose_bytes(log.encode(errors="replace") if isinstance(log, str) else log, rules)


def run(command: Sequence[str | os.PathLike[str]], **options: Any) -> Report:
    """Do what `ddp-watch -- COMMAND` does, and return the report.

    Each flag is a keyword: `--max-attempts 2` is `max_attempts=2`. An option that is left out, or is None, comes from
    the variables or `ddp-watch.toml`. A job that fails raises nothing: see the report's `outcome`. A bad value raises
    `ValueError`.
    """
    inspect.signature(run).bind(command, **options)  # Raises TypeError for an unknown keyword.
    if isinstance(command, str) or not command:
        raise ValueError("the command must be a list of arguments, such as ['python', 'train.py']")
    return watch([os.fspath(argument) for argument in command], load_settings(**options))


def _signature_of_run() -> inspect.Signature:
    """Returns the signature with one keyword for each flag, as `help` and a notebook's completion show it."""
    written = inspect.signature(run)
    keywords = [inspect.Parameter(setting.name, inspect.Parameter.KEYWORD_ONLY, default=None) for setting in FLAGS]
    return written.replace(parameters=[written.parameters["command"], *keywords])


run.__signature__ = _signature_of_run()  # type: ignore[attr-defined]
