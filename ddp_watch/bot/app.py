"""Signs in as a GitHub App, whose token for a repository lasts an hour."""

from collections.abc import Callable
from datetime import datetime

import jwt

from ddp_watch.bot.api import Api, Credentials, IssueTrackerError

_RENEW_SECONDS_EARLY = 300
# GitHub refuses a signature from the future, and one that lasts more than ten minutes.
_CLOCK_SKEW_SECONDS, _SIGNATURE_SECONDS = 60, 480


class BadKeyError(ValueError):
    """The key cannot sign."""


class _Signature(Credentials):
    """The app itself, which may only ask about its installations."""

    name = "the app's key"

    def __init__(self, app_id: str, key: bytes, now: Callable[[], float]) -> None:
        self._app_id, self._key, self._now = app_id, key, now

    def token(self) -> str:
        now = int(self._now())
        claims = {"iss": self._app_id, "iat": now - _CLOCK_SKEW_SECONDS, "exp": now + _SIGNATURE_SECONDS}
        try:
            return jwt.encode(claims, self._key, "RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise BadKeyError("it is not the .pem file of an app's private key") from None


class AppCredentials(Credentials):
    """Gets a token for each repository that may only write its issues. Raises `BadKeyError`."""

    name = "the app's token"

    def __init__(
        self, app_id: str, key: bytes, make_api: Callable[[Credentials], Api], now: Callable[[], float]
    ) -> None:
        signature = _Signature(app_id, key, now)
        signature.token()
        self._api, self._now = make_api(signature), now
        self._repository = ""
        self._tokens: dict[str, tuple[str, float]] = {}

    def use_for(self, repository: str) -> None:
        self._repository = repository

    def token(self) -> str:
        token, expiry = self._tokens.get(self._repository, ("", 0))
        if self._now() >= expiry - _RENEW_SECONDS_EARLY:
            token, _ = self._tokens[self._repository] = self._new_token()
        return token

    def discard_token(self) -> bool:
        return self._tokens.pop(self._repository, None) is not None

    def login(self) -> str:
        return f"{self._api.call('GET', 'app')['slug']}[bot]"

    def _new_token(self) -> tuple[str, float]:
        try:
            installation = self._api.call("GET", f"repos/{self._repository}/installation")["id"]
        except IssueTrackerError as error:
            if error.status == 404:
                raise IssueTrackerError(f"the app is not installed in {self._repository}") from None
            raise
        scope = {"repositories": [self._repository.partition("/")[2]], "permissions": {"issues": "write"}}
        made = self._api.call("POST", f"app/installations/{installation}/access_tokens", scope)
        return made["token"], datetime.fromisoformat(made["expires_at"].replace("Z", "+00:00")).timestamp()
