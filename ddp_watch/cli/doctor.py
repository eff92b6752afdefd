"""`ddp-watch doctor`: check this host before any job."""

import json
import shutil
import sys
from collections import Counter
from dataclasses import asdict

import click

from ddp_watch.remediate.doctor import examine
from ddp_watch.render_diagnosis import printable

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red", "unchecked": None}


@click.command()
@click.option("--python", metavar="PATH", help="The interpreter that runs the training.  [default: the one on PATH]")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def doctor(python: str | None, as_json: bool) -> int:
    """Check the host name, interfaces, ports, limits, torch and GPUs, and run a trial all-reduce.

    Exits 1 when it finds a problem.

    \b
      ddp-watch doctor --python ~/envs/train/bin/python
    """
    if python is not None and shutil.which(python) is None:
        raise click.UsageError(f"--python: {python} is not a program")
    checks = []
    for check in examine(python or shutil.which("python") or shutil.which("python3") or sys.executable):
        checks.append(check)
        if not as_json:
            status = click.style(f"{check.status:9}", fg=_COLOURS[check.status])
            click.echo(f"{status} {check.name:16} {printable(check.detail)}")
            if check.fix:
                click.echo(f"{'':26} fix: {printable(check.fix)}")
    counts = Counter(check.status for check in checks)
    if as_json:
        click.echo(json.dumps({"schema": 1, "checks": [asdict(check) for check in checks]}, indent=2))
    else:
        click.echo(
            f"\nProblems: {counts['problem']}. Warnings: {counts['warning']}. Not checked: {counts['unchecked']}."
        )
    return int(counts["problem"] > 0)
