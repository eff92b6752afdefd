"""Updates the bot's one comment on an issue to match what the issue says now. Doing it twice changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import tenacity

from ddp_watch.bot.api import IssueTrackerError, ReplyLostError
from ddp_watch.bot.attachments import Attachments
from ddp_watch.bot.comment import answer_text, marker_of, says_the_same, withdrawal_text
from ddp_watch.bot.events import IssueTask
from ddp_watch.bot.issue_tracker import IssueTracker
from ddp_watch.bot.models import Comment, Issue, User
from ddp_watch.bot.reading import Reader
from ddp_watch.signatures.causes import NONE

_PAUSES_AFTER_A_LOST_REPLY = (2, 10, 30)


@dataclass(frozen=True)
class Policy:
    """How the bot is set up. In `labels`, `{cause}` stands for the cause. Without `writes`, it changes nothing."""

    labels: Sequence[str]
    skip_label: str
    rules: Sequence[Path] = ()
    writes: bool = True


@dataclass(frozen=True)
class Outcome:
    """What the bot did about an issue. `text` is the comment that it wrote, or would write."""

    summary: str
    text: str = ""


class Bot:
    """Answers the issues of one issue tracker."""

    def __init__(self, tracker: IssueTracker, policy: Policy) -> None:
        self._tracker, self._policy = tracker, policy
        self._attachments = Attachments(tracker.api)

    def run(self, task: IssueTask) -> Outcome:
        """Answers the task's issue, or gives it the skip label if somebody has deleted the bot's comment."""
        if task.deleted_id is None:
            return self.answer(task.repository, task.number)
        if task.deleted_login.lower() != self._tracker.login().lower():
            return Outcome("silent: the deleted comment was not ours")
        if any(one.id < task.deleted_id for one in self._ours(self._tracker.comments(task.repository, task.number))):
            return Outcome("silent: the deleted comment was a duplicate")
        self._tracker.add_labels(task.repository, task.number, [self._policy.skip_label])
        return Outcome(f"labelled {self._policy.skip_label}, since our comment was deleted")

    def answer(self, repository: str, number: int, listed: Issue | None = None) -> Outcome:
        """Writes, edits or withdraws the comment on one issue.

        `listed` is the issue as a listing gave it, which saves a request. Pass it only when nothing is to be written,
        because it may be out of date.
        """
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_CommentReplyLostError),
            stop=tenacity.stop_after_attempt(len(_PAUSES_AFTER_A_LOST_REPLY) + 1),
            wait=tenacity.wait_chain(*map(tenacity.wait_fixed, _PAUSES_AFTER_A_LOST_REPLY)),
            sleep=self._tracker.api.clock.sleep,
            reraise=True,
        )
        return retrying(lambda: self._answer(repository, listed or self._tracker.issue(repository, number)))

    def _answer(self, repository: str, issue: Issue) -> Outcome:
        skip_label = self._policy.skip_label
        if reason := issue.reason_to_skip():
            return Outcome(f"silent: {reason}")
        if issue.has_label(skip_label):
            return Outcome(f"silent: it has the label {skip_label}")
        comments = self._tracker.comments(repository, issue.number)
        ours = self._ours(comments)
        reader = Reader(self._attachments, cache(partial(self._tracker.is_private, repository)), self._policy.rules)
        # The bot may share the author's account. Its comments, and quotations of them, must not count as the author's.
        reading = reader.read(
            issue, [one.model_copy(update={"user": User()}) if one in ours else one for one in comments]
        )
        if not reading.complete and (ours or not reading.diagnosis):
            raise IssueTrackerError("an attached file could not be downloaded; nothing was changed", 503)
        if not reading.diagnosis and not ours:
            return Outcome(f"silent: {reading.reason}")
        cause = reading.diagnosis.cause if reading.diagnosis else NONE
        text = answer_text(reading.diagnosis, skip_label) if reading.diagnosis else withdrawal_text()
        if ours and says_the_same(ours[0].body, text):
            return Outcome(f"unchanged: {cause}")
        if not self._policy.writes:
            return Outcome(f"would {'edit its comment' if ours else 'comment'}: {cause}", text)
        # The labels go first, because a later run changes nothing once the comment is there.
        self._relabel(repository, issue, ours[0] if ours else None, cause)
        if ours:
            self._tracker.edit_comment(repository, ours[0], text)
            return Outcome(f"edited its comment: {cause}", text)
        self._comment(repository, issue.number, text)
        return Outcome(f"commented: {cause}", text)

    def _ours(self, comments: Sequence[Comment]) -> list[Comment]:
        """Returns the bot's own comments.

        They need both its marker and its account: anyone can type the marker, and a person may share the account.
        """
        return [one for one in comments if marker_of(one.body) and one.user.is_named(self._tracker.login())]

    def _comment(self, repository: str, number: int, text: str) -> None:
        try:
            made = self._tracker.add_comment(repository, number, text)
        except ReplyLostError as error:
            raise _CommentReplyLostError(error.message) from None
        assumed = self._tracker.login()
        self._tracker.known_login = made.user.login or assumed
        # Another run may have answered meanwhile, or a request that seemed lost may have arrived late.
        for duplicate in self._ours(self._tracker.comments(repository, number))[1:]:
            self._tracker.delete_comment(repository, duplicate)
        if made.user.login and not made.user.is_named(assumed):
            raise IssueTrackerError(
                f"the token comments as {made.user.login}; give that as --login, or comments are repeated"
            )

    def _relabel(self, repository: str, issue: Issue, earlier: Comment | None, cause: str) -> None:
        marker = marker_of(earlier.body) if earlier else None
        old, new = self._labels(marker["cause"] if marker else NONE), self._labels(cause)
        for name in old:
            if name not in new and issue.has_label(name):
                self._tracker.remove_label(repository, issue.number, name)
        if missing := [name for name in new if name not in old and not issue.has_label(name)]:
            self._tracker.add_labels(repository, issue.number, missing)

    def _labels(self, cause: str) -> list[str]:
        return [] if cause == NONE else [label.replace("{cause}", cause) for label in self._policy.labels]


class _CommentReplyLostError(IssueTrackerError):
    """The reply to a new comment was lost. Only reading the issue again shows whether the comment was made."""
