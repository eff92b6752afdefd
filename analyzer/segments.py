"""Cuts lines into segments, each one message of one writer, and drops the source code that tracebacks echo.

A message can start in mid-line: after a progress bar, inside another rank's line, or in a log pasted as one line.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ddp_watch.analyzer.lines import Line
from ddp_watch.analyzer.prefixes import labels_in, prefix_length, rank_in

Kind = Literal["header", "frame", "exception", "link", "ignored", "record", "text"]

FRAME = re.compile(
    r'File "(?P<file>[^"]{1,500})", ?line (?P<line>\d{1,9})(?:,? +in (?P<function>[\w.<>]+))?'
    r"|File (?P<cell_file>\S{1,500}):(?P<cell_line>\d{1,9}), in (?P<cell_function>[\w.<>]+)"
    r"|│ ?(?P<rich_file>[^│ ][^│]{0,500}?):(?P<rich_line>\d{1,9}) in (?P<rich_function>[\w.<>]+)"
)
_STARTS = {
    "header": r"(?:Original )?Traceback \(most recent call last\)",
    "link": r"During handling of the above exception|The above exception was the direct cause"
    r"|-- Process \d+ terminated with the following error",
    "ignored": r"Exception ignored (?:in|on|while)|--- Logging error ---|Error in atexit\._run_exitfuncs",
    "exception": r"(?:[a-z_]\w{0,40}\.){0,8}(?:_?[A-Z]\w{0,60}(?:Error|Exception)(?:\(\w+\))?|Exception):(?!:)",
    "record": r"\[[WEIF](?:\d{3,4} \d| \S+:\d+\])|(?<!NCCL )(?:INFO|WARNING|ERROR|CRITICAL)[: ]"
    r"|[\w.-]{1,64}:\d+:\d+ \[\d+\] |terminate called|s(?:run|lurmstepd)[\w-]{0,64}: |Exception raised from "
    r"|Process \w+-\d+:|Exception in thread |\S{1,300}\.py:\d+: \w*Warning: ",
}
_KIND = re.compile("|".join(f"(?P<{kind}>{start})" for kind, start in _STARTS.items()))
_KINDS: dict[str | None, Kind] = {
    "header": "header", "link": "link", "ignored": "ignored", "exception": "exception", "record": "record",
}  # fmt: skip
_BREAK = re.compile(
    r'File "|\[(?:rank|default)\d+\]:|(?<!Original )Traceback \(most|(?<=[\])])\[[WEF][\d ]'
    rf"|(?:(?<=[\s\]])|(?<=/s\))|(?<=\dit))(?:{'|'.join(_STARTS.values())}"
    r"|\([^()]{0,100}pid=\d+|[WEI]\d{4} \d\d:|\[?\d{4}-\d\d-\d\d[T ]\d\d:|│ ?\S{1,300}:\d+ in )"
)
_MAY_BREAK = re.compile(r'File "|Error|Exception|Traceback|\]:|\[[WEF]|WARN|ERROR|terminate|error: ')
_CODE = re.compile(
    r"(?:raise|assert|return|if|elif|with|for|while|yield|await|except|import|from) "
    r"|[\w.\[\], *]{1,100} [-+*/]?= |[\w.]{1,100}\((?!\): )|[~^]+(?: |$)"
)
# rich's, IPython's and loguru's listings of source lines and of variables.
_LISTING = re.compile(r"│ +(?:❱ *)?\d+ |│ +[│╭╰]|[│ ]*└ |[│ ]+$|-+> +\d+ | {2,8}\d{1,5} {2,}\S|warnings\.warn\(")


@dataclass(slots=True)
class Segment:
    """`order` sorts the segments of a log as they were written; `writer` is the same for those of one process."""

    line: Line
    order: tuple[int, int]
    kind: Kind
    text: str
    writer: tuple[str, ...]
    rank: int | None
    starts_line: bool


class Segmenter:
    def __init__(self) -> None:
        self.segments: list[Segment] = []
        # For each writer whose last line was a frame, the column of that frame.
        self._frame_columns: dict[tuple[str, ...], int] = {}

    def add(self, line: Line) -> None:
        start = prefix_length(line.text)
        prefix, body = line.text[:start], line.text[start:]
        labels, rank = labels_in(prefix), rank_in(prefix)
        if not body.strip() or self._is_echo(labels, body):
            return
        for index, piece in enumerate(_pieces(body.strip())):
            if index and (start := prefix_length(piece)):
                if inner := labels_in(piece[:start]):
                    labels, rank = inner, rank_in(piece[:start])
                piece = piece[start:]
            if text := " ".join(piece.split()):
                self._add_piece(line, text, labels, rank, starts_line=not index)
                if self.segments and self.segments[-1].kind == "frame" and self.segments[-1].line is line:
                    self._frame_columns[labels] = max(body.rfind("File "), 0)

    def _is_echo(self, labels: tuple[str, ...], body: str) -> bool:
        stripped = body.lstrip()
        if _LISTING.match(stripped) or (labels in self._frame_columns and _LISTING.match(body)):
            return True
        column = self._frame_columns.pop(labels, None)
        if column is None or FRAME.search(body):
            return False
        # By column, this also works behind a prefix that is not known.
        indented = body[column : column + 2].isspace() and not _KIND.match(body[column:].lstrip())
        if indented or _CODE.match(stripped):
            self._frame_columns[labels] = column
            return True
        return False

    def _add_piece(self, line: Line, text: str, labels: tuple[str, ...], rank: int | None, starts_line: bool) -> None:
        order = (line.offset, len(self.segments))
        if frame := FRAME.match(text):
            self.segments.append(Segment(line, order, "frame", frame[0], labels, rank, starts_line))
            rest = text[frame.end() :].lstrip()
            if rest and not _CODE.match(rest) and not rest.startswith(("│", "(")):
                self._add_piece(line, rest, labels, rank, starts_line=False)
            return
        start = _KIND.match(text)
        kind = _KINDS[start.lastgroup] if start else "text"
        if kind == "text" and self.segments and self._continues_last(labels):
            labels, rank = self.segments[-1].writer, self.segments[-1].rank
        self.segments.append(Segment(line, order, kind, text, labels, rank, starts_line))

    def _continues_last(self, labels: tuple[str, ...]) -> bool:
        # C++ labels only the first line of a message with its rank.
        last = self.segments[-1]
        return len(labels) < len(last.writer) and last.writer[: len(labels)] == labels


def _pieces(body: str) -> Iterator[str]:
    start = 0
    if _MAY_BREAK.search(body):
        position = max(1, first.end() if (first := _KIND.match(body)) else 0)
        while match := _BREAK.search(body, position):
            yield body[start : match.start()]
            start = match.start()
            position = max(match.end(), start + prefix_length(body[start : start + 400]))
            if position > match.end() or match[0].endswith("]:"):
                # A prefix and the start of its message stay together.
                position += 1 + len(body[position : position + 16]) - len(body[position : position + 16].lstrip())
    yield body[start:]


def segment_lines(lines: list[Line]) -> list[Segment]:
    segmenter = Segmenter()
    for line in lines:
        segmenter.add(line)
    return segmenter.segments
