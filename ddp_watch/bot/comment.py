"""The text of the bot's comment, and the hidden marker that it begins with."""

import hashlib
import re
from collections.abc import Sequence

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.bot.markdown import fenced, inline

_QUOTATION = re.compile(r"(?m)(?:^>.*\n?)+")
_MARKER = re.compile(r"(?m)^<!-- ddp-watch (?P<cause>[a-z0-9-]+) [0-9a-f]+ -->")
_COMMAND = re.compile(r"(?P<words>.*): `(?P<command>[^`]+)`\.?")
_HARMLESS = re.compile(r"Line \d+ is harmless: (.*)")
_CUT_PATH = re.compile(r"^\.\.\.\S*(?: \S*[\\/]\S*)*")
_MOST_FIXES = 3
_MOST_NOTES = 2


def marker_of(body: str) -> re.Match[str] | None:
    """Only at the start of a line, where a quotation of the comment does not have it."""
    return _MARKER.search(body)


def without_quoted_answers(body: str) -> str:
    """Also those of an earlier wording, whose lines would bring the earlier diagnosis back."""
    return _QUOTATION.sub(lambda quoted: "" if "**Cause:**" in quoted[0] else quoted[0], body)


def says_the_same(old: str, new: str) -> bool:
    """By the marker, so that a maintainer's edit stays until there is something new to say."""
    return new.partition("\n")[0] in old


def answer_text(diagnosis: Diagnosis, skip_label: str) -> str:
    # A line that was cut can begin with the rest of a home folder's name.
    lines = [_CUT_PATH.sub("...", item.text) for item in sorted(diagnosis.evidence, key=lambda item: item.line)]
    notes = [match[1] for note in diagnosis.harmless if (match := _HARMLESS.fullmatch(note))]
    parts = [
        f"**Cause:** {inline(diagnosis.summary)}",
        fenced(lines[-2:]),
        "**What to do**",
        "\n".join(map(_item, _fixes(diagnosis.advice))),
        *(f"**A harmless warning in your log:** {inline(note)}" for note in notes[:_MOST_NOTES]),
        f"<sub>This is an automatic answer by ddp-watch (`{diagnosis.cause}`), and it may be wrong. "
        f"Maintainers can stop it here with the label `{skip_label}`.</sub>",
    ]
    return _marked(diagnosis.cause, "\n\n".join(parts))


def withdrawal_text() -> str:
    return _marked(
        "none", "<sub>ddp-watch withdrew its automatic answer: the issue no longer shows that failure.</sub>"
    )


def _marked(cause: str, text: str) -> str:
    return f"<!-- ddp-watch {cause} {hashlib.sha256(text.encode()).hexdigest()[:12]} -->\n{text}"


def _fixes(advice: Sequence[str]) -> list[str]:
    """The first few, among them one to paste if there is any."""
    chosen = list(advice[:_MOST_FIXES])
    if not any("`" in item for item in chosen):
        chosen[-1:] = [item for item in advice if "`" in item][:1] or chosen[-1:]
    return chosen


def _item(advice: str) -> str:
    match = _COMMAND.fullmatch(advice)
    if not match:
        return f"- {inline(advice)}"
    return f"- {inline(match['words'])}:\n{fenced([match['command']], '  ')}"
