"""`ddp-watch bot`: answer issues on GitHub or Gitea."""

import os
import re
import socket
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ddp_watch.cli.common import explaining_rule_errors, warn
from ddp_watch.extras import how_to_install
from ddp_watch.render_diagnosis import printable
from ddp_watch.settings import load_settings

if TYPE_CHECKING:
    from ddp_watch.bot.answering import Bot
    from ddp_watch.bot.issue_tracker import IssueTracker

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
    def option(name: str, metavar: str, text: str, default: str | None = None) -> click.Option:
        variable = f"DDP_WATCH_BOT_{name.upper().replace('-', '_')}"
        return click.Option(
            [f"--{name}"], metavar=metavar, help=text, default=default, envvar=variable, show_default=True
        )

    command.params += [
        option("labels", "A,B", "Labels for an answered issue; {cause} stands for its cause."),
        option("skip-label", "NAME", "Leave issues with this label alone.", "no-ddp-watch"),
        option("login", "NAME", "The account that an app's token comments as, such as my-app[bot]."),
    ]
    return command


@_with_policy_options
@bot.command()
def event(**options: Any) -> None:
    """Handle the one event in GITHUB_EVENT_PATH, as a step of a workflow."""
    from ddp_watch.bot.events import EventError, IssueTask, task_of

    path, name = _required("GITHUB_EVENT_PATH"), _required("GITHUB_EVENT_NAME")
    try:
        task = task_of(name, Path(path).read_bytes(), os.environ.get("GITHUB_REPOSITORY", ""))
    except (OSError, EventError) as error:
        raise click.UsageError(
            printable(f"{path}: {error.strerror if isinstance(error, OSError) else error}")
        ) from None
    if isinstance(task, IssueTask):
        outcome = _assemble(_SHORT_WAIT, writes=True, **options)[0].run(task)
        click.echo(f"{task.repository}#{task.number}: {outcome.summary}")
    else:
        click.echo(f"silent: {printable(task)}")


@_with_policy_options
@bot.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 takes a free one.")
def serve(host: str, port: int, **options: Any) -> None:
    """Take webhooks, signed with the secret in DDP_WATCH_WEBHOOK_SECRET."""
    secret = _required(_SECRET_VARIABLE)
    try:
        from ddp_watch.bot.server import Receiver
    except ModuleNotFoundError as error:
        raise click.ClickException(f"serving needs {error.name}: {how_to_install('serve')}") from None
    from ddp_watch.bot.inbox import Inbox

    answerer, _ = _assemble(_LONG_WAIT, writes=True, **options)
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
@click.argument("repository", metavar="OWNER/REPO")
def backfill(repository: str, post: bool, **options: Any) -> int:
    """Go through the open issues, and print what the bot would say."""
    from ddp_watch.bot.api import IssueTrackerError
    from ddp_watch.bot.models import is_repository

    if not is_repository(repository):
        raise click.UsageError(f"{printable(repository)} is not of the form OWNER/REPO")
    answerer, tracker = _assemble(_LONG_WAIT, writes=post, **options)
    # Pages shift as issues are opened, so one can be listed twice.
    issues = {issue.number: issue for issue in tracker.open_issues(repository) if issue.pull_request is None}
    answered = failed = 0
    for number, issue in issues.items():
        try:
            outcome = answerer.answer(repository, number, None if post else issue)
        except IssueTrackerError as error:
            if error.status not in _SINGLE_ISSUE_ERRORS:
                raise
            warn(f"{repository}#{number}: {error.message}")
            failed += 1
            continue
        click.echo(f"{repository}#{number}: {outcome.summary}")
        if outcome.text:
            answered += 1
            if not post:
                click.echo(f"\n{outcome.text}\n")
    warn(f"{'answered' if post else 'with --post, it would answer'} {answered} of {len(issues)} open issues")
    return 1 if failed else 0


def _required(variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise click.UsageError(f"{variable} is not set")
    return value


def _assemble(
    max_wait: float, *, writes: bool, labels: str | None, skip_label: str, login: str | None
) -> "tuple[Bot, IssueTracker]":
    from ddp_watch.analyzer.diagnosing.catalog import load_catalog
    from ddp_watch.bot.answering import Bot, Policy
    from ddp_watch.bot.api import Api, Clock
    from ddp_watch.bot.issue_tracker import IssueTracker

    token = _required("GITHUB_TOKEN") if writes else os.environ.get("GITHUB_TOKEN", "").strip()
    url = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
    if not re.fullmatch(r"[!-~]*", token):
        raise click.UsageError("GITHUB_TOKEN holds characters that no token has")
    if not re.fullmatch(r"https?://(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?(?:/[\w./-]*)?", url):
        raise click.UsageError("GITHUB_API_URL must be like https://api.github.com or https://HOST/api/v1")
    if not re.fullmatch(r"[^`\n]+", skip_label):
        raise click.UsageError("--skip-label must be the name of a label")
    rules = load_settings().rules
    with explaining_rule_errors():
        load_catalog(rules)
    tracker = IssueTracker(Api(url, token, max_wait, warn, Clock()), login or None)
    names = [name.strip() for name in (labels or "").split(",") if name.strip()]
    return Bot(tracker, Policy(names, skip_label, rules, writes)), tracker
