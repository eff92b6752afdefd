"""`ddp-watch run`, which is also what plain `ddp-watch -- COMMAND` means."""

from typing import Any

import click

from ddp_watch.settings import load_settings
from ddp_watch.signatures.causes import CAUSES
from ddp_watch.watching import watch


def _files(_context: click.Context, _parameter: click.Parameter, incomplete: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    return [CompletionItem(incomplete, type="file")]


def _causes(_context: click.Context, _parameter: click.Parameter, incomplete: str) -> list[str]:
    return [cause for cause in CAUSES if cause.startswith(incomplete)]


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--report", metavar="FILE", shell_complete=_files, help="Write a JSON report here, however the run ends.")
@click.option("--max-attempts", metavar="N", help="Start the job at most this often.  [default: 4]")
@click.option("--no-fix", is_flag=True, default=None, help="Explain a failure and show the fix, but change nothing.")
@click.option("--resumable", is_flag=True, default=None, help="The command resumes by itself, so a relaunch is safe.")
@click.option("--resume-args", metavar="ARGS", help="Arguments to add when resuming; implies --resumable.")
@click.option("--max-lost", metavar="SECONDS", help="Do not relaunch a job that ran longer than this.  [default: 300]")
@click.option(
    "--allow",
    metavar="CAUSE",
    shell_complete=_causes,
    multiple=True,
    help="Apply this cause's fix though it changes the training.",
)
@click.option("--hang-timeout", metavar="SECONDS", help="Stop a job that makes no progress for this long.")
@click.option("--require-gpu", is_flag=True, default=None, help="Exit non-zero unless verified on the GPU.")
@click.option("--log", metavar="GLOB", multiple=True, help="Also follow these files, which the job writes.")
@click.option("-q", "--quiet", is_flag=True, default=None, help="Say nothing about a healthy run.")
@click.argument("command", nargs=-1, type=click.UNPROCESSED, shell_complete=_files, metavar="-- COMMAND...")
def run(command: tuple[str, ...], **flags: Any) -> int:
    """Run COMMAND; if it fails on its set-up, relaunch it with the fix and verify it.

    \b
      ddp-watch -- python train.py
      ddp-watch --no-fix -- torchrun --nproc-per-node 2 train.py
    """
    if not command:
        raise click.UsageError("no command given; try: ddp-watch -- python train.py")
    return watch(command, load_settings(**flags)).exit_code
