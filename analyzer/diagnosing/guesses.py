"""Finds the failures that have no message of their own: a loss that stays NaN, and a fatal line that no rule knows.

Both rest on the log having ended, so neither is sought in a log that is still being written.
"""

import re
from collections.abc import Iterator, Set
from typing import NamedTuple

from ddp_watch.analyzer.diagnosing.candidates import Candidate, Guess
from ddp_watch.analyzer.diagnosing.endings import closing_segments, read_ending
from ddp_watch.analyzer.diagnosing.matching import Observations
from ddp_watch.analyzer.diagnosing.training_progress import BAR, NAN_ANCHORS, shows_progress, shows_start
from ddp_watch.analyzer.parsing.segments import Segment
from ddp_watch.analyzer.parsing.shapes import by_shape
from ddp_watch.analyzer.patterns import compile_late
from ddp_watch.signatures import causes

_LOSS = compile_late(
    r"(?i)(?<![\w/])(?<!val )(?<!valid )(?<!validation )(?<!eval )(?<!test )(?<!best )(?<!aux )"
    r"(?:(?:train(?:ing)?|total|avg|step|lm)[_/])?loss[\"']?[ :=]{1,3}(?:tensor\(|')?"
    r"(?:(?P<nan>-?(?:nan|inf))\b"
    # Hugging Face's Trainer logs a loss that is NaN as zero.
    r"|(?P<hidden>0(?:\.0)?'?, 'grad_norm': '?nan)|-?\d)"
)
_STEP = compile_late(r"(?i)(?<![a-z])(?:step|iter(?:ation)?|batch)[\"']?[ :=#\[]{1,3}(\d{1,12})")
_EPOCH = compile_late(r"(?i)(?<![a-z])epoch[\"']?[ :=#\[]{1,3}'?(\d{1,12}(?:\.\d{1,4})?)")
_FEW_STEPS = 3
_BESIDE_LOSS = 200

_FATAL = compile_late(
    r"\b(?:FATAL|CRITICAL|PANIC)\b|\b[Ff]atal(?: [Ee]rror|:)|(?:^|[\s\[])F\d{4} \d\d:|\bCheck failed: |panicked at "
    r"|\bAssertion .{1,200} failed|MPI_ABORT|\bAborting\b|LLVM ERROR|OMP: Error|\bdouble free\b|stack smashing"
    r"|(?:srun|sbatch|salloc): (?:error|fatal): |symbol lookup error|error while loading shared"
)
_ERROR = compile_late(
    r"\bERROR\b|(?:^|[:\]] )[Ee]rror(?::| response| in | while )|(?:^|[\s\[])E\d{4} \d\d:|\d E \d+ \d+\] "
    r"|_Error_|\bE[A-Z]\d{4}\b|: (?:command )?not found|: Permission denied|: No such file or directory"
    r"|\b(?:[Tt]raining|[Jj]ob|[Rr]un) failed\b"
)
# Programs also log at the levels ERROR and CRITICAL, and shells miss `module` or a file to copy, and then go on.
_STOPS_A_PROGRAM = compile_late(
    rf"(?!CRITICAL)(?:{_FATAL.pattern})|\d: \S{{1,300}}: Permission denied|\d: \S{{1,300}}\.sh: No such file"
)
_holds_fatal = by_shape(
    _FATAL, ("fatal", "critical", "panic", "f0000 ", "failed", "abort", "error", "double free", "smashing")
)
_holds_error = by_shape(_ERROR, ("error", "0000", "0 e 0", "not found", "denied", "no such", "failed"))
_TOLERATED = compile_late(
    r"(?i)warn|\bnon-?fatal|not fatal|\bretry|\bskip|\bignor|fall(?:ing|s)? ?back|continuing|\binstead\b|not a git repo"
    r"|dubious ownership|unable to register cu|dependency resolver|(?:level|verbosity)\W{1,4}(?:error|critical|fatal)"
    r"|error\W{1,3}(?:\d+\.\d|0\b|none|false)|^\W*\+ "
)
# An error that does not call itself fatal counts only as one of the log's last messages.
_LAST_MESSAGES = 3
_LINE_CHARACTERS = 1000
# A shell's complaint ends its line, so what follows it in a log pasted as one line is later messages.
_SHELL_WENT_ON = compile_late(r": (?:(?:command )?not found|Permission denied|No such file or directory) .{120}")


class _Loss(NamedTuple):
    segment: Segment
    excerpt: int
    is_finite: bool
    beside: str


def lasting_nan(seen: Observations) -> Candidate | None:
    """Returns the divergence of a training loss that is NaN or infinite over the log's last several steps."""
    if seen.anchors.isdisjoint(NAN_ANCHORS):
        return None
    losses = list(_losses(seen))
    start = next((index for index in range(len(losses), 0, -1) if losses[index - 1].is_finite), 0)
    lasting = losses[start:]
    places = [_place(loss.beside) for loss in lasting]
    # Ranks repeat a step, so only different steps count.
    if len({place or index for index, place in enumerate(places)}) < _FEW_STEPS:
        return None
    first = lasting[0]
    unit, number = places[0] or ("line", str(first.segment.line.number))
    saw_it_begin = losses[start - 1].excerpt == first.excerpt if start else first.excerpt == 0
    since = f"{unit} {number}" if saw_it_begin else f"{unit} {number} or earlier"
    summary = f"The loss is NaN or infinite from {since} to the end of the log."
    guess = Guess(first.segment, summary, {"step": number} if unit == "step" else {})
    return Candidate(causes.DIVERGED, "medium", guess=guess)


def _losses(seen: Observations) -> Iterator[_Loss]:
    for index, parsed in enumerate(seen.excerpts):
        for segment in parsed.segments:
            text, previous = segment.text, 0
            if "oss" not in text or segment.kind not in ("text", "record"):
                continue
            for match in _LOSS.finditer(text):
                beside = text[max(previous, match.start() - _BESIDE_LOSS) : match.end() + _BESIDE_LOSS]
                yield _Loss(segment, index, not (match["nan"] or match["hidden"]), beside)
                previous = match.end()


def _place(text: str) -> tuple[str, str] | None:
    if step := _STEP.search(text) or BAR.search(text):
        return "step", step[1]
    return ("epoch", epoch[1]) if (epoch := _EPOCH.search(text)) else None


def last_fatal_line(seen: Observations, explained: Set[int]) -> Segment | None:
    """Returns a fatal line that no sign of life follows. `explained` are the lines known to be no failure."""
    found = None
    for age, segment in enumerate(reversed(closing_segments(seen))):
        line = segment.line.text[-_LINE_CHARACTERS:]
        is_fatal = (_holds_fatal(line) and _is_last_word(_FATAL, line)) or (
            age < _LAST_MESSAGES and _holds_error(line) and _is_last_word(_ERROR, line)
        )
        if is_fatal and segment.line.number not in explained and not _TOLERATED.search(line):
            found = segment
        elif shows_progress(line) or shows_start(line):
            break
    return found


def undescribed_error(segment: Segment) -> Candidate:
    guess = Guess(segment, "The log ends with an error that no rule describes, and nothing shows that the job went on.")
    return Candidate(causes.UNKNOWN, "low", guess=guess)


def finished_despite(error: Segment, seen: Observations) -> bool:
    """Returns whether the job finished, although `error` is among its last lines."""
    ending = read_ending(seen)
    end = ending.segment if ending.kind == "finished" else None
    # Slurm calls a job completed whenever the last command of its script succeeds.
    if end is None or "State: " in end.text:
        return False
    line = error.line.text[-_LINE_CHARACTERS:]
    if end.order <= error.order:
        return not _FATAL.search(line)
    # A batch script echoes its closing words whatever became of the program.
    has_trained = "train" in end.text.lower() or any(shows_progress(one.text) for one in closing_segments(seen))
    return has_trained or not _STOPS_A_PROGRAM.search(line)


def _is_last_word(error: re.Pattern[str], line: str) -> bool:
    """Returns whether a line holds such an error, and is not a whole log that goes on after it."""
    if not (matches := list(error.finditer(line))):
        return False
    rest = line[matches[-1].start() :]
    counters = [re.findall(rf"(?i)(?<![a-z]){unit}\W{{1,4}}(\d+)", rest) for unit in ("step", "iter[a-z]*", "epoch")]
    trained_on = any(len(set(numbers)) >= _FEW_STEPS for numbers in counters) or len(_LOSS.findall(rest)) > 1
    return not trained_on and not shows_start(rest) and not _SHELL_WENT_ON.match(rest)
