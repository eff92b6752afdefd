"""Finds the earliest issue with the same failure, from the bot's own comments."""

from itertools import islice

from ddp_watch.bot.api import IssueTrackerError
from ddp_watch.bot.issue_tracker import IssueTracker
from ddp_watch.bot.markers import marker_of

# A workflow may send 1,000 requests an hour, and these take 30.
_MAX_COMMENTS = 3000


class Duplicates:
    """With `remembers`, a repository's comments are read only once, which suits one pass over its issues."""

    def __init__(self, tracker: IssueTracker, *, remembers: bool) -> None:
        self._tracker, self._remembers = tracker, remembers
        self._earliest: dict[str, dict[str, int]] = {}

    def first_before(self, repository: str, number: int, fingerprint: str) -> int | None:
        if not self._remembers or repository not in self._earliest:
            self._earliest[repository] = self._read(repository)
        earliest = self._earliest[repository]
        first = earliest[fingerprint] = min(earliest.get(fingerprint, number), number)
        return first if first < number else None

    def _read(self, repository: str) -> dict[str, int]:
        try:
            comments = list(islice(self._tracker.latest_comments(repository), _MAX_COMMENTS))
        except IssueTrackerError as error:
            self._tracker.api.warn(f"duplicates were not looked for: {error.message}")
            return {}
        earliest: dict[str, int] = {}
        for comment in comments:
            marker = marker_of(comment.body)
            if marker and marker["fingerprint"] and comment.issue_number and self._tracker.is_ours(comment):
                # A comment's own link reaches further back than we read.
                linked = int(marker["first"]) if marker["first"] and len(comments) == _MAX_COMMENTS else None
                number = linked or comment.issue_number
                earliest[marker["fingerprint"]] = min(earliest.get(marker["fingerprint"], number), number)
        return earliest
