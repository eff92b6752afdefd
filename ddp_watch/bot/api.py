"""A client for the REST API of GitHub or Gitea. It handles pages, rate limits and retries."""

import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import click
import httpx
import tenacity

USER_AGENT = f"ddp-watch/{version('ddp-watch')}"
_MAX_TRIES = 4
_MAX_REDIRECTS = 3
_SECONDARY_LIMIT_SECONDS = 60


class IssueTrackerError(click.ClickException):
    """The issue tracker did not do what was asked. `status` is 0 where it gave no answer."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class RateLimitedError(IssueTrackerError):
    """A rate limit lasts longer than we may wait."""


class _OverLimitError(RateLimitedError):
    """One request was refused because of a rate limit, so it had no effect and may be sent again."""


class ReplyLostError(IssueTrackerError):
    """A request got no reply, or a server error, so it may or may not have taken effect."""


@dataclass(frozen=True)
class Clock:
    """The time and the way to wait, which tests replace."""

    now: Callable[[], float] = time.time
    sleep: Callable[[float], None] = time.sleep


class Credentials:
    """A token that never changes, or none. An app's credentials have one for each repository, and renew it."""

    name = "GITHUB_TOKEN"

    def __init__(self, token: str) -> None:
        self._token = token

    def use_for(self, repository: str) -> None:
        """Says which repository the next requests are about."""

    def token(self) -> str:
        return self._token

    def discard_token(self) -> bool:
        """Forgets a token that was refused, and returns whether another can be had."""
        return False

    def login(self) -> str | None:
        """Returns the account's name, if the credentials themselves tell it."""
        return None


ssl_context = functools.cache(httpx.create_ssl_context)  # Loading the certificates is slow.


def same_origin(one: httpx.URL, other: httpx.URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


class Api:
    """Sends requests to one API. It waits up to `max_wait` seconds for a rate limit, and tells `warn` when it does."""

    def __init__(
        self, url: str, credentials: Credentials, max_wait: float, warn: Callable[[str], None], clock: Clock
    ) -> None:
        self.url = httpx.URL(url.rstrip("/") + "/")
        self.credentials, self.warn, self.clock = credentials, warn, clock
        self._max_wait = max_wait
        self._resume_at = 0.0
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        self._client = httpx.Client(headers={**headers, "User-Agent": USER_AGENT}, timeout=20, verify=ssl_context())

    def authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {token}"} if (token := self.credentials.token()) else {}

    def call(self, method: str, path: str, body: object = None, *, once: bool = False) -> Any:
        """Returns the reply's JSON. With `once`, a lost reply raises `ReplyLostError` instead of being retried."""
        return _content(self._send(method, self.url.join(path), body, once))

    def pages(self, path: str) -> Iterator[Any]:
        """Yields the items of a list, from all of its pages."""
        url: httpx.URL | None = self.url.join(path).copy_merge_params({"per_page": 100})
        seen = set()
        while url is not None and url not in seen:
            seen.add(url)
            response = self._send("GET", url, None, once=False)
            if not isinstance(items := _content(response), list):
                raise IssueTrackerError(f"{url.path} is not a list; is GITHUB_API_URL the address of the API?")
            yield from items
            url = self._on_tracker(response.links["next"]["url"]) if "next" in response.links else None

    def _on_tracker(self, link: str) -> httpx.URL:
        """Returns the link as a URL. Raises if it leads to another server, which must not get the token."""
        if not same_origin(url := self.url.join(link), self.url):
            raise IssueTrackerError(f"the API pointed to {url.host}, and the token goes only to {self.url}")
        return url

    def _send(self, method: str, url: httpx.URL, body: object, once: bool) -> httpx.Response:
        """Returns a successful response. Tries again after a rate limit and, unless `once`, after a lost reply."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_OverLimitError if once else (_OverLimitError, ReplyLostError)),
            stop=tenacity.stop_after_attempt(_MAX_TRIES),
            wait=_pause_before_retry,
            sleep=self.clock.sleep,
            reraise=True,
        )
        return retrying(lambda: self._try(method, url, body, retrying.statistics["attempt_number"]))

    def _try(self, method: str, url: httpx.URL, body: object, number: int) -> httpx.Response:
        """Sends the request, following the redirects of a renamed repository. `number` counts the tries from 1."""
        for _ in range(_MAX_REDIRECTS + 1):
            self._wait_for_rate_limit()
            response = self._request(method, url, body)
            if response.status_code == 401 and self.credentials.discard_token():
                response = self._request(method, url, body)
            if self._note_limit(response, number):
                raise _OverLimitError(f"{url.host} goes on limiting our rate; try again later")
            if response.is_success:
                return response
            if not response.has_redirect_location or (method != "GET" and response.status_code not in (307, 308)):
                raise self._refusal(response)
            url = self._on_tracker(response.headers["location"])
        raise IssueTrackerError(f"{method} {url.path} is redirected more than {_MAX_REDIRECTS} times")

    def _request(self, method: str, url: httpx.URL, body: object) -> httpx.Response:
        lost = f"no answer from {url.host} to {method} {url.path}"
        try:
            response = self._client.request(method, url, json=body, headers=self.authorization())
        except httpx.HTTPError as error:
            raise ReplyLostError(f"{lost}: {error}") from None
        if response.is_server_error:
            raise ReplyLostError(f"{lost}: {response.status_code}")
        return response

    def _wait_for_rate_limit(self) -> None:
        if (wait := self._resume_at - self.clock.now()) > self._max_wait:
            raise RateLimitedError(f"the rate limit of {self.url.host} is used up for another {wait:.0f} s")
        if wait > 0:
            self.warn(f"waiting {wait:.0f} s for the rate limit")
            self.clock.sleep(wait)

    def _note_limit(self, response: httpx.Response, number: int) -> bool:
        """Sets when the next request may go, and returns whether a rate limit refused this one."""
        headers, now = response.headers, self.clock.now()
        after, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
        used_up = headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal()
        says_so = any(words in response.text.lower() for words in ("rate limit", "abuse detection"))
        limited = response.status_code == 429 or (response.status_code == 403 and bool(after or used_up or says_so))
        if limited and after.isdecimal():
            self._resume_at = now + int(after)
        elif used_up:
            self._resume_at = max(now, int(reset)) + 1
        elif limited:
            self._resume_at = now + _SECONDARY_LIMIT_SECONDS * 2 ** (number - 1)
        return limited

    def _refusal(self, response: httpx.Response) -> IssueTrackerError:
        try:
            said = " ".join(str(response.json()["message"]).split())[:200]
        except (ValueError, KeyError, TypeError):
            said = response.reason_phrase
        token = (
            self.credentials.name if "authorization" in response.request.headers else "a request without GITHUB_TOKEN"
        )
        meaning = {
            401: f"{token} was refused; it is wrong, expired or missing",
            403: f"{token} lacks permission; grant `issues: write`",
            404: f"not found, or hidden from {token}",
        }.get(response.status_code, "the issue tracker refused")
        asked = f"{response.request.method} {response.url.path}"
        return IssueTrackerError(f"{meaning} ({asked}: {response.status_code} {said})", response.status_code)


def _pause_before_retry(state: tenacity.RetryCallState) -> float:
    """Returns 1, 2 and then 4 seconds after a lost reply. A rate limit is waited for before each request instead."""
    if state.outcome and isinstance(state.outcome.exception(), _OverLimitError):
        return 0
    return tenacity.wait_exponential()(state)


def _content(response: httpx.Response) -> Any:
    try:
        return response.json() if response.content else None
    except ValueError:
        raise IssueTrackerError(f"{response.url.path} is not JSON; is GITHUB_API_URL the address of the API?") from None
