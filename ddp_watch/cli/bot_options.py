"""Checks the options that the bot's commands share, and makes the bot of them."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import click

from ddp_watch.analyzer.diagnosing.catalog import load_catalog
from ddp_watch.bot.answering import Bot, Policy
from ddp_watch.bot.api import Api, Clock, Credentials
from ddp_watch.bot.comment import Project
from ddp_watch.bot.issue_tracker import IssueTracker
from ddp_watch.cli.common import explaining_rule_errors, required_variable, warn
from ddp_watch.extras import how_to_install
from ddp_watch.render_diagnosis import printable
from ddp_watch.settings import load_settings
from ddp_watch.signatures.causes import CAUSES

_API_URL = re.compile(r"https?://(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?(?:/[\w./-]*)?")
_PAGE_URL = re.compile(r"https?://[^\s<>`@/]+(?:/[^\s<>`]*)?")


def assemble(
    options: Mapping[str, Any], max_wait: float, *, writes: bool = True, is_backfill: bool = False
) -> tuple[Bot, IssueTracker]:
    """`max_wait` is how many seconds it may wait for a rate limit."""
    url = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
    if not _API_URL.fullmatch(url):
        raise click.UsageError("GITHUB_API_URL must be like https://api.github.com or https://HOST/api/v1")
    if not re.fullmatch(r"[^`\n]+", options["skip_label"]):
        raise click.UsageError("--skip-label must be the name of a label")
    make_api = partial(Api, url, max_wait=max_wait, warn=warn, clock=Clock())
    has_app = options["app_id"] or options["app_key"]
    credentials = _app(options["app_id"], options["app_key"], make_api) if has_app else _token(is_required=writes)
    rules = load_settings().rules
    with explaining_rule_errors():
        known = {*CAUSES, *load_catalog(rules).rules}
    source = options["source"] and _page("--source", options["source"])
    policy = Policy(
        Project(options["skip_label"], _faq(options["faq"], known), source),
        labels=_listed([options["labels"] or ""]),
        muted=[_known("--mute", name, known) for name in _listed(options["mute"])],
        single_gpu=options["single_gpu"],
        asks_for_log=options["ask_for_log"],
        rules=rules,
        writes=writes,
        is_backfill=is_backfill,
    )
    tracker = IssueTracker(make_api(credentials), options["login"] or None)
    return Bot(tracker, policy), tracker


def _token(*, is_required: bool) -> Credentials:
    token = required_variable("GITHUB_TOKEN") if is_required else os.environ.get("GITHUB_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise click.UsageError("GITHUB_TOKEN holds characters that no token has")
    return Credentials(token)


def _app(app_id: str | None, key: Path | None, make_api: Callable[[Credentials], Api]) -> Credentials:
    if not app_id or not key:
        raise click.UsageError("give both --app-id and --app-key")
    if "PRIVATE KEY" in str(key):
        raise click.UsageError("--app-key takes the path of the key's file, and not the key itself")
    try:
        import cryptography  # noqa: F401  Without it, PyJWT would only say that it does not know RS256.

        from ddp_watch.bot.app import AppCredentials, BadKeyError
    except ModuleNotFoundError as error:
        raise click.ClickException(f"an app needs {error.name}: {how_to_install('serve')}") from None
    try:
        return AppCredentials(app_id, key.read_bytes(), make_api, Clock().now)
    except (OSError, BadKeyError) as error:
        raise click.UsageError(f"--app-key {key}: {getattr(error, 'strerror', error)}") from None


def _listed(values: Sequence[str]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def _faq(values: Sequence[str], known: Collection[str]) -> dict[str, str]:
    pages = {}
    for entry in (entry for value in values for entry in re.split(r",\s*(?=[\w.-]+=http|$)", value) if entry):
        name, sign, url = entry.partition("=")
        if not sign:
            raise click.UsageError(f"--faq: {printable(entry)} is not of the form CAUSE=URL")
        pages[_known("--faq", name, known)] = _page("--faq", url)
    return pages


def _known(flag: str, name: str, known: Collection[str]) -> str:
    if name not in known:
        similar = "".join(f"; did you mean {one}?" for one in get_close_matches(name, known, n=1))
        raise click.UsageError(f"{flag}: {printable(name)} is neither a cause nor a rule{similar}")
    return name


def _page(flag: str, url: str) -> str:
    if not _PAGE_URL.fullmatch(url) or not url.isprintable():
        raise click.UsageError(f"{flag} needs an address that begins with https://, and has no user name or space")
    return url
