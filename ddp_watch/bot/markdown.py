"""Writes untrusted text as Markdown that cannot mention, link, embed or break out of its code block."""

import re

from ddp_watch.analyzer.redact import hide_home_names, redact

_TOKEN = re.compile(r"`[^`]+`|[^\s`]+")
_WORD = re.compile(r"""(?P<before>[("']*)(?P<word>.*?)(?P<after>[)"'.,;:?]{0,4})""")
_PLAIN = re.compile(r"[^\W_]*(?:[-'(),.;%+][^\W_]*)*|>")
# An issue tracker makes links of these, though they hold no special character.
_LINKED = re.compile(r"(?i)www\.|[a-z\d]\.[a-z]{2}|[a-z]-\d|[0-9a-f]{7}")


def _clean(text: str) -> str:
    return hide_home_names(redact("".join(char if char.isprintable() else " " for char in text)))


def inline(text: str) -> str:
    """Returns the text with every word that an issue tracker could act on put into a code span."""
    pieces: list[str] = []
    end = 0
    text = _clean(text)
    for token in _TOKEN.finditer(text):
        piece = token[0] if token[0].startswith("`") else _word(token[0])
        # The backticks of two code spans that touch would be read as one longer mark.
        touches = bool(pieces) and pieces[-1].endswith("`") and piece.startswith("`")
        if pieces and (token.start() > end or touches):
            pieces.append(" ")
        pieces.append(piece)
        end = token.end()
    return "".join(pieces)


def _word(token: str) -> str:
    parts = _WORD.fullmatch(token)
    assert parts, "every part of the pattern may be empty"
    word, after = parts["word"], parts["after"]
    if word.count("(") > word.count(")") and after.startswith(")"):
        word, after = f"{word})", after[1:]
    if _PLAIN.fullmatch(word) and not _LINKED.search(word):
        return token
    return f"{parts['before']}`{word}`{after}"


def fenced(lines: list[str], indent: str = "") -> str:
    """Returns the lines as a fenced code block, which none of them can close."""
    inside = [re.sub(r"`{3,}|~{3,}", "'''", _clean(line)) for line in lines]
    return "\n".join(indent + line for line in ("```text", *inside, "```"))
