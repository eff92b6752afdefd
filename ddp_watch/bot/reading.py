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
from ddp_watch.bot.markers import without_quoted_answers
from ddp_watch.bot.models import Comment, Issue, Post
from ddp_watch.bot.quotations import PostText, read_post, visible
from ddp_watch.signatures import causes

_MAX_POSTS = 20
_MAX_FILES = 5
_MAX_ARCHIVED_FILES = 32
_MAX_CHARACTERS = 1 << 20
_REMARKS_AT_EACH_END = 1 << 16
_NO_ANSWER = (causes.NONE, causes.UNKNOWN, causes.USER_ERROR)
# A list of installed packages names NCCL and DeepSpeed too.
_DISTRIBUTED = re.compile(
    rb"(?i)(?<!nvidia.)(?:nccl|deepspeed)(?![\"':]{0,2} {0,40}(?:==|\d+\.\d|version))|gloo|c10d|torchrun|\[rank ?\d"
    rb"|torch[./\\]distributed|\bddp\b|fsdp|accelerate launch|\bsrun\b|mpirun|multi-?(?:gpu|node)"
    rb"|distributeddataparallel|-- Process \d+ terminated|local_rank|world_size"
)
# NCCL calls its errors warnings too, so its WARN is not among these.
_WARNING = re.compile(r"\bWARNING\b|\b\w*Warning: |(?:^|[\s\[:])W(?:\d{3,4} \d| \S+:\d+\])|(?i:\[warn(?:ing)?\])")


@dataclass(frozen=True)
class Reading:
    """What an issue shows.

    `diagnosis` is the failure to answer. Without one, `reason` says why, and `closest` is what was found instead.
    It is not `complete` if a download failed for the moment. `posts` are the author's, the issue itself first.
    """

    diagnosis: Diagnosis | None
    closest: Diagnosis
    reason: str
    complete: bool
    posts: Sequence[tuple[Post, PostText]]
    remarks: str
    has_files: bool

    @property
    def failure(self) -> Diagnosis | None:
        """The failure that the issue surely shows, also if it is not one to answer."""
        return None if _doubt(self.closest) else self.closest


class Reader:
    """Reads one issue. With `single_gpu`, it also answers faults that any program can have."""

    def __init__(
        self,
        attachments: Attachments,
        is_private: Callable[[], bool],
        rules: Sequence[Path],
        *,
        single_gpu: bool = False,
    ) -> None:
        self._attachments, self._is_private, self._rules = attachments, is_private, rules
        self._single_gpu = single_gpu
        self._files_left = _MAX_FILES
        self._complete = True
        self._remarks = ""
        self._is_distributed = False

    def read(self, issue: Issue, comments: Sequence[Comment]) -> Reading:
        """Diagnoses the issue. The latest failure counts, because the author may have got past an earlier one."""
        own = [comment for comment in comments if comment.user.is_named(issue.user.login)]
        others = {line.strip() for comment in comments if comment not in own for line in comment.body.splitlines()}
        posts: list[Post] = [issue, *own[-_MAX_POSTS:]]
        bodies = [visible(without_quoted_answers(post.body[:_MAX_CHARACTERS])) for post in posts]
        texts = [read_post(body, others if number else ()) for number, body in enumerate(bodies)]
        self._remarks = _ends("\n".join([issue.title, *bodies]))
        self._is_distributed = bool(_DISTRIBUTED.search(self._remarks.encode()))
        found = [
            self._of_post(post, body, text.printed, issue.title if post is issue else "")
            for post, body, text in reversed(list(zip(posts, bodies, texts, strict=True)))
        ]
        sure = [diagnosis for diagnosis in found if not self._reason_for_silence(diagnosis)]
        # Of several reports of one cause, the first stays, so that the comment does too.
        chosen = [one for one in sure if one.cause == sure[0].cause][-1] if sure else None
        closest = chosen or min(found, key=_vagueness)
        read, has_files = list(zip(posts, texts, strict=True)), self._files_left < _MAX_FILES
        return Reading(
            chosen, closest, self._reason_for_silence(closest), self._complete, read, self._remarks, has_files
        )

    def _of_post(self, post: Post, body: str, log: str, title: str) -> Diagnosis:
        found = [self._diagnose([log.encode()]), *self._of_files(post, body)]
        in_title = read_post(title).printed.strip()
        if in_title and all(diagnosis.cause in (causes.NONE, causes.UNKNOWN) for diagnosis in found):
            found.append(self._diagnose([f"{log}\n{in_title}".encode()]))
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
        cause = causes.CAUSES[diagnosis.cause]
        # Whoever stops a program on their own computer knows why it ended.
        is_wanted = self._is_distributed or (self._single_gpu and cause.owner != "nobody")
        if cause.strikes_any_program and not is_wanted:
            return _doubt(diagnosis) or f"{cause.id}, but nothing shows a distributed job"
        return _doubt(diagnosis)


def _ends(text: str) -> str:
    is_short = len(text) <= 2 * _REMARKS_AT_EACH_END
    return text if is_short else f"{text[:_REMARKS_AT_EACH_END]}\n{text[-_REMARKS_AT_EACH_END:]}"


def _doubt(diagnosis: Diagnosis) -> str:
    """Returns why a diagnosis is not of a failure that we are sure of, or nothing if it is."""
    if diagnosis.cause == causes.NONE:
        return "it shows no failure"
    if diagnosis.cause in _NO_ANSWER:
        return f"the cause is {diagnosis.cause}"
    if diagnosis.confidence != "high":
        return f"{diagnosis.cause} is only of {diagnosis.confidence} confidence"
    has_ended = diagnosis.cause == causes.TERMINATED or {"exception", "exit"} & diagnosis.details.keys()
    if not has_ended and all(_WARNING.search(item.text) for item in diagnosis.evidence):
        return f"it shows only a warning ({diagnosis.cause}), which the program may have got past"
    return ""


def _vagueness(diagnosis: Diagnosis) -> tuple[bool, ...]:
    """Returns a sort key that puts an original error before the errors that it caused on other ranks."""
    cause = causes.CAUSES[diagnosis.cause]
    is_symptom = cause.fault_is_elsewhere or cause.is_vague
    return cause.id == causes.NONE, cause.id == causes.UNKNOWN, is_symptom, diagnosis.confidence != "high"
