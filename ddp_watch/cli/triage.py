"""`ddp-watch triage`: diagnose saved logs."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from ddp_watch.analyzer.decoding import BinaryLogError, UnreadableLogError
from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.inputs import STANDARD_INPUT, find_logs
from ddp_watch.render_diagnosis import printable, render_diagnosis
from ddp_watch.settings import load_settings
from ddp_watch.signatures.errors import RuleError


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON per log.")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
def triage(paths: tuple[str, ...], as_json: bool) -> int:
    """Name the root cause in each log, with evidence and advice.

    A PATH is a file (plain or gzipped), a folder, or - for standard input.
    Exits 0 when every input was read, whatever the logs show, and 1 when one was not.
    """
    rule_folders = load_settings().rules
    unread: list[str] = []

    def complain(problem: str) -> None:
        unread.append(problem)
        _warn(problem)

    shown = 0
    for log in find_logs(paths, lambda error: complain(f"{error.filename}: {error.strerror}")):
        try:
            diagnosis = _diagnose(log.path, rule_folders)
        except RuleError as error:
            raise click.UsageError(printable(str(error))) from None
        except UnreadableLogError as error:
            # Checkpoints lie beside logs, so one that the user did not name is no failure.
            if isinstance(error, BinaryLogError) and not log.named:
                _warn(f"{error}; skipped")
            else:
                complain(str(error))
        except OSError as error:
            complain(f"{log.path}: {error.strerror or error}")
        else:
            _show(log.path, diagnosis, as_json=as_json, first=not shown)
            shown += 1
    if not shown and not unread:
        _warn("found no logs")
    return int(bool(unread))


def _diagnose(path: str, rule_folders: Sequence[Path]) -> Diagnosis:
    # Imported late, so that `ddp-watch --help` does not load the rules' libraries.
    from ddp_watch.analyzer.stream import diagnose_file, diagnose_stream

    if path == STANDARD_INPUT:
        return diagnose_stream(sys.stdin.buffer, "standard input", rule_folders)
    return diagnose_file(Path(path), rule_folders)


def _show(path: str, diagnosis: Diagnosis, *, as_json: bool, first: bool) -> None:
    if as_json:
        click.echo(json.dumps({"path": path, **diagnosis.to_dict()}))
        return
    text = "\n" * (not first) + render_diagnosis(path, diagnosis)
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "replace").decode(encoding))


def _warn(message: str) -> None:
    click.echo(f"ddp-watch: {printable(message)}", err=True)
