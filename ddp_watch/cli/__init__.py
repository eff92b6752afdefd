"""The command line. Each subcommand is imported only when it is asked for, so that a job starts at once."""

import gc
import io
import os
import shutil
import sys
from importlib import import_module
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_SUBCOMMANDS = ("run", "status", "triage", "tail", "bot", "doctor", "demo", "history", "fixes", "signatures", "hook")
# Python's default of 700 makes it look for garbage all through the imports, and several times for each log.
_OBJECTS_PER_COLLECTION = 100_000


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUBCOMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """click would cut each summary off at the end of its line."""
        commands = filter(None, (self.get_command(ctx, name) for name in _SUBCOMMANDS))
        with formatter.section("Commands"):
            formatter.write_dl([(str(command.name), command.get_short_help_str(200)) for command in commands])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_a_run = args and args[0] not in (*_SUBCOMMANDS, "-h", "--help", "--version")
        if is_a_run and not ctx.resilient_parsing:
            _refuse_an_unknown_word(args[0] if "--" in args else self._first_word(ctx, args), args)
        return super().parse_args(ctx, ["run", *args] if is_a_run else args)

    def _first_word(self, ctx: click.Context, args: list[str]) -> str:
        """Returns the program that `run` would find after its flags."""
        run = self.get_command(ctx, "run")
        assert run is not None
        command = run.make_context("run", list(args), ctx, resilient_parsing=True).params["command"]
        return str(command[0]) if command else args[0]

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        run = self.get_command(ctx, "run")
        options = run.shell_complete(click.Context(run), incomplete) if run and incomplete.startswith("-") else []
        return [*super().shell_complete(ctx, incomplete), *(item for item in options if item.value != "--help")]


def _refuse_an_unknown_word(word: str, args: list[str]) -> None:
    """Without `--`, a word that is no program is more likely a mistyped subcommand than a job that should fail."""
    if word.startswith("-") or shutil.which(word) or os.path.isfile(word):
        return
    if word in _SUBCOMMANDS:
        raise click.UsageError(f"{word} must come before any flag; see ddp-watch {word} --help")
    from difflib import get_close_matches

    if similar := get_close_matches(word, _SUBCOMMANDS, n=1, cutoff=0.7):
        raise click.UsageError(f"{word}: no such command; did you mean ddp-watch {similar[0]}?")
    if "--" not in args:
        raise click.UsageError(f"{word} is neither a command of ddp-watch nor a program; see ddp-watch --help")


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ddp-watch")
def _cli() -> None:
    """Watch a PyTorch distributed job, fix what stops it, and verify the run.

    \b
      ddp-watch -- python train.py
      ddp-watch --report run.json -- torchrun --nproc-per-node 2 train.py
      ddp-watch triage logs/

    \b
    `ddp-watch [OPTIONS] -- COMMAND` is short for `ddp-watch run`.
    See `ddp-watch run --help` for the options.

    \b
    For completion, add this to ~/.bashrc (zsh_source and fish_source serve those shells):
      eval "$(_DDP_WATCH_COMPLETE=bash_source ddp-watch)"
    """


def _drop_unwritable_output() -> None:
    """Discards what is left in stderr's buffer if it cannot be written.

    Otherwise Python would try again as it exits, and would replace the job's exit code with 120.
    """
    try:
        if sys.stderr is not None:
            sys.stderr.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def main() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    if sys.platform == "win32" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A pipe has a code page, which lacks most characters.
    try:
        # Expanding wildcards and variables, as click does on Windows, would change the job's arguments.
        code = _cli.main(sys.argv[1:] or ["run"], "ddp-watch", standalone_mode=False, windows_expand_args=False)
    except click.ClickException as error:
        click.echo(f"ddp-watch: {error.format_message()}", err=True)
        code = error.exit_code
    except click.Abort:
        code = 130
    _drop_unwritable_output()
    gc.freeze()  # Python would otherwise search every module for garbage as it exits.
    # A Windows status such as 0xC0000005 gets through sys.exit only as a signed number.
    sys.exit(code - (1 << 32) if code and code >= 1 << 31 else code or 0)
