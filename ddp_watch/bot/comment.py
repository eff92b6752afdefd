"""The text of the bot's comments."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ddp_watch.analyzer.diagnosis import Diagnosis, HarmlessNote
from ddp_watch.analyzer.fingerprints import fingerprint_of
from ddp_watch.analyzer.redact import redact
from ddp_watch.bot.languages import Language, languages
from ddp_watch.bot.markdown import fenced, inline
from ddp_watch.bot.markers import marker
from ddp_watch.bot.web_uis import WebUi, batch_lines
from ddp_watch.signatures.causes import NONE, UNKNOWN

Missing = Literal["screenshot", "launcher"]

_COMMAND = re.compile(r"(?P<words>.*): `(?P<command>[^`]+)`\.?")
_CUT_PATH = re.compile(r"^\.\.\.\S*(?: \S*[\\/]\S*)*")
_MAX_FIXES = 3
_MAX_NOTES = 2
_WARNING_WIDTH = 200


@dataclass(frozen=True)
class Reporter:
    """What an issue tells about its author: their language, how they start the program, and what they have tried."""

    language: Language = field(default_factory=lambda: languages()["en"])
    web_ui: WebUi | None = None
    tried: Sequence[str] = ()


@dataclass(frozen=True)
class Project:
    """What the maintainers have set. `faq` maps causes and rules to pages, and `source` is where to get ddp-watch."""

    skip_label: str
    faq: Mapping[str, str] = field(default_factory=dict)
    source: str | None = None


def answer_text(diagnosis: Diagnosis, reporter: Reporter, project: Project, first: int | None = None) -> str:
    """Returns the comment that explains a diagnosis. `first` is the earliest issue with the same failure."""
    say = reporter.language.say
    parts = [*_cause(diagnosis, reporter), *_what_to_do(diagnosis, reporter, project), *_harmless(diagnosis, reporter)]
    if page := project.faq.get(diagnosis.signature or "") or project.faq.get(diagnosis.cause):
        parts.append(say("faq", url=f"<{page}>"))
    footer = f"<sub>{say('footer', cause=f'`{diagnosis.cause}`', label=f'`{project.skip_label}`')}</sub>"
    # The link is left out of the marker, so that an answer can be found unchanged without looking for duplicates.
    hidden = marker(diagnosis.cause, "\n\n".join([*parts, footer]), fingerprint_of(diagnosis), first)
    link = [say("duplicate", issue=f"#{first}")] if first else []
    return f"{hidden}\n" + "\n\n".join([*parts, *link, footer])


def request_text(missing: Missing, reporter: Reporter, project: Project) -> str:
    """Returns the comment that asks for the lines of the log that an issue lacks."""
    language = reporter.language
    how = language.say("ask_how_in_web_ui" if reporter.web_ui else "ask_how")
    footer = language.say("ask_footer", label=f"`{project.skip_label}`")
    text = f"{language.say(f'ask_{missing}')}\n\n{how}\n\n<sub>{footer}</sub>"
    return f"{marker(UNKNOWN, text)}\n{text}"


def withdrawal_text(language: Language) -> str:
    """Returns the text that replaces an answer when the issue no longer shows its failure."""
    text = f"<sub>{language.say('withdrawal')}</sub>"
    return f"{marker(NONE, text)}\n{text}"


def _cause(diagnosis: Diagnosis, reporter: Reporter) -> Iterator[str]:
    say, translated = reporter.language.say, reporter.language.cause_and_first_step(diagnosis)
    if translated:
        yield f"{say('cause')} {translated[0]} ({inline(diagnosis.summary)})"
    else:
        yield f"{say('cause')} {inline(diagnosis.summary)}"
    yield fenced([_quoted(item.text) for item in sorted(diagnosis.evidence, key=lambda item: item.line)][-2:])
    if translated and not _skips_the_first(diagnosis, reporter):
        yield f"{say('first_step')} {translated[1]}"


def _quoted(line: str) -> str:
    """A line that was cut can begin with the rest of a home folder's name."""
    return _CUT_PATH.sub("...", line)


def _skips_the_first(diagnosis: Diagnosis, reporter: Reporter) -> bool:
    return any(item in reporter.tried for item in diagnosis.advice[:1]) and len(reporter.tried) < len(diagnosis.advice)


def _what_to_do(diagnosis: Diagnosis, reporter: Reporter, project: Project) -> Iterator[str]:
    say, web_ui = reporter.language.say, reporter.web_ui
    untried = [item for item in diagnosis.advice if item not in reporter.tried]
    # A fix that was tried stays, since it may only have been put in the wrong place.
    fixes = [*_fixes(untried), *reporter.tried[:1]] if untried else _fixes(diagnosis.advice)
    yield say("what_to_do")
    if _skips_the_first(diagnosis, reporter):
        yield say("tried")
    elif reporter.tried and not untried:
        yield say("tried_all")
    yield "\n".join(_item(advice, reporter) for advice in fixes)
    if any("`ddp-watch " in advice for advice in fixes):
        command = "`py -m pip install .`" if web_ui else "`pip install .`"
        how = say(
            "get_it" if project.source else "get_it_without_source", source=f"<{project.source}>", command=command
        )
        yield f"{how}\n{say('start_it', file=f'`{web_ui.batch_file}`')}" if web_ui else how


def _fixes(advice: Sequence[str]) -> list[str]:
    """Returns the first few pieces of advice. If any piece has a command to paste, one of them does."""
    chosen = list(advice[:_MAX_FIXES])
    first_command = next((item for item in advice if "`" in item), None)
    if first_command is not None and first_command not in chosen:
        chosen[-1] = first_command
    return chosen


def _item(advice: str, reporter: Reporter) -> str:
    match = _COMMAND.fullmatch(advice)
    if not match:
        return f"- {inline(advice)}"
    if reporter.web_ui and reporter.web_ui.python and match["command"].startswith("pip install "):
        command = f"{reporter.web_ui.python} -m {match['command']}"
        return f"- {inline(match['words'])}. {reporter.language.say('own_python')}\n{fenced([command], '  ')}"
    if reporter.web_ui and (lines := batch_lines(match["command"])):
        where = reporter.language.say("in_batch_file", file=f"`{reporter.web_ui.batch_file}`")
        return f"- {inline(match['words'])}. {where}\n{fenced(lines, '  ')}"
    return f"- {inline(match['words'])}:\n{fenced([match['command']], '  ')}"


def _harmless(diagnosis: Diagnosis, reporter: Reporter) -> Iterator[str]:
    for note in [note for note in diagnosis.harmless if isinstance(note, HarmlessNote)][:_MAX_NOTES]:
        yield f"{reporter.language.say('harmless')} {inline(note.explanation)}"
        line = redact(note.quoted.strip())
        yield fenced([line if len(line) <= _WARNING_WIDTH else f"{line[:_WARNING_WIDTH].rpartition(' ')[0]} ..."])
