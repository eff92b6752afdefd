"""`ddp-watch demo`: a real job meets a really occupied port."""

import socket
import subprocess
import sys
from importlib.util import find_spec

import click

from ddp_watch.extras import how_to_install
from ddp_watch.settings import load_settings
from ddp_watch.watching import watch


@click.command()
@click.option("--report", metavar="FILE", help="Write the run's JSON report here.")
def demo(report: str | None) -> int:
    """Show a recovery: a two-rank DDP job finds its port taken, moves, and is verified."""
    if find_spec("torch") is None:
        raise click.ClickException(f"the demo needs torch beside ddp-watch: {how_to_install('torch')}")
    with _occupy_a_port() as holder:
        port = holder.getsockname()[1]
        command = [sys.executable, "-m", "ddp_watch.demo_job", "--port", str(port)]
        click.echo(f"ddp-watch: the demo now holds port {port}, and runs: {subprocess.list2cmdline(command)}", err=True)
        result = watch(command, load_settings(report=report, no_fix=False, max_attempts=4))
    shown = result.outcome == "recovered" and result.verification.status == "verified"
    return 0 if shown else result.exit_code or 1


def _occupy_a_port() -> socket.socket:
    """On every address, as another job's store would. It accepts no connection."""
    if socket.has_dualstack_ipv6():
        return socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server(("", 0))
