"""Updates the bot's one comment on an issue to match what the issue says now. Doing it twice changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import tenacity

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.analyzer.fingerprints import fingerprint_of
from ddp_watch.bot.api import IssueTrackerError, ReplyLostError
from ddp_watch.bot.attachments import Attachments
from ddp_watch.bot.comment import Project, answer_text, request_text, withdrawal_text
from ddp_watch.bot.duplicates import Duplicates
from ddp_watch.bot.events import IssueTask
from ddp_watch.bot.issue_tracker import IssueTracker
from ddp_watch.bot.markers import marker_of, says_the_same, was_edited
from ddp_watch.bot.models import Comment, Issue, User
from ddp_watch.bot.reading import Reader, Reading
from ddp_watch.bot.reporters import is_a_suggestion, is_solved, missing_lines, reporter_of
from ddp_watch.signatures.causes import NONE, UNKNOWN

_PAUSES_AFTER_A_LOST_REPLY = (2, 10, 30)
_WORDS = {UNKNOWN: "a request for the log"}


@dataclass(frozen=True)
class Policy:
    """How the bot is set up. In `labels`, `{cause}` stands for the cause. Without `writes`, it changes nothing.

    `muted` holds causes and rules. `is_backfill` says that the bot goes through the issues once, the oldest first.
    """

    project: Project
    labels: Sequence[str] = ()
    muted: Sequence[str] = ()
    single_gpu: bool = False
    asks_for_log: bool = False
    rules: Sequence[Path] = ()
    writes: bool = True
    is_backfill: bool = False


@dataclass(frozen=True)
class Outcome:
    """What the bot did about an issue. `text` is the comment that it wrote, or would write.

    `failure` is what the issue surely shows, answered or not.
    """

    summary: str
    text: str = ""
    failure: Diagnosis | None = None


class Bot:
    """Answers the issues of one issue tracker."""

    def __init__(self, tracker: IssueTracker, policy: Policy) -> None:
        self._tracker, self._policy = tracker, policy
        self._attachments = Attachments(tracker.api)
        self._duplicates = Duplicates(tracker, remembers=policy.is_backfill)

    def run(self, task: IssueTask) -> Outcome:
        """Answers the task's issue, or gives it the skip label if somebody has deleted the bot's comment."""
        if task.deleted_id is None:
            return self.answer(task.repository, task.number)
        self._tracker.api.credentials.use_for(task.repository)
        if not self._tracker.may_be_us(User(login=task.deleted_login)):
            return Outcome("silent: the deleted comment was not ours")
        if any(one.id < task.deleted_id for one in self._ours(self._tracker.comments(task.repository, task.number))):
            return Outcome("silent: the deleted comment was a duplicate")
        self._tracker.add_labels(task.repository, task.number, [self._policy.project.skip_label])
        return Outcome(f"labelled {self._policy.project.skip_label}, since our comment was deleted")

    def answer(self, repository: str, number: int, listed: Issue | None = None) -> Outcome:
        """Writes, edits or withdraws the comment on one issue.

        `listed` is the issue as a listing gave it, which saves a request. Pass it only when nothing is to be written,
        because it may be out of date.
        """
        self._tracker.api.credentials.use_for(repository)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_CommentReplyLostError),
            stop=tenacity.stop_after_attempt(len(_PAUSES_AFTER_A_LOST_REPLY) + 1),
            wait=tenacity.wait_chain(*map(tenacity.wait_fixed, _PAUSES_AFTER_A_LOST_REPLY)),
            sleep=self._tracker.api.clock.sleep,
            reraise=True,
        )
        return retrying(lambda: self._answer(repository, listed or self._tracker.issue(repository, number)))

    def failure_in(self, repository: str, issue: Issue) -> Diagnosis | None:
        """Returns the failure that an issue's own text and files surely show. Its comments are not fetched."""
        return self._read(repository, issue, []).failure

    def _read(self, repository: str, issue: Issue, comments: Sequence[Comment]) -> Reading:
        is_private = cache(partial(self._tracker.is_private, repository))
        reader = Reader(self._attachments, is_private, self._policy.rules, single_gpu=self._policy.single_gpu)
        return reader.read(issue, comments)

    def _answer(self, repository: str, issue: Issue) -> Outcome:
        skip_label = self._policy.project.skip_label
        if reason := issue.reason_to_skip():
            return Outcome(f"silent: {reason}")
        if issue.has_label(skip_label):
            return Outcome(f"silent: it has the label {skip_label}")
        comments = self._tracker.comments(repository, issue.number)
        ours = self._ours(comments)
        # The bot may share the author's account. Its comments, and quotations of them, must not count as the author's.
        thread = [one.model_copy(update={"user": User()}) if one in ours else one for one in comments]
        reading = self._read(repository, issue, thread)
        if not reading.complete and (ours or not reading.diagnosis):
            raise IssueTrackerError("an attached file could not be downloaded; nothing was changed", 503)
        if reading.diagnosis:
            outcome = self._explain(repository, issue, reading, reading.diagnosis, ours[0] if ours else None)
        else:
            outcome = self._without_answer(repository, issue, reading, comments, ours[0] if ours else None)
        return replace(outcome, failure=reading.failure)

    def _explain(
        self, repository: str, issue: Issue, reading: Reading, diagnosis: Diagnosis, ours: Comment | None
    ) -> Outcome:
        if muted := next((name for name in self._policy.muted if name in (diagnosis.cause, diagnosis.signature)), None):
            return Outcome(f"silent: {muted} is muted")
        reporter, project = reporter_of(issue, reading, repository, ours), self._policy.project
        if not ours and is_a_suggestion(issue, reading):
            return Outcome("silent: it is a suggestion that only quotes an error")
        if is_solved(reading):
            return Outcome("silent: its author says that it is solved")
        is_maintainers = ours and _cause_of(ours) == diagnosis.cause and was_edited(ours.body)
        if ours and (is_maintainers or says_the_same(ours.body, answer_text(diagnosis, reporter, project))):
            return Outcome(f"unchanged: {diagnosis.cause}")
        first = self._duplicates.first_before(repository, issue.number, fingerprint_of(diagnosis))
        return self._write(repository, issue, ours, diagnosis.cause, answer_text(diagnosis, reporter, project, first))

    def _without_answer(
        self, repository: str, issue: Issue, reading: Reading, comments: Sequence[Comment], ours: Comment | None
    ) -> Outcome:
        """Withdraws an earlier answer, or asks for the log, or says nothing."""
        if ours and _cause_of(ours) in (NONE, UNKNOWN):
            return Outcome(f"unchanged: {_WORDS.get(_cause_of(ours), NONE)}")
        if ours:
            language = reporter_of(issue, reading, repository, ours).language
            return self._write(repository, issue, ours, NONE, withdrawal_text(language))
        # A person who has replied will have asked for what they need.
        is_unanswered = all(one.user.is_bot or one.user.is_named(issue.user.login) for one in comments)
        if self._policy.asks_for_log and is_unanswered and (missing := missing_lines(issue, reading)):
            text = request_text(missing, reporter_of(issue, reading, repository, None), self._policy.project)
            return self._write(repository, issue, None, UNKNOWN, text)
        return Outcome(f"silent: {reading.reason}")

    def _write(self, repository: str, issue: Issue, ours: Comment | None, cause: str, text: str) -> Outcome:
        what = _WORDS.get(cause, cause)
        if not self._policy.writes:
            return Outcome(f"would {'edit its comment' if ours else 'comment'}: {what}", text)
        # The labels go first, because a later run changes nothing once the comment is there.
        self._relabel(repository, issue, ours, cause)
        if ours:
            self._tracker.edit_comment(repository, ours, text)
            return Outcome(f"edited its comment: {what}", text)
        self._comment(repository, issue.number, text)
        return Outcome(f"commented: {what}", text)

    def _ours(self, comments: Sequence[Comment]) -> list[Comment]:
        return list(filter(self._tracker.is_ours, comments))

    def _comment(self, repository: str, number: int, text: str) -> None:
        assumed = self._tracker.login()
        try:
            made = self._tracker.add_comment(repository, number, text)
        except ReplyLostError as error:
            raise _CommentReplyLostError(error.message) from None
        # Another run may have answered meanwhile, or a request that seemed lost may have arrived late.
        for duplicate in self._ours(self._tracker.comments(repository, number))[1:]:
            self._tracker.delete_comment(repository, duplicate)
        if assumed and made.user.login and not made.user.is_named(assumed):
            raise IssueTrackerError(f"the token comments as {made.user.login}, and not as {assumed}; correct --login")

    def _relabel(self, repository: str, issue: Issue, earlier: Comment | None, cause: str) -> None:
        old, new = self._labels(_cause_of(earlier) if earlier else NONE), self._labels(cause)
        for name in old:
            if name not in new and issue.has_label(name):
                self._tracker.remove_label(repository, issue.number, name)
        if missing := [name for name in new if name not in old and not issue.has_label(name)]:
            self._tracker.add_labels(repository, issue.number, missing)

    def _labels(self, cause: str) -> list[str]:
        return [] if cause in (NONE, UNKNOWN) else [label.replace("{cause}", cause) for label in self._policy.labels]


def _cause_of(comment: Comment) -> str:
    marker = marker_of(comment.body)
    return marker["cause"] if marker else NONE


class _CommentReplyLostError(IssueTrackerError):
    """The reply to a new comment was lost. Only reading the issue again shows whether the comment was made."""
