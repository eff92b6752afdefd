"""The languages that the bot writes and reads. Each is one file in texts/."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import msgspec

from ddp_watch.analyzer.diagnosis import Diagnosis

_TEXTS = Path(__file__).with_name("texts")
_MIN_LETTERS = 4
_LATIN_WORD = re.compile(r"(?<![\w./\\=-])[A-Za-z]{2,}(?![\w/\\=-])")
_PATH = re.compile(r"(?:[A-Za-z]:\\|(?<![^\s\"'(])~?/)\S+")


class Language(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """English has no `script`, `causes` or `rules`, because it is the default and the rules are written in it."""

    frame: Mapping[str, str]
    words: Mapping[str, str]
    topics: Mapping[str, str]
    script: Mapping[str, str] = {}
    causes: Mapping[str, tuple[str, str]] = {}
    rules: Mapping[str, tuple[str, str]] = {}

    def say(self, name: str, **values: str) -> str:
        return self.frame[name].format(**values)

    def cause_and_first_step(self, diagnosis: Diagnosis) -> tuple[str, str] | None:
        return self.rules.get(diagnosis.signature or "") or self.causes.get(diagnosis.cause)


@cache
def languages() -> dict[str, Language]:
    return {file.stem: msgspec.toml.decode(file.read_bytes(), type=Language) for file in sorted(_TEXTS.glob("*.toml"))}


def language_of(prose: str) -> Language:
    """Returns the language that a person writes in. A name or a path in another script does not decide it."""
    prose = _PATH.sub(" ", prose)
    for language in languages().values():
        if language.script:
            letters = len(re.findall(language.script["letters"], prose))
            foreign = len(re.findall(language.script.get("foreign", "(?!)"), prose))
            if letters >= max(_MIN_LETTERS, len(_LATIN_WORD.findall(prose)) / 2, 10 * foreign):
                return language
    return languages()["en"]


def says(kind: str, text: str) -> bool:
    """Returns whether the text has one of the `words` of a kind, in any language."""
    return any(re.search(language.words[kind], text) for language in languages().values())


def topics_in(text: str) -> set[str]:
    return {name for one in languages().values() for name, pattern in one.topics.items() if re.search(pattern, text)}
