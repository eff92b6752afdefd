"""The command line. Each subcommand is imported only when it is asked for, so that a job starts at once."""

import io
import sys
from importlib import import_module

import click

_SUBCOMMANDS = ("run", "triage", "tail", "bot", "doctor", "demo", "history", "fixes", "signatures", "hook")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUBCOMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ddp-watch")
def _cli() -> None:
    """Watch a PyTorch distributed job, fix what stops it, and verify the run.

    \b
      ddp-watch -- python train.py
      ddp-watch --report run.json -- torchrun --nproc-per-node 2 train.py
      ddp-watch triage logs/

    `ddp-watch [OPTIONS] -- COMMAND` is short for `ddp-watch run`; see `ddp-watch run --help` for the options.
    """


def _with_subcommand(arguments: list[str]) -> list[str]:
    first = arguments[0] if arguments else "--"
    if first in (*_SUBCOMMANDS, "-h", "--help", "--version"):
        return arguments
    return ["run", *arguments]


def main() -> None:
    if sys.platform == "win32" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A pipe has a code page, which lacks most characters.
    try:
        # Expanding wildcards and variables, as click does on Windows, would change the job's arguments.
        code = _cli.main(_with_subcommand(sys.argv[1:]), "ddp-watch", standalone_mode=False, windows_expand_args=False)
    except click.ClickException as error:
        click.echo(f"ddp-watch: {error.format_message()}", err=True)
        code = error.exit_code
    except click.Abort:
        code = 130
    # A Windows status such as 0xC0000005 gets through sys.exit only as a signed number.
    sys.exit(code - (1 << 32) if code and code >= 1 << 31 else code or 0)
