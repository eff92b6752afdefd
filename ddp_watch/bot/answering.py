"""Brings the bot's one comment on an issue into line with what the issue says now. Doing it twice changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from ddp_watch.bot.api import ForgeError, ReplyLostError
from ddp_watch.bot.attachments import Attachments
from ddp_watch.bot.comment import answer_text, marker_of, says_the_same, withdrawal_text
from ddp_watch.bot.events import Errand
from ddp_watch.bot.forge import Forge
from ddp_watch.bot.reading import Reader
from ddp_watch.bot.threads import Account, Comment, Issue

_PAUSES_AFTER_A_LOST_REPLY = (2, 10, 30)


@dataclass(frozen=True)
class Policy:
    """A label may hold `{cause}`."""

    labels: Sequence[str]
    skip_label: str
    rules: Sequence[Path] = ()
    writes: bool = True


@dataclass(frozen=True)
class Outcome:
    """`text` is what was written, or would be."""

    summary: str
    text: str = ""


class Bot:
    def __init__(self, forge: Forge, policy: Policy) -> None:
        self._forge, self._policy = forge, policy
        self._attachments = Attachments(forge.api)

    def run(self, errand: Errand) -> Outcome:
        if errand.deleted_id is None:
            return self.answer(errand.repository, errand.number)
        if errand.deleted_login.lower() != self._forge.login().lower():
            return Outcome("silent: the deleted comment was not ours")
        if any(
            one.id < errand.deleted_id for one in self._ours(self._forge.comments(errand.repository, errand.number))
        ):
            return Outcome("silent: the deleted comment was a double")
        self._forge.add_labels(errand.repository, errand.number, [self._policy.skip_label])
        return Outcome(f"labelled {self._policy.skip_label}, since our comment was deleted")

    def answer(self, repository: str, number: int, listed: Issue | None = None) -> Outcome:
        """`listed` saves a request where nothing is written; it may be too old to act on."""
        for pause in _PAUSES_AFTER_A_LOST_REPLY:
            try:
                return self._answer(repository, listed or self._forge.issue(repository, number))
            except _CommentInDoubtError:
                self._forge.api.clock.sleep(pause)
        return self._answer(repository, self._forge.issue(repository, number))

    def _answer(self, repository: str, issue: Issue) -> Outcome:
        skip_label = self._policy.skip_label
        if objection := issue.objection() or (issue.has_label(skip_label) and f"it has the label {skip_label}"):
            return Outcome(f"silent: {objection}")
        comments = self._forge.comments(repository, issue.number)
        ours = self._ours(comments)
        reader = Reader(self._attachments, cache(partial(self._forge.is_private, repository)), self._policy.rules)
        # Ours are never the author's, even with the same account, and nor is a quotation of them.
        reading = reader.read(
            issue, [one.model_copy(update={"user": Account()}) if one in ours else one for one in comments]
        )
        if not reading.complete and (ours or not reading.diagnosis):
            raise ForgeError("an attached file could not be downloaded; nothing was changed", 503)
        if not reading.diagnosis and not ours:
            return Outcome(f"silent: {reading.doubt}")
        cause = reading.diagnosis.cause if reading.diagnosis else "none"
        text = answer_text(reading.diagnosis, skip_label) if reading.diagnosis else withdrawal_text()
        if ours and says_the_same(ours[0].body, text):
            return Outcome(f"unchanged: {cause}")
        if not self._policy.writes:
            return Outcome(f"would {'edit its comment' if ours else 'comment'}: {cause}", text)
        # Labels go first, since nothing is done again once the comment stands.
        self._relabel(repository, issue, ours[0] if ours else None, cause)
        if ours:
            self._forge.edit_comment(repository, ours[0], text)
            return Outcome(f"edited its comment: {cause}", text)
        self._comment(repository, issue.number, text)
        return Outcome(f"commented: {cause}", text)

    def _ours(self, comments: Sequence[Comment]) -> list[Comment]:
        """Anyone can type the marker, and people comment with the account that the bot uses."""
        return [one for one in comments if marker_of(one.body) and one.user.is_named(self._forge.login())]

    def _comment(self, repository: str, number: int, text: str) -> None:
        try:
            made = self._forge.add_comment(repository, number, text)
        except ReplyLostError as error:
            raise _CommentInDoubtError(error.message) from None
        assumed = self._forge.login()
        self._forge.known_login = made.user.login or assumed
        # Another run may have answered meanwhile, or a request that seemed lost may have arrived late.
        for double in self._ours(self._forge.comments(repository, number))[1:]:
            self._forge.delete_comment(repository, double)
        if made.user.login and not made.user.is_named(assumed):
            raise ForgeError(f"the token comments as {made.user.login}; give that as --login, or comments are repeated")

    def _relabel(self, repository: str, issue: Issue, earlier: Comment | None, cause: str) -> None:
        marker = marker_of(earlier.body) if earlier else None
        old, new = self._labels(marker["cause"] if marker else "none"), self._labels(cause)
        for name in old:
            if name not in new and issue.has_label(name):
                self._forge.remove_label(repository, issue.number, name)
        if missing := [name for name in new if name not in old and not issue.has_label(name)]:
            self._forge.add_labels(repository, issue.number, missing)

    def _labels(self, cause: str) -> list[str]:
        return [] if cause == "none" else [label.replace("{cause}", cause) for label in self._policy.labels]


class _CommentInDoubtError(ForgeError):
    """Only a fresh look at the issue shows whether the comment was made."""
