"""`ddp-watch run`, which is also what plain `ddp-watch -- COMMAND` means."""

import sys
from typing import Any

import click

from ddp_watch.settings import FLAGS, load_settings
from ddp_watch.watching import watch


@click.command(
    context_settings={"allow_interspersed_args": False}, params=[setting.command_line_option() for setting in FLAGS]
)
@click.argument(
    "command", nargs=-1, type=click.UNPROCESSED, shell_complete=click.Path().shell_complete, metavar="-- COMMAND..."
)
def run(command: tuple[str, ...], **flags: Any) -> int:
    """Run COMMAND; if it fails on its set-up, relaunch it with the fix and verify it.

    \b
      ddp-watch -- python train.py
      ddp-watch --no-fix -- torchrun --nproc-per-node 2 train.py
    """
    if not command:
        raise click.UsageError("no command given; try: ddp-watch -- python train.py")
    # sqlite-utils loads these wherever they are installed, which is beside every torch. The watcher needs neither.
    for unwanted in ("numpy", "pandas"):
        sys.modules.setdefault(unwanted, None)  # type: ignore[arg-type]
    return watch(command, load_settings(**flags)).exit_code
