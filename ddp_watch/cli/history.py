"""`ddp-watch history`: past runs."""

import json
import shlex
from datetime import datetime

import click

from ddp_watch.render_diagnosis import printable
from ddp_watch.settings import load_settings
from ddp_watch.store.history import recent_runs


@click.command()
@click.option("-n", "--limit", type=click.IntRange(1), default=20, show_default=True, help="How many runs to show.")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON per run.")
def history(limit: int, as_json: bool) -> None:
    """Show the latest runs, with what failed in them and what was changed.

    \b
      ddp-watch history -n 5
    """
    runs = recent_runs(load_settings().home, limit)
    if not runs and not as_json:
        click.echo("No runs yet.")
    for run in runs:
        if as_json:
            click.echo(json.dumps(run))
            continue
        started = datetime.fromisoformat(run["started"]).astimezone().strftime("%Y-%m-%d %H:%M")
        lines = [f"{started}  {run['outcome']:11} {run['verification']:10} {shlex.join(run['command'])}"]
        for attempt in run["attempts"]:
            if attempt["diagnosis"]:
                lines += [f"    {attempt['cause']}: {attempt['diagnosis']['summary']}", f"      log: {attempt['log']}"]
        lines += [f"    changed: {fix['change']}" for fix in run["attempts"][-1]["fixes"]]
        click.echo("\n".join(map(printable, lines)))
