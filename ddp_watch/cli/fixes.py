"""`ddp-watch fixes`: the fixes that are applied up front."""

import json
import shlex

import click

from ddp_watch.render_diagnosis import printable
from ddp_watch.settings import load_settings
from ddp_watch.store.history import forget_fixes, remembered_fixes


@click.group(no_args_is_help=False)
def fixes() -> None:
    """List or forget the fixes that are remembered from earlier runs.

    \b
      ddp-watch fixes list
      ddp-watch fixes forget --all
    """


@fixes.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON per fix.")
def list_fixes(as_json: bool) -> None:
    """List the remembered fixes.

    Each applies to one command in one folder on one host, for as long as its fault lasts.
    """
    rows = remembered_fixes(load_settings().home)
    if not rows and not as_json:
        click.echo("No fixes are remembered.")
    for row in rows:
        lines = [
            f"{row['id']:<3} {row['cause']}: {row['change']}",
            f"    for {shlex.join(row['command'])}, in {row['folder']} on {row['host']}",
        ]
        click.echo(json.dumps(row) if as_json else "\n".join(map(printable, lines)))


@fixes.command()
@click.argument("ids", nargs=-1, type=int, metavar="[ID]...")
@click.option("--all", "everything", is_flag=True, help="Forget every fix.")
def forget(ids: tuple[int, ...], everything: bool) -> None:
    """Forget the fixes with these numbers."""
    if bool(ids) == everything:
        raise click.UsageError("give either the numbers that `ddp-watch fixes list` shows, or --all")
    home = load_settings().home
    known = {row["id"] for row in remembered_fixes(home)}
    if unknown := sorted(set(ids) - known):
        raise click.UsageError(f"no remembered fix has the number {unknown[0]}")
    chosen = sorted(set(ids) or known)
    forget_fixes(home, chosen)
    click.echo("Forgot 1 fix." if len(chosen) == 1 else f"Forgot {len(chosen)} fixes.")
