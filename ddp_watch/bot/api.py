"""HTTP to a forge's REST API: pages, rate limits, retries, and errors in one line."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import click
import httpx

USER_AGENT = f"ddp-watch/{version('ddp-watch')}"
_TRIES = 4
_SECONDARY_LIMIT_SECONDS = 60


class ForgeError(click.ClickException):
    """The forge did not do what was asked. `status` is 0 where it gave no answer."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class RateLimitedError(ForgeError):
    """The wait would outlast our patience."""


class ReplyLostError(ForgeError):
    """A request that must not be repeated may or may not have taken effect."""


@dataclass(frozen=True)
class Clock:
    now: Callable[[], float] = time.time
    sleep: Callable[[float], object] = time.sleep


def same_origin(one: httpx.URL, other: httpx.URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


class Api:
    """`patience` is the longest single wait for a rate limit, in seconds; `tell` is told of each."""

    def __init__(self, url: str, token: str, patience: float, tell: Callable[[str], None], clock: Clock) -> None:
        self.url = httpx.URL(url.rstrip("/") + "/")
        self.authorization = {"Authorization": f"Bearer {token}"} if token else {}
        self.clock = clock
        self._patience, self._tell = patience, tell
        self._resume_at = 0.0
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        self._client = httpx.Client(headers={**headers, "User-Agent": USER_AGENT, **self.authorization}, timeout=20)

    def call(self, method: str, path: str, body: object = None, *, once: bool = False) -> Any:
        """With `once`, a request whose fate is unknown raises `ReplyLostError` instead of being sent again."""
        return _content(self._send(method, self.url.join(path), body, once))

    def pages(self, path: str) -> Iterator[Any]:
        url: httpx.URL | None = self.url.join(path).copy_merge_params({"per_page": 100})
        seen = set()
        while url is not None and url not in seen:
            seen.add(url)
            response = self._send("GET", url, None, once=False)
            if not isinstance(items := _content(response), list):
                raise ForgeError(f"{url.path} is no list; is GITHUB_API_URL the address of the API?")
            yield from items
            url = self._on_forge(response.links["next"]["url"]) if "next" in response.links else None

    def _on_forge(self, link: str) -> httpx.URL:
        if not same_origin(url := self.url.join(link), self.url):
            raise ForgeError(f"the API pointed to {url.host}, and the token goes only to {self.url}")
        return url

    def _send(self, method: str, url: httpx.URL, body: object, once: bool) -> httpx.Response:
        failure = ForgeError(f"{method} {url.path} is redirected again and again")
        for tried in range(_TRIES):
            self._await_turn()
            try:
                response = self._client.request(method, url, json=body)
                if response.is_server_error:
                    response.raise_for_status()
            except httpx.HTTPError as error:
                reason = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else error
                failure = ReplyLostError(f"no answer from {url.host} to {method} {url.path}: {reason}")
                if once:
                    raise failure from None
                self.clock.sleep(2**tried * (tried < _TRIES - 1))
                continue
            if self._note_limit(response, tried):
                failure = RateLimitedError(f"{url.host} goes on limiting our rate; try again later")
            elif response.has_redirect_location and (method == "GET" or response.status_code in (307, 308)):
                url = self._on_forge(response.headers["location"])  # A repository that was renamed.
            elif response.is_success:
                return response
            else:
                raise self._refusal(response)
        raise failure

    def _await_turn(self) -> None:
        if (wait := self._resume_at - self.clock.now()) > self._patience:
            raise RateLimitedError(f"the rate limit of {self.url.host} is used up for another {wait:.0f} s")
        if wait > 0:
            self._tell(f"waiting {wait:.0f} s for the rate limit")
            self.clock.sleep(wait)

    def _note_limit(self, response: httpx.Response, tried: int) -> bool:
        """Sets when the next request may go, and says whether this one was turned away for the rate."""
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
            self._resume_at = now + _SECONDARY_LIMIT_SECONDS * 2**tried
        return limited

    def _refusal(self, response: httpx.Response) -> ForgeError:
        try:
            said = " ".join(str(response.json()["message"]).split())[:200]
        except (ValueError, KeyError, TypeError):
            said = response.reason_phrase
        token = "GITHUB_TOKEN" if self.authorization else "a request without GITHUB_TOKEN"
        meaning = {
            401: f"{token} was refused; it is wrong, expired or missing",
            403: f"{token} lacks permission; grant `issues: write`",
            404: f"not found, or hidden from {token}",
        }.get(response.status_code, "the forge refused")
        asked = f"{response.request.method} {response.url.path}"
        return ForgeError(f"{meaning} ({asked}: {response.status_code} {said})", response.status_code)


def _content(response: httpx.Response) -> Any:
    try:
        return response.json() if response.content else None
    except ValueError:
        raise ForgeError(f"{response.url.path} is not JSON; is GITHUB_API_URL the address of the API?") from None
