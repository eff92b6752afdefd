"""A watched run as the user asks for it, from the command line or from Python."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from ddp_watch.narration import Narrator
from ddp_watch.remediate.report import Report
from ddp_watch.remediate.supervisor import supervise
from ddp_watch.settings import Settings, SettingsError


def watch(command: Sequence[str], settings: Settings) -> Report:
    if settings.report is not None:
        _check_writable(settings.report)
    narrator = Narrator(quiet=settings.quiet)
    report = supervise(command, settings, narrator)
    if settings.report is not None:
        try:
            settings.report.write_text(json.dumps(report.to_dict(), indent=2) + "\n", encoding="utf-8")
        except OSError as error:
            narrator.note(f"cannot write the report to {settings.report}: {error.strerror}")
    return report


def _check_writable(path: Path) -> None:
    """Before the job starts, rather than after a week of training. An earlier report stays until the new one is due."""
    existed = os.path.lexists(path)
    try:
        if not path.is_fifo():
            path.open("a").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise SettingsError(f"cannot write the report to {path}: {error.strerror}") from None
