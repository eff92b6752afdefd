"""Undoes what saving did to a log's lines: colours, JSON, escapes, carriage returns and hard wraps."""

import codecs
import json
import re
from itertools import accumulate, compress, count, islice, pairwise
from operator import attrgetter

from msgspec import Struct

from ddp_watch.analyzer.parsing.prefixes import prefix_length
from ddp_watch.analyzer.parsing.shapes import VARYING
from ddp_watch.analyzer.patterns import compile_late
from ddp_watch.analyzer.reading.excerpts import Excerpt

_CONTROL_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|[()][0-9A-B]|[=>78M])"
_ESCAPES = compile_late(_CONTROL_SEQUENCE)
# Colour codes also survive as text: through JSON, syslog, `cat -v` and a browser's clipboard.
_ESCAPES_OF_ANY_FORM = compile_late(
    rf"{_CONTROL_SEQUENCE}|(?:\\u001[bB]|\\x1[bB]|\\033|#033|\^\[|\ufffd|\u241b)\[[\d;]*[mK]"
)
_SPELT_ESCAPES = ("\\u001", "\\x1", "\\033", "#033", "^[", "\ufffd[", "\u241b")
_INVISIBLE = compile_late("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u2066-\u2069\ufeff]")
_TYPOGRAPHY = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u00a0": " ", "\u202f": " "}
# HTML also knows entities without a semicolon, but in a log `&region=` is part of a URL.
_ENTITY = compile_late(r"&#?\w{1,10};")
_JSON_FIELDS = ("log", "message", "msg", "MESSAGE", "textPayload")
_ESCAPED_TRACEBACK = compile_late(r"\\n(?: +File \\?\"|Traceback \(|[\w.]{1,80}Error:)")
_BACKSLASHED = compile_late(r"\\([n\"'\\])")
_NEW_MESSAGE = compile_late(
    r"\s*File \"|Traceback \(|[\w.]+Error: |socket\.\w+: |\[[WEIF][\d ]|(?:INFO|WARNING|ERROR)\b|\S+:\d+:\d+ \["
    r"|frame #|[│╭╰]|[-=*]{8}"
)
_USUAL_WIDTHS = frozenset({60, 72, 79, 80, 100, 119, 120, 132, 160})
_MIN_WRAP_WIDTH = 40
_LONG_WORD = 16
_REDRAWS_KEPT = 2
_BAR_ENDINGS = ("it/s]", "s/it]")
_WHOLE_ENDINGS = ("│", "╮", "╯", *_BAR_ENDINGS)  # A box's lines, and a progress bar's, all have one width.
_TEXT = attrgetter("text")
_PLAIN_BYTES = bytes([9, 10, 13, *range(32, 127)]).translate(None, b"&\\#^")


class Line(Struct, frozen=True, gc=False):
    """One line of text. `number` is its line in the original file, and `offset` roughly its byte."""

    number: int
    offset: int
    text: str


def read_lines(excerpt: Excerpt) -> list[Line]:
    # UTF-16 that was appended to other text, or cut in mid-character, has lost its NULs but not its byte order mark.
    data = excerpt.data.replace(codecs.BOM_UTF16_LE, b"") if b"\xff" in excerpt.data else excerpt.data
    text = _plain(data.decode("utf-8", "replace"))
    saved = text.split("\n")
    # The first line of an excerpt is cut, and without its start a line of source code could pass for evidence.
    skipped = 1 if excerpt.offset and len(saved[0]) <= 1000 else 0
    offsets = accumulate([len(line) + 1 for line in saved], initial=excerpt.offset)
    numbered = islice(zip(count(excerpt.line), offsets, saved), skipped, None)
    if ("{" in text and '{"' in text) or ("\\" in text and "\\n" in text):  # One character is found much faster.
        lines = [Line(number, offset, part) for number, offset, line in numbered for part in _unpacked(line) if part]
    elif "\r" in text:
        lines = [Line(number, offset, part) for number, offset, line in numbered for part in _redraws(line) if part]
    else:
        lines = [Line(number, offset, line) for number, offset, line in numbered if line]
    return _unwrapped(lines)


def rejoined(data: bytes) -> bytes:
    """Returns the plain text on one line, twice: as if it was wrapped between words, and as if at a column."""
    text = _plain(data.decode("utf-8", "replace"))
    if "\\" in text:
        text = "\n".join([part for line in text.split("\n") for part in _unpacked(line)])
    plain = text.encode().replace(b"\r", b"")
    return plain.replace(b"\n", b" ") + b"\n" + plain.replace(b"\n", b"")


def _plain(text: str) -> str:
    if not (unusual := _unusual_characters(text)):
        return text
    if any(start[0] in unusual and start in text for start in _SPELT_ESCAPES):
        text = _ESCAPES_OF_ANY_FORM.sub("", text)
    elif "\x1b" in unusual:
        text = _ESCAPES.sub("", text)
        unusual = _unusual_characters(text)
    if "&" in unusual:
        import html

        # An escaped line break must not shift the numbers of the lines after it.
        text = _ENTITY.sub(lambda match: html.unescape(match[0]).replace("\n", " "), text)
        unusual = _unusual_characters(text)
    for typeset, plain in _TYPOGRAPHY.items():
        if typeset in unusual:
            text = text.replace(typeset, plain)
    if "\ufffd" in unusual:
        # A code page's characters are unknown, and this is how Windows writes those too.
        text = re.sub("\ufffd+", "?", text)
    return _INVISIBLE.sub("", text) if _INVISIBLE.search(unusual) else text


def _unusual_characters(text: str) -> str:
    """Returns the few characters that may need work, which are quicker to search than the whole text."""
    return text.encode().translate(None, _PLAIN_BYTES).decode()


def _unpacked(saved: str) -> list[str]:
    if saved.startswith('{"') and (message := _json_message(saved)) is not None:
        return _plain(message).splitlines()
    if "\\n" in saved and _ESCAPED_TRACEBACK.search(saved):
        return _BACKSLASHED.sub(lambda match: "\n" if match[1] == "n" else match[1], saved).splitlines()
    return _redraws(saved)


def _redraws(saved: str) -> list[str]:
    """Splits a line at its carriage returns, and leaves out the middle of a progress bar that is only redrawn."""
    parts = saved.split("\r")
    if len(parts) > 2 * _REDRAWS_KEPT + 1 and parts[_REDRAWS_KEPT].endswith(_BAR_ENDINGS):
        wordings = saved.encode().translate(None, VARYING).split(b"\r")
        if len(set(wordings[1:-1])) == 1:
            del parts[_REDRAWS_KEPT:-_REDRAWS_KEPT]
    return parts


def _json_message(saved: str) -> str | None:
    try:
        record = json.loads(saved)
    except (ValueError, RecursionError):
        return None
    message = next((record[name] for name in _JSON_FIELDS if isinstance(record.get(name), str)), None)
    # JSON can spell lone surrogates, which no later step could encode.
    return None if message is None else message.encode("utf-8", "replace").decode()


def _without_digits(text: str) -> bytes:
    return text.encode().translate(None, b"0123456789")


def _repeated_wordings(pairs: list[tuple[str, str]], width: int) -> set[bytes]:
    """Neighbours that differ only in their numbers, such as steps, can have one width without any wrap."""
    alike = [(text, following) for text, following in pairs if len(text) == len(following) == width]
    return {wording for text, following in alike if (wording := _without_digits(text)) == _without_digits(following)}


def _wrap_width(lines: list[Line]) -> int | None:
    widths = list(map(len, map(_TEXT, lines)))
    width = max(widths, default=0)
    if width not in _USUAL_WIDTHS and widths.count(width) < 2:
        return None
    is_full = map(width.__eq__, widths)
    full = [(line.text, following.text) for line, following in compress(pairwise(lines), is_full)]
    if whole := _repeated_wordings(full, width):
        full = [pair for pair in full if _without_digits(pair[0]) not in whole]
    if all(text.endswith(_WHOLE_ENDINGS) for text, _ in full):
        return None
    if width not in _USUAL_WIDTHS and (width < _MIN_WRAP_WIDTH or not _shows_a_wrap(full)):
        return None
    # Text that was wrapped between words fills a line only by chance, and must be joined with a space.
    # One column short is a hard wrap that has lost its closing space.
    short = [pair for pair in pairwise(lines) if 1 < width - len(pair[0].text) < _LONG_WORD]
    is_by_words = len(short) >= len(full) and sum(_wrapped_at_a_word(*pair, width) for pair in short) >= len(full)
    return None if is_by_words else width


def _shows_a_wrap(full: list[tuple[str, str]]) -> bool:
    """Returns whether the longest lines look wrapped.

    Ranks repeat each other, so a log's longest line often occurs several times without any wrap.
    """
    if len({_without_digits(text[-_LONG_WORD:]) for text, _ in full}) > 1:
        return True
    rests = {_without_digits(rest) for _, rest in full}
    return len(full) > 1 and len(rests) == 1 and not full[0][0].endswith(".")


def _wrapped_at_a_word(line: Line, following: Line, width: int) -> bool:
    is_too_long = len(following.text.partition(" ")[0]) >= width - len(line.text)
    return is_too_long and following.text[0].isalnum() and _continues(line.text, following.text)


def _unwrapped(lines: list[Line]) -> list[Line]:
    width = _wrap_width(lines)
    if width is None:
        return lines
    whole = _repeated_wordings([(one.text, following.text) for one, following in pairwise(lines)], width)
    joined: list[Line] = []
    previous = ""
    for line in lines:
        if len(previous) == width and _without_digits(previous) not in whole and _continues(previous, line.text):
            joined[-1] = Line(joined[-1].number, joined[-1].offset, joined[-1].text + line.text)
        else:
            joined.append(line)
        previous = line.text
    return joined


def _continues(previous: str, text: str) -> bool:
    if previous.endswith(_WHOLE_ENDINGS) or text[:5] == previous[:5] or _NEW_MESSAGE.match(text):
        return False
    # The rest of a wrapped line can look like a short label, such as `3: `, by chance.
    prefix = text[: prefix_length(text)]
    labelled_alike = _without_digits(previous).startswith(_without_digits(prefix))
    return not prefix or (len(prefix) < 7 and not labelled_alike)
