"""Finds what the cells of a Jupyter notebook printed. Their source, their Markdown and their images are left out."""

import re
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from ddp_watch.analyzer.reading.exports.lazy_json import ARRAYS, OBJECTS, WINDOW, LongString, PlainText, read_documents
from ddp_watch.analyzer.reading.exports.records import Record, unwrapped

_JSON_LINE = re.compile(r'^\{".*', re.MULTILINE)
_NAME_CHARACTERS = 2000


def is_notebook(head: str) -> bool:
    """Returns whether a text starts with a notebook. Megabytes of widgets' state may stand before its cells."""
    for key, value in _members(next(read_documents([head]), None)):
        if key == "cells":
            return any(name == "cell_type" for cell in _items(value) for name, _ in _members(cell))
        if key == "nbformat" and value == 4:
            return True
        if key == "metadata" and any(name in ("kernelspec", "colab", "widgets") for name, _ in _members(value)):
            return True
    return False


def read_records(texts: Iterable[str]) -> Iterator[Record]:
    """Yields the outputs from the first cell to the last, each with its cell's number as the writer."""
    numbers = count(1)
    for document in read_documents(texts):
        if isinstance(document, PlainText):
            yield Record(document)
        for key, value in _members(document):
            if key == "cells":
                for cell in _items(value):
                    number = next(numbers)
                    for name, member in _members(cell):
                        if name == "outputs":
                            yield from _cell_records(member, f"cell-{number}")
            # After damage, such as a merge conflict, each cell or output is a document of its own.
            elif key == "outputs":
                yield from _cell_records(value, "")
            else:
                yield from _whole_lines(_member_texts(key, value), "")


def _members(value: Any) -> Iterable[tuple[str, Any]]:
    return value.items() if isinstance(value, OBJECTS) else ()


def _items(value: Any) -> Iterable[Any]:
    return value if isinstance(value, ARRAYS) else ()


def _cell_records(outputs: Any, writer: str) -> Iterator[Record]:
    return _whole_lines(_cell_texts(outputs), writer)


def _cell_texts(outputs: Any) -> Iterator[str]:
    """Yields a cell's outputs in pieces. A line that one output of a stream leaves open goes on in the next."""
    stream, is_open = None, False
    for output in _items(outputs):
        # In an output that is too long to hold, the stream's name may come after its text.
        name = output.get("name") if isinstance(output, dict) else None
        if is_open and (name is None or name != stream):
            yield "\n"
            is_open = False
        stream = name
        for text in filter(None, _output_texts(output)):
            is_open = not text.endswith("\n")
            yield text


def _output_texts(output: Any) -> Iterator[str]:
    error: dict[str, str] = {}
    has_traceback = False
    for key, value in _members(output):
        if key in ("ename", "evalue"):
            error[key] = value.ends(_NAME_CHARACTERS) if isinstance(value, LongString) else str(value)
        elif key == "traceback":
            has_traceback = isinstance(value, list) and bool(value)
        yield from _member_texts(key, value)
    # A traceback ends with the exception, unless it is missing or cut off.
    if "ename" in error and not has_traceback:
        yield f"{error['ename']}: {error.get('evalue', '')}\n"


def _member_texts(key: str, value: Any) -> Iterator[str]:
    if key == "text":
        yield from _strings(value)
    elif key == "traceback":
        for entry in _items(value):
            yield from _strings(entry)
            yield "\n"
    elif key == "data":
        for kind, content in _members(value):
            if kind == "text/plain":
                yield from _strings(content)


def _strings(value: Any) -> Iterator[str]:
    """Yields the pieces of a text, which a notebook holds as one string or as a list of them."""
    for part in value if isinstance(value, ARRAYS) else [value]:
        if isinstance(part, LongString):
            yield from part.parts
        elif isinstance(part, str):
            yield part


def _whole_lines(texts: Iterable[str], writer: str) -> Iterator[Record]:
    held = ""
    for text in texts:
        held += text
        if len(held) > WINDOW:
            end = held.rfind("\n") + 1 or held.rfind("\r") + 1 or len(held)
            yield _record(held[:end], writer)
            held = held[end:]
    if held:
        yield _record(held, writer)


def _record(text: str, writer: str) -> Record:
    # The parser unwraps a line of JSON only if it has no prefix.
    return Record(_JSON_LINE.sub(lambda line: unwrapped(line[0]).removesuffix("\n"), text), writer)
