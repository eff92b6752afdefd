"""Rules out a match by the plain phrases in a pattern, which is much quicker than compiling and running it."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TypeAlias

# A pattern is a choice. A text can match only if it holds every phrase, and meets every choice, of one alternative.
_Choice: TypeAlias = "list[list[str | _Choice]]"

_TOKEN = re.compile(
    r"""(?P<word>\w{2,}(?!\s*[*+?{]))
      | (?P<letter>\\[^\w\n]|[^\\\[(){|*+?.^$])
      | (?P<other>\\[dDwWsSbBAZnrt]|[.^$]|\[\^?(?:\\.|[^\\\[\]])+\])
      | (?P<group>\((?:\?:|\?>|\?P<\w+>|(?![?*])))
      | (?P<opaque_group>\(\?(?:<?[=!]|i:))
      | (?P<repeat>(?:[*+?]|\{\d+(?:,\d*)?\})[+?]?)
      | (?P<bar>\|) | (?P<end>\)) | (?P<unknown>.)""",
    re.VERBOSE | re.DOTALL,
)
_VERBOSE = "(?x)"
_ANYTHING: _Choice = [[]]
_MIN_PHRASE = 3


def may_match(pattern: str, text: str) -> bool:
    """Returns False only if the pattern cannot match anywhere in the text."""
    return _is_met(_needs(pattern), text)


def _is_met(choice: _Choice, text: str) -> bool:
    for needs in choice:
        for need in needs:
            if not (need in text if isinstance(need, str) else _is_met(need, text)):
                break
        else:
            return True
    return False


@cache
def _needs(pattern: str) -> _Choice:
    """Reads only the common syntax. A pattern with any other may match anything."""
    is_verbose = pattern.startswith(_VERBOSE)
    tokens = [(token.lastgroup, token[0]) for token in _TOKEN.finditer(pattern.removeprefix(_VERBOSE))]
    if any(kind == "unknown" or (is_verbose and text == "#") for kind, text in tokens):
        return _ANYTHING
    return _read_choice((kind, text) for kind, text in tokens if not (is_verbose and text.isspace()))


def _read_choice(tokens: Iterator[tuple[str | None, str]]) -> _Choice:
    """Reads up to the end of a group. An item is text, an inner choice, or None if nothing is known of it."""
    alternatives: list[list[str | _Choice | None]] = [[]]
    for kind, text in tokens:
        items = alternatives[-1]
        if kind == "end":
            break
        if kind == "word":
            items.append(text)
        elif kind == "letter":
            items.append(text[-1])
        elif kind == "bar":
            alternatives.append([])
        elif kind == "repeat":
            items[-1:] = [None]
        elif kind == "other":
            items.append(None)
        else:
            inner = _read_choice(tokens)
            items.append(inner if kind == "group" else None)
    return [_joined(items) for items in alternatives]


def _joined(items: "list[str | _Choice | None]") -> "list[str | _Choice]":
    """Joins letters into phrases, and leaves out what any text meets."""
    needs: list[str | _Choice] = []
    phrase = ""
    for item in (*items, None):
        if isinstance(item, str):
            phrase += item
            continue
        if len(phrase) >= _MIN_PHRASE:
            needs.append(phrase)
        phrase = ""
        if item and all(item):
            needs.append(item)
    return needs
