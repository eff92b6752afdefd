"""Decides from a webhook's or a workflow's event whether an issue needs to be read."""

from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from ddp_watch.bot.markers import marker_of
from ddp_watch.bot.models import Comment, Issue, is_repository

_ACTIONS = {"issues": ("opened", "edited", "reopened"), "issue_comment": ("created", "edited", "deleted")}


class EventError(ValueError):
    """The payload is not what its event's name promises."""


@dataclass(frozen=True)
class IssueTask:
    """A request to look at one issue.

    It holds none of the issue's text, which is fetched again, because events arrive late, twice and out of order.
    `deleted_id` and `deleted_login` are the id and the author of a deleted comment that had our marker.
    """

    repository: str
    number: int
    deleted_id: int | None = None
    deleted_login: str = ""


class _Repository(BaseModel):
    full_name: str


class _Event(BaseModel):
    action: str
    issue: Issue
    comment: Comment | None = None
    repository: _Repository | None = None


def task_of(name: str, payload: bytes, repository: str = "") -> IssueTask | str:
    """Returns the task that an event calls for, or the reason why it calls for none."""
    if name not in _ACTIONS:
        return f"{name or 'this'} is not an event about an issue"
    try:
        event = _Event.model_validate_json(payload)
    except ValidationError as error:
        first = error.errors()[0]
        raise EventError(f"not an {name} event: {'.'.join(map(str, first['loc']))} {first['msg']}") from None
    repository = repository or (event.repository.full_name if event.repository else "")
    if not is_repository(repository):
        raise EventError("the event names no repository of the form OWNER/REPO")
    if event.action not in _ACTIONS[name]:
        return "the event changes no text"
    comment = event.comment
    if comment and marker_of(comment.body):
        if event.action == "deleted":
            return IssueTask(repository, event.issue.number, comment.id, comment.user.login)
        return "the comment is one of the bot's answers"
    if reason := event.issue.reason_to_skip():
        return reason
    if comment and not comment.user.is_named(event.issue.user.login):
        return "the comment is not by the issue's author"
    return IssueTask(repository, event.issue.number)
