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
from ddp_watch.bot.quotations import printed_text, visible
from ddp_watch.bot.threads import Comment, Issue, Post
from ddp_watch.signatures.causes import FAULT_ELSEWHERE

_MOST_POSTS = 20
_MOST_FILES = 5
_MOST_ARCHIVED_FILES = 32
_MOST_CHARACTERS = 1 << 20
_NO_ANSWER = ("none", "unknown", "user-error")
_SYMPTOMS = (*FAULT_ELSEWHERE, "terminated")
# These befall any program, and are ours to answer only in a distributed one.
_GENERAL = (
    *("gpu-oom", "host-oom", "cuda-kernel-error", "resource-limit", "terminated", "version-mismatch", "gpu-hardware"),
    *("shm-exhausted", "gpu-assignment", "cuda-graph"),
)
# A list of installed packages names NCCL and DeepSpeed too.
_DISTRIBUTED = re.compile(
    rb"(?i)(?<!nvidia.)(?:nccl|deepspeed)(?![\"':]{0,2} {0,40}(?:==|\d+\.\d|version))|gloo|c10d|torchrun|\[rank ?\d"
    rb"|torch[./\\]distributed|\bddp\b|fsdp|accelerate launch|\bsrun\b|mpirun|multi-?(?:gpu|node)"
    rb"|distributeddataparallel|-- Process \d+ terminated|local_rank|world_size"
)


@dataclass(frozen=True)
class Reading:
    """Without a `diagnosis`, `doubt` says why. It is not `complete` when an attachment could not be had just now."""

    diagnosis: Diagnosis | None
    doubt: str
    complete: bool


class Reader:
    """Reads one issue."""

    def __init__(self, attachments: Attachments, is_private: Callable[[], bool], rules: Sequence[Path]) -> None:
        self._attachments, self._is_private, self._rules = attachments, is_private, rules
        self._files_left = _MOST_FILES
        self._complete = True
        self._remarks = ""
        self._is_distributed = False

    def read(self, issue: Issue, comments: Sequence[Comment]) -> Reading:
        """The latest failure counts, since the author may have got past an earlier one."""
        own = [comment for comment in comments if comment.user.is_named(issue.user.login)]
        others = {line.strip() for comment in comments if comment not in own for line in comment.body.splitlines()}
        posts: list[Post] = [*reversed(own[-_MOST_POSTS:]), issue]
        self._remarks = visible("\n".join([issue.title, *(post.body for post in reversed(posts))]))[:_MOST_CHARACTERS]
        self._is_distributed = bool(_DISTRIBUTED.search(self._remarks.encode()))
        found = [self._of_post(post, issue.title * (post is issue), others) for post in posts]
        sure = [diagnosis for diagnosis in found if not self._doubt(diagnosis)]
        if not sure:
            return Reading(None, self._doubt(min(found, key=_vagueness)), self._complete)
        # Of several reports of one cause, the first stays, so that the comment does too.
        return Reading([one for one in sure if one.cause == sure[0].cause][-1], "", self._complete)

    def _of_post(self, post: Post, title: str, others: set[str]) -> Diagnosis:
        text = visible(without_quoted_answers(post.body[:_MOST_CHARACTERS]))
        log = printed_text(text, others if isinstance(post, Comment) else ())
        found = [self._diagnose([log.encode()]), *self._of_files(post, text)]
        if title and all(diagnosis.cause in ("none", "unknown") for diagnosis in found):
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
                for entry in islice(read_entries(io.BytesIO(content or b""), name, 20), _MOST_ARCHIVED_FILES):
                    with contextlib.suppress(UnreadableLogError):
                        yield from [self._diagnose(entry.chunks)] if is_log_name(entry.member) else ()

    def _diagnose(self, chunks: Iterable[bytes]) -> Diagnosis:
        analyzer = Analyzer(self._rules)
        for number, chunk in enumerate(chunks):
            analyzer.feed(chunk)
            self._is_distributed = self._is_distributed or (number < 4 and bool(_DISTRIBUTED.search(chunk)))
        return analyzer.finish(remarks=self._remarks)

    def _doubt(self, diagnosis: Diagnosis) -> str:
        if diagnosis.cause == "none":
            return "it shows no failure"
        if diagnosis.cause in _NO_ANSWER:
            return f"the cause is {diagnosis.cause}"
        if diagnosis.confidence != "high":
            return f"{diagnosis.cause} is only of {diagnosis.confidence} confidence"
        if diagnosis.cause in _GENERAL and not self._is_distributed:
            return f"{diagnosis.cause}, but nothing shows a distributed job"
        return ""


def _vagueness(diagnosis: Diagnosis) -> tuple[bool, ...]:
    """Of several ranks' logs, the one that failed by itself explains the others."""
    cause = diagnosis.cause
    return cause == "none", cause == "unknown", cause in _SYMPTOMS, diagnosis.confidence != "high"
