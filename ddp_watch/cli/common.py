"""What several subcommands share."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import TypeVar

import click

from ddp_watch.render_diagnosis import printable
from ddp_watch.signatures.errors import RuleError

_Command = TypeVar("_Command", bound=Callable[..., object])


def warn(message: str) -> None:
    """Prints one line on stderr, without any control characters that the message holds."""
    click.echo(f"ddp-watch: {printable(message)}", err=True)


@contextlib.contextmanager
def explaining_rule_errors() -> Iterator[None]:
    """Turns an error in a rule file into a one-line usage error."""
    try:
        yield
    except RuleError as error:
        raise click.UsageError(printable(str(error))) from None


def selection_options(command: _Command) -> _Command:
    """Adds `--include` and `--exclude` to a command that reads folders."""
    include = click.option("--include", metavar="GLOB", multiple=True, help="In folders, read only such files.")
    exclude = click.option("--exclude", metavar="GLOB", multiple=True, help="Leave out such files and folders.")
    return include(exclude(command))


def required_variable(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise click.UsageError(f"{name} is not set")
    return value
