"""The text of the bot's comment, and the hidden marker that it begins with."""

import hashlib
import re
from collections.abc import Sequence

from ddp_watch.analyzer.diagnosis import Diagnosis, HarmlessNote
from ddp_watch.bot.markdown import fenced, inline
from ddp_watch.signatures.causes import NONE

_QUOTATION = re.compile(r"(?m)(?:^>.*\n?)+")
_MARKER = re.compile(r"(?m)^<!-- ddp-watch (?P<cause>[a-z0-9-]+) [0-9a-f]+ -->")
_COMMAND = re.compile(r"(?P<words>.*): `(?P<command>[^`]+)`\.?")
_CUT_PATH = re.compile(r"^\.\.\.\S*(?: \S*[\\/]\S*)*")
# Comments that are already posted begin their text with this, so it is a stored format and must not change.
_CAUSE_LABEL = "**Cause:**"
_MAX_FIXES = 3
_MAX_NOTES = 2


def marker_of(body: str) -> re.Match[str] | None:
    """Returns the marker in a comment. It must begin a line, which it does not in a quotation of the comment."""
    return _MARKER.search(body)


def without_quoted_answers(body: str) -> str:
    """Removes quotations of the bot's answers, whose log lines would bring an earlier diagnosis back."""
    return _QUOTATION.sub(lambda quoted: "" if _CAUSE_LABEL in quoted[0] else quoted[0], body)


def says_the_same(old: str, new: str) -> bool:
    """Returns whether two comments have the same marker. So a maintainer's edit stays until the answer changes."""
    return new.partition("\n")[0] in old


def answer_text(diagnosis: Diagnosis, skip_label: str) -> str:
    """Returns the comment that explains a diagnosis."""
    # A line that was cut can begin with the rest of a home folder's name.
    lines = [_CUT_PATH.sub("...", item.text) for item in sorted(diagnosis.evidence, key=lambda item: item.line)]
    notes = [note.explanation for note in diagnosis.harmless if isinstance(note, HarmlessNote)]
    parts = [
        f"{_CAUSE_LABEL} {inline(diagnosis.summary)}",
        fenced(lines[-2:]),
        "**What to do**",
        "\n".join(map(_item, _fixes(diagnosis.advice))),
        *(f"**A harmless warning in your log:** {inline(note)}" for note in notes[:_MAX_NOTES]),
        f"<sub>This is an automatic answer by ddp-watch (`{diagnosis.cause}`), and it may be wrong. "
        f"Maintainers can stop it here with the label `{skip_label}`.</sub>",
    ]
    return _marked(diagnosis.cause, "\n\n".join(parts))


def withdrawal_text() -> str:
    """Returns the text that replaces an answer when the issue no longer shows its failure."""
    return _marked(NONE, "<sub>ddp-watch withdrew its automatic answer: the issue no longer shows that failure.</sub>")


def _marked(cause: str, text: str) -> str:
    return f"<!-- ddp-watch {cause} {hashlib.sha256(text.encode()).hexdigest()[:12]} -->\n{text}"


def _fixes(advice: Sequence[str]) -> list[str]:
    """Returns the first few pieces of advice. If any piece has a command to paste, one of them does."""
    chosen = list(advice[:_MAX_FIXES])
    first_command = next((item for item in advice if "`" in item), None)
    if first_command is not None and first_command not in chosen:
        chosen[-1] = first_command
    return chosen


def _item(advice: str) -> str:
    match = _COMMAND.fullmatch(advice)
    if not match:
        return f"- {inline(advice)}"
    return f"- {inline(match['words'])}:\n{fenced([match['command']], '  ')}"
