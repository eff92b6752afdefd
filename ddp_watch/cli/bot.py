"""`ddp-watch bot`: answer issues on GitHub or Gitea."""

import os
import socket
import time
from pathlib import Path
from typing import Any, TypeVar

import click

from ddp_watch.batch.outputs import echo
from ddp_watch.cli.common import required_variable, warn
from ddp_watch.extras import how_to_install
from ddp_watch.render_diagnosis import printable
from ddp_watch.settings import load_settings

_Command = TypeVar("_Command", bound=click.Command)
_SECRET_VARIABLE = "DDP_WATCH_WEBHOOK_SECRET"
# How many seconds to wait for a rate limit. A workflow pays for its minutes; the others can wait for an hourly limit.
_SHORT_WAIT, _LONG_WAIT = 300, 3700
# These HTTP statuses concern one issue, so a backfill goes on with the next.
_SINGLE_ISSUE_ERRORS = (404, 410, 422, 503)


@click.group()
def bot() -> None:
    """Answer issues that report a distributed-training failure, with its cause and its fix.

    The token is read from GITHUB_TOKEN, and the API's address from GITHUB_API_URL (by default GitHub's).

    \b
      ddp-watch bot backfill OWNER/REPO    # prints what it would say, and posts nothing
    """


def _with_policy_options(command: _Command) -> _Command:
    def option(name: str, text: str, **more: Any) -> click.Option:
        variable = f"DDP_WATCH_BOT_{name.upper().replace('-', '_')}"
        return click.Option([f"--{name}"], help=text, envvar=variable, show_default=True, **more)

    command.params += [
        option("labels", "Labels for an answered issue; {cause} stands for its cause.", metavar="A,B"),
        option("skip-label", "Leave issues with this label alone.", metavar="NAME", default="no-ddp-watch"),
        option("single-gpu", "Also answer faults of runs on one GPU, such as its memory or driver.", is_flag=True),
        option("mute", "Say nothing about these causes or rules.", metavar="A,B", multiple=True),
        option("faq", "Link this page for a cause or a rule.", metavar="CAUSE=URL", multiple=True),
        option(
            "ask-for-log", "Ask once for the log, if there is only a screenshot or a ChildFailedError.", is_flag=True
        ),
        option("source", "Where reporters can get ddp-watch, when an answer recommends it.", metavar="URL"),
        option("login", "The account that the token comments as, such as my-app[bot].", metavar="NAME"),
        option("app-id", "Sign in as this GitHub App, in place of GITHUB_TOKEN.", metavar="ID"),
        option("app-key", "The app's private key.", metavar="FILE", type=click.Path(dir_okay=False, path_type=Path)),
    ]
    return command


@_with_policy_options
@bot.command()
def event(**options: Any) -> None:
    """Handle the one event in GITHUB_EVENT_PATH, as a step of a workflow."""
    from ddp_watch.bot.events import EventError, IssueTask, task_of
    from ddp_watch.cli.bot_options import assemble

    path, name = required_variable("GITHUB_EVENT_PATH"), required_variable("GITHUB_EVENT_NAME")
    try:
        task = task_of(name, Path(path).read_bytes(), os.environ.get("GITHUB_REPOSITORY", ""))
    except (OSError, EventError) as error:
        raise click.UsageError(
            printable(f"{path}: {error.strerror if isinstance(error, OSError) else error}")
        ) from None
    if isinstance(task, IssueTask):
        outcome = assemble(options, _SHORT_WAIT)[0].run(task)
        click.echo(f"{task.repository}#{task.number}: {outcome.summary}")
    else:
        click.echo(f"silent: {printable(task)}")


@_with_policy_options
@bot.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 takes a free one.")
def serve(host: str, port: int, **options: Any) -> None:
    """Take webhooks, signed with the secret in DDP_WATCH_WEBHOOK_SECRET."""
    secret = required_variable(_SECRET_VARIABLE)
    try:
        from ddp_watch.bot.server import Receiver
    except ModuleNotFoundError as error:
        raise click.ClickException(f"serving needs {error.name}: {how_to_install('serve')}") from None
    from ddp_watch.bot.inbox import Inbox
    from ddp_watch.cli.bot_options import assemble

    answerer, _ = assemble(options, _LONG_WAIT)
    home = load_settings().home
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise click.ClickException(f"cannot use {error.filename or f'{host} port {port}'}: {error.strerror}") from None
    inbox = Inbox(home / "bot.db", time.time)
    warn(f"listening on http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
    Receiver(os.fsencode(secret), inbox, answerer, warn).serve(listener)


@_with_policy_options
@bot.command()
@click.option("--post", is_flag=True, help="Write the comments, instead of printing them.")
@click.option("--closed", is_flag=True, help="Count closed issues too, in the table of the commonest failures.")
@click.argument("repository", metavar="OWNER/REPO")
def backfill(repository: str, post: bool, closed: bool, **options: Any) -> int:
    """Go through the open issues, print what the bot would say, and list the commonest failures."""
    from ddp_watch.bot.api import IssueTrackerError
    from ddp_watch.bot.common_failures import table_of
    from ddp_watch.bot.models import is_repository
    from ddp_watch.cli.bot_options import assemble

    if not is_repository(repository):
        raise click.UsageError(f"{printable(repository)} is not of the form OWNER/REPO")
    answerer, tracker = assemble(options, _LONG_WAIT, writes=post, is_backfill=True)
    tracker.api.credentials.use_for(repository)
    # Pages shift as issues are opened, so one can be listed twice.
    issues = {issue.number: issue for issue in tracker.issues(repository, "open")}
    failures = {}
    answered = failed = 0
    for number, issue in sorted(issues.items()):
        try:
            outcome = answerer.answer(repository, number, None if post else issue)
        except IssueTrackerError as error:
            if error.status not in _SINGLE_ISSUE_ERRORS:
                raise
            warn(f"{repository}#{number}: {error.message}")
            failed += 1
            continue
        click.echo(f"{repository}#{number}: {outcome.summary}")
        failures[number] = outcome.failure
        if outcome.text:
            answered += 1
            if not post:
                echo(f"\n{outcome.text}\n")
    for issue in tracker.issues(repository, "closed") if closed else ():
        failures[issue.number] = answerer.failure_in(repository, issue)
    if found := {number: failure for number, failure in failures.items() if failure}:
        echo("\n" + "\n".join(table_of(found)))
    warn(f"{'answered' if post else 'with --post, it would answer'} {answered} of {len(issues)} open issues")
    return 1 if failed else 0
