"""Reads and changes issues, comments and labels on GitHub or Gitea."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import TypeVar
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from ddp_watch.bot.api import Api, IssueTrackerError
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
        self.known_login = login
        self._commented: deque[float] = deque(maxlen=_COMMENTS_PER_HOUR)

    def login(self) -> str:
        """Returns the name of the account that the token comments as."""
        if self.known_login is None:
            try:
                self.known_login = _parsed(User, self.api.call("GET", "user")).login
            except IssueTrackerError as error:
                # The token of a workflow or an app belongs to no user.
                if error.status != 403 and (self.api.authorization or error.status != 401):
                    raise
                self.known_login = _ACTIONS_LOGIN
        return self.known_login

    def is_private(self, repository: str) -> bool:
        return bool(self.api.call("GET", f"repos/{repository}").get("private"))

    def issue(self, repository: str, number: int) -> Issue:
        return _parsed(Issue, self.api.call("GET", f"repos/{repository}/issues/{number}"))

    def open_issues(self, repository: str) -> Iterator[Issue]:
        return (_parsed(Issue, item) for item in self.api.pages(f"repos/{repository}/issues?state=open"))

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
        return _parsed(Comment, self.api.call("POST", path, {"body": body}, once=True))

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
