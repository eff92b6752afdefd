"""`ddp-watch hook`: let the start-up hook into an interpreter that shuts it out."""

from collections.abc import Callable
from typing import TypeVar

import click

from ddp_watch.remediate.tracking import hook_install

_Result = TypeVar("_Result")
_python_option = click.option("--python", required=True, metavar="PATH", help="The interpreter that runs the training.")


def _attempt(action: Callable[[str], _Result], python: str) -> _Result:
    try:
        return action(python)
    except hook_install.HookInstallError as error:
        raise click.ClickException(str(error)) from None


@click.group(no_args_is_help=False)
def hook() -> None:
    """Manage the hook for a Python that ignores PYTHONPATH (-I, -E, or embedded).

    \b
      ddp-watch hook install --python runtime/python.exe
    """


@hook.command()
@_python_option
def install(python: str) -> None:
    """Add one .pth file to its site-packages. It does nothing outside ddp-watch."""
    click.echo(f"Installed {_attempt(hook_install.install, python)}")


@hook.command()
@_python_option
def uninstall(python: str) -> None:
    """Remove that file."""
    path = _attempt(hook_install.uninstall, python)
    click.echo(f"Removed {path}" if path else "The hook was not installed there.")
