"""Decides from a webhook's or a workflow's event whether an issue needs a look."""

from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from ddp_watch.bot.comment import marker_of
from ddp_watch.bot.threads import Comment, Issue, is_repository

_ACTIONS = {"issues": ("opened", "edited", "reopened"), "issue_comment": ("created", "edited", "deleted")}


class EventError(ValueError):
    """The payload is not what its event's name promises."""


@dataclass(frozen=True)
class Errand:
    """It holds none of the issue's text, which is fetched afresh: events arrive late, twice and out of order.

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


def errand_of(name: str, payload: bytes, repository: str = "") -> Errand | str:
    """What to do, or the reason to do nothing."""
    if name not in _ACTIONS:
        return f"{name or 'this'} is no event of an issue"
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
        is_deleted = event.action == "deleted"
        return (
            Errand(repository, event.issue.number, comment.id, comment.user.login) if is_deleted else "it is an answer"
        )
    if objection := event.issue.objection():
        return objection
    if comment and not comment.user.is_named(event.issue.user.login):
        return "the comment is not by the issue's author"
    return Errand(repository, event.issue.number)
