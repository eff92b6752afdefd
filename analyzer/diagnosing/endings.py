"""Tells whether a log that shows no failure was finished, was cut off, or does not say."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ddp_watch.analyzer.diagnosing.matching import Observations
from ddp_watch.analyzer.diagnosing.training_progress import BAR, shows_progress
from ddp_watch.analyzer.parsing.segments import Segment
from ddp_watch.analyzer.parsing.shapes import by_shape
from ddp_watch.analyzer.patterns import compile_late

_CLOSING_SEGMENTS = 60
_LAST_WORDS = 3
_LINE_CHARACTERS = 600
_TRAINING_OVER = compile_late(
    r"(?i)\b(?:train(?:ing)?|fine-?tuning|job|run|all) (?:is |has |was )?(?:successfully )?"
    r"(?:complete|finished|done|ended)"
    r"|\b(?:finished|completed|done|end of) (?:with )?training\b|train_runtime|max_(?:epochs|steps)=\d+` reached"
    r"|early stopping(?: triggered| at|[.!]|$)|exits successfully|ddp-watch: recovered on attempt"
    r"|\*{5} (?:train|eval|predict) metrics|exiting program (?:at|after)"
)
_WORK_OVER = compile_late(
    r"(?i)\b(?:inference|evaluation|testing|benchmark|script) (?:is )?(?:complete|finished|done)"
    r"|\b(?:completed|finished) successfully|State: COMPLETED|successfully completed\."
)
_DONE = compile_late(r"(?i)(?:^|[-:|\]] )(?:done|finished|completed?|success)\b(?:[.!]*$| in \d)")
_OUT_OF = compile_late(
    r"(?i)(?<![a-z])(step|epoch|iter(?:ation)?|batch)[\"':=\[ ]{1,4}(\d{1,12})(?: ?/ ?| of )(\d{1,12})"
)
_STEP = compile_late(r"(?i)(?<![a-z])(step|epoch|iter(?:ation)?)[\"']?[:=#\[ ]{1,3}(\d{1,12}(?:\.\d{1,4})?)")
# Hugging Face's scripts and wandb close with a table of results.
_TABLE_ROW = compile_late(r"\w{1,60} = \S{1,30}|wandb: [\w/ ]{1,80} \S{1,60}")
_BESIDE_TRAINING = compile_late(
    r"(?i)load|fetch|map|tokeniz|generating|resolving|extract|captur|sanity|valid|eval|test"
)
_says_training_is_over = by_shape(
    _TRAINING_OVER,
    ("complete", "finished", "done", "end", "_runtime", "reached", "early", "exit", "recovered", "*****"),
)
_says_work_is_over = by_shape(_WORK_OVER, ("complete", "finished", "done"))


class Ending(NamedTuple):
    """`place` words how far a log that was cut off had come, and `segment` is the line that shows the ending."""

    kind: Literal["finished", "cut-off", "unclear"]
    segment: Segment | None = None
    place: str = ""


def closing_segments(seen: Observations) -> Sequence[Segment]:
    return seen.excerpts[-1].segments[-_CLOSING_SEGMENTS:]


def read_ending(seen: Observations) -> Ending:
    if seen.exit_code == 0:
        return Ending("finished")
    since: list[Segment] = []
    step = None
    for segment in reversed(closing_segments(seen)):
        text = segment.text[-_LINE_CHARACTERS:]
        if _says_training_is_over(text) and not _unfinished(text, only_epochs=True):
            return Ending("finished", segment)
        if shows_progress(text) and not _TABLE_ROW.fullmatch(text):
            step = segment
            break
        since.append(segment)
    # A program that stops early says so last, and one that reports every tenth step may never print its last.
    says_done = since and _DONE.search(since[0].text)
    if step and not says_done and (place := _unfinished(step.text[-_LINE_CHARACTERS:])):
        return Ending("cut-off", step, place)
    for age, segment in enumerate(since):
        if _says_work_is_over(segment.text) or (age < _LAST_WORDS and _DONE.search(segment.text)):
            return Ending("finished", segment)
    if step:
        return _after_a_step(step, is_last=not since)
    if since and "NCCL INFO" in since[0].text and not re.search(r"COMPLETE|Destroy|Abort|closed", since[0].text):
        return Ending("cut-off", since[0], "inside NCCL")
    return Ending("unclear")


def _counts(text: str) -> list[tuple[str, int, int]]:
    found = [*_OUT_OF.findall(text), *(("step", *bar) for bar in BAR.findall(text)[-1:])]
    return [(unit.lower(), int(done), int(total)) for unit, done, total in found]


def _unfinished(text: str, *, only_epochs: bool = False) -> str | None:
    """Returns how far a line says that the job had come, if that is short of its end, whether it counts from 0 or 1."""
    for unit, done, total in _counts(text):
        if done + 1 < total and (unit == "epoch" or not only_epochs):
            return f"at {unit} {done} of {total}"
    return None


def _after_a_step(step: Segment, *, is_last: bool) -> Ending:
    text = step.text[-_LINE_CHARACTERS:]
    if counts := _counts(text):
        # A full bar may be that of one epoch among many, of an evaluation, or of the data's preparation.
        is_a_part = _BESIDE_TRAINING.search(text) or (
            "epoch" in text.lower() and all(one[0] != "epoch" for one in counts)
        )
        is_full = all(done >= total for _, done, total in counts)
        return Ending("finished", step) if is_full and not is_a_part else Ending("unclear")
    if is_last and (counted := _STEP.search(text)):
        return Ending("cut-off", step, f"at {counted[1].lower()} {counted[2]}")
    return Ending("unclear")
