"""`ddp-watch tail`: follow the logs of jobs that were started elsewhere."""

import json

import click

from ddp_watch.analyzer.diagnosing.catalog import load_catalog
from ddp_watch.batch.inputs import STANDARD_INPUT, Selection, is_url
from ddp_watch.batch.outputs import echo
from ddp_watch.cli.common import explaining_rule_errors, selection_options, warn
from ddp_watch.render_diagnosis import render_diagnosis
from ddp_watch.settings import load_settings
from ddp_watch.tail.loop import Tail


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON per failure.")
@click.option("--new-only", is_flag=True, help="On the first run, skip what the files already hold.")
@selection_options
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
def tail(
    paths: tuple[str, ...], as_json: bool, new_only: bool, include: tuple[str, ...], exclude: tuple[str, ...]
) -> None:
    """Follow files and folders, and report each failure once, until interrupted.

    Given the same paths again, it resumes where it stopped.

    \b
      ddp-watch tail --include 'slurm-*.out' ~/runs
    """
    if any(path == STANDARD_INPUT or is_url(path) for path in paths):
        raise click.UsageError("tail follows files and folders; for a pipe or a URL, use triage")
    settings = load_settings()
    with explaining_rule_errors():
        load_catalog(settings.rules)
    follower = Tail(paths, Selection(include, exclude), settings.rules, settings.home, warn)
    for path, diagnosis in follower.follow(new_only=new_only):
        echo(json.dumps({"path": path, **diagnosis.to_dict()}) if as_json else render_diagnosis(path, diagnosis) + "\n")
        follower.save(drop_missing=False)
