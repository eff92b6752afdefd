"""Diagnoses an issue from all that its author posted, and decides whether that is sure enough to say."""

import contextlib
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.analyzer.reading.decoding import UnreadableLogError
from ddp_watch.analyzer.reading.unpacking import read_entries
from ddp_watch.analyzer.stream import Analyzer
from ddp_watch.bot.attachments import Attachments, UnavailableError, is_log_name
from ddp_watch.bot.comment import without_quoted_answers
from ddp_watch.bot.models import Comment, Issue, Post
from ddp_watch.bot.quotations import printed_text, visible
from ddp_watch.signatures import causes

_MAX_POSTS = 20
_MAX_FILES = 5
_MAX_ARCHIVED_FILES = 32
_MAX_CHARACTERS = 1 << 20
_NO_ANSWER = (causes.NONE, causes.UNKNOWN, causes.USER_ERROR)
# Any program can fail in these ways, so the bot answers them only when the issue shows a distributed job.
_GENERAL = (
    causes.CUDA_GRAPH,
    causes.CUDA_KERNEL_ERROR,
    causes.GPU_ASSIGNMENT,
    causes.GPU_HARDWARE,
    causes.GPU_OOM,
    causes.HOST_OOM,
    causes.RESOURCE_LIMIT,
    causes.SHM_EXHAUSTED,
    causes.TERMINATED,
    causes.VERSION_MISMATCH,
)
# A list of installed packages names NCCL and DeepSpeed too.
_DISTRIBUTED = re.compile(
    rb"(?i)(?<!nvidia.)(?:nccl|deepspeed)(?![\"':]{0,2} {0,40}(?:==|\d+\.\d|version))|gloo|c10d|torchrun|\[rank ?\d"
    rb"|torch[./\\]distributed|\bddp\b|fsdp|accelerate launch|\bsrun\b|mpirun|multi-?(?:gpu|node)"
    rb"|distributeddataparallel|-- Process \d+ terminated|local_rank|world_size"
)


@dataclass(frozen=True)
class Reading:
    """What an issue shows.

    Without a `diagnosis`, `reason` says why there is none. It is not `complete` if a download failed for the moment.
    """

    diagnosis: Diagnosis | None
    reason: str
    complete: bool


class Reader:
    """Reads one issue."""

    def __init__(self, attachments: Attachments, is_private: Callable[[], bool], rules: Sequence[Path]) -> None:
        self._attachments, self._is_private, self._rules = attachments, is_private, rules
        self._files_left = _MAX_FILES
        self._complete = True
        self._remarks = ""
        self._is_distributed = False

    def read(self, issue: Issue, comments: Sequence[Comment]) -> Reading:
        """Diagnoses the issue. The latest failure counts, because the author may have got past an earlier one."""
        own = [comment for comment in comments if comment.user.is_named(issue.user.login)]
        others = {line.strip() for comment in comments if comment not in own for line in comment.body.splitlines()}
        posts: list[Post] = [*reversed(own[-_MAX_POSTS:]), issue]
        self._remarks = visible("\n".join([issue.title, *(post.body for post in reversed(posts))]))[:_MAX_CHARACTERS]
        self._is_distributed = bool(_DISTRIBUTED.search(self._remarks.encode()))
        found = [self._of_post(post, issue.title if post is issue else "", others) for post in posts]
        sure = [diagnosis for diagnosis in found if not self._reason_for_silence(diagnosis)]
        if not sure:
            return Reading(None, self._reason_for_silence(min(found, key=_vagueness)), self._complete)
        # Of several reports of one cause, the first stays, so that the comment does too.
        return Reading([one for one in sure if one.cause == sure[0].cause][-1], "", self._complete)

    def _of_post(self, post: Post, title: str, others: set[str]) -> Diagnosis:
        text = visible(without_quoted_answers(post.body[:_MAX_CHARACTERS]))
        log = printed_text(text, others if isinstance(post, Comment) else ())
        found = [self._diagnose([log.encode()]), *self._of_files(post, text)]
        if title and all(diagnosis.cause in (causes.NONE, causes.UNKNOWN) for diagnosis in found):
            found.append(self._diagnose([f"{log}\n{printed_text(title)}".encode()]))
        return min(found, key=_vagueness)

    def _of_files(self, post: Post, text: str) -> Iterator[Diagnosis]:
        for url, name in islice(self._attachments.linked_in(post, text).items(), self._files_left):
            self._files_left -= 1
            try:
                content = self._attachments.download(url, self._is_private)
            except UnavailableError:
                self._complete = False
                continue
            with contextlib.suppress(UnreadableLogError):
                for entry in islice(read_entries(io.BytesIO(content or b""), name, 20), _MAX_ARCHIVED_FILES):
                    with contextlib.suppress(UnreadableLogError):
                        if is_log_name(entry.member):
                            yield self._diagnose(entry.chunks)

    def _diagnose(self, chunks: Iterable[bytes]) -> Diagnosis:
        analyzer = Analyzer(self._rules)
        for number, chunk in enumerate(chunks):
            analyzer.feed(chunk)
            self._is_distributed = self._is_distributed or (number < 4 and bool(_DISTRIBUTED.search(chunk)))
        return analyzer.finish(remarks=self._remarks)

    def _reason_for_silence(self, diagnosis: Diagnosis) -> str:
        if diagnosis.cause == causes.NONE:
            return "it shows no failure"
        if diagnosis.cause in _NO_ANSWER:
            return f"the cause is {diagnosis.cause}"
        if diagnosis.confidence != "high":
            return f"{diagnosis.cause} is only of {diagnosis.confidence} confidence"
        if diagnosis.cause in _GENERAL and not self._is_distributed:
            return f"{diagnosis.cause}, but nothing shows a distributed job"
        return ""


def _vagueness(diagnosis: Diagnosis) -> tuple[bool, ...]:
    """Returns a sort key that puts an original error before the errors that it caused on other ranks."""
    cause = causes.CAUSES[diagnosis.cause]
    is_symptom = cause.fault_is_elsewhere or cause.is_vague
    return cause.id == causes.NONE, cause.id == causes.UNKNOWN, is_symptom, diagnosis.confidence != "high"
