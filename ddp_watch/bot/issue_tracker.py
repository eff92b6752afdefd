"""Reads and changes issues, comments and labels on GitHub or Gitea."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import TypeVar
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from ddp_watch.bot.api import Api, IssueTrackerError
from ddp_watch.bot.markers import DIGEST_LENGTH, marker_of
from ddp_watch.bot.models import Comment, Issue, User

_Model = TypeVar("_Model", bound=BaseModel)
_ACTIONS_LOGIN = "github-actions[bot]"
# GitHub allows 80 new comments a minute and 500 an hour.
_SECONDS_BETWEEN_COMMENTS = 1
_COMMENTS_PER_HOUR = 450


class IssueTracker:
    """One GitHub or Gitea server, as one token sees it."""

    def __init__(self, api: Api, login: str | None = None) -> None:
        self.api = api
        self._login = login
        self._has_asked = False
        self._commented: deque[float] = deque(maxlen=_COMMENTS_PER_HOUR)

    def login(self) -> str | None:
        """Returns the account that the token comments as. A workflow's or an app's shows it only by commenting."""
        if self._login is None and not self._has_asked:
            try:
                self._login = self.api.credentials.login() or _parsed(User, self.api.call("GET", "user")).login
            except IssueTrackerError as error:
                if error.status != 403 and (error.status != 401 or self.api.authorization()):
                    raise
            self._has_asked = True
        return self._login

    def may_be_us(self, user: User) -> bool:
        return user.is_named(login) if (login := self.login()) else user.is_bot

    def is_ours(self, comment: Comment) -> bool:
        """It needs both our marker and our account: anyone can type the marker, and a person may share the account."""
        if not (marker := marker_of(comment.body)) or not self.may_be_us(comment.user):
            return False
        # Without our name, a bot that only repeats a marker must be told from one that wrote it.
        is_genuine = marker.start() == 0 and len(marker["digest"]) == DIGEST_LENGTH
        return is_genuine or comment.user.is_named(self.login() or _ACTIONS_LOGIN)

    def is_private(self, repository: str) -> bool:
        return bool(self.api.call("GET", f"repos/{repository}").get("private"))

    def issue(self, repository: str, number: int) -> Issue:
        return _parsed(Issue, self.api.call("GET", f"repos/{repository}/issues/{number}"))

    def issues(self, repository: str, state: str) -> Iterator[Issue]:
        listed = (_parsed(Issue, item) for item in self.api.pages(f"repos/{repository}/issues?state={state}"))
        return (issue for issue in listed if issue.pull_request is None)

    def latest_comments(self, repository: str) -> Iterator[Comment]:
        """Yields the comments on all issues, the newest first. Gitea yields the oldest first."""
        path = f"repos/{repository}/issues/comments?sort=created&direction=desc"
        return (_parsed(Comment, item) for item in self.api.pages(path))

    def comments(self, repository: str, number: int) -> list[Comment]:
        return [_parsed(Comment, item) for item in self.api.pages(f"repos/{repository}/issues/{number}/comments")]

    def add_comment(self, repository: str, number: int, body: str) -> Comment:
        """Posts a comment, first waiting as long as GitHub's limits on new comments require."""
        clock = self.api.clock
        if self._commented:
            hourly = self._commented[0] + 3600 if len(self._commented) == _COMMENTS_PER_HOUR else 0
            clock.sleep(max(0, max(hourly, self._commented[-1] + _SECONDS_BETWEEN_COMMENTS) - clock.now()))
        self._commented.append(clock.now())
        path = f"repos/{repository}/issues/{number}/comments"
        made = _parsed(Comment, self.api.call("POST", path, {"body": body}, once=True))
        self._login = made.user.login or self._login
        return made

    def edit_comment(self, repository: str, comment: Comment, body: str) -> None:
        self.api.call("PATCH", f"repos/{repository}/issues/comments/{comment.id}", {"body": body})

    def delete_comment(self, repository: str, comment: Comment) -> None:
        self._delete(f"repos/{repository}/issues/comments/{comment.id}")

    def add_labels(self, repository: str, number: int, names: Sequence[str]) -> None:
        self.api.call("POST", f"repos/{repository}/issues/{number}/labels", {"labels": list(names)})

    def remove_label(self, repository: str, number: int, name: str) -> None:
        labels = self.api.pages(f"repos/{repository}/issues/{number}/labels")
        for label in (label for label in labels if label["name"].lower() == name.lower()):
            # GitHub's labels have a node id, and go by their name; Gitea's go by their number.
            key = quote(label["name"], safe="") if "node_id" in label else label["id"]
            self._delete(f"repos/{repository}/issues/{number}/labels/{key}")

    def _delete(self, path: str) -> None:
        try:
            self.api.call("DELETE", path)
        except IssueTrackerError as error:
            if error.status != 404:
                raise


def _parsed(model: type[_Model], content: object) -> _Model:
    try:
        return model.model_validate(content)
    except ValidationError:
        raise IssueTrackerError(f"the API sent no {model.__name__.lower()}; is GITHUB_API_URL its address?") from None
