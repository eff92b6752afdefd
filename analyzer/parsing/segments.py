"""Cuts lines into segments, each one message of one writer, and drops the source code that tracebacks show.

A message can start in mid-line: after a progress bar, inside another rank's line, or in a log pasted as one line.
The patterns are tried on a line's shape, so none of them may tell one digit from another.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import eq
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ddp_watch.analyzer.parsing.lines import Line
from ddp_watch.analyzer.parsing.prefixes import labels_in, prefix_length, rank_in
from ddp_watch.analyzer.parsing.shapes import VARYING, Memo, shape_of
from ddp_watch.analyzer.patterns import compile_late

Kind = Literal["header", "frame", "exception", "link", "ignored", "record", "text"]
_Place = Literal["listing", "source", "message"]
BEFORE_THE_LOG, AFTER_THE_LOG = (-1, 0), (2**63, 0)  # These sort before and after every segment's `order`.

FRAME = compile_late(
    r'File "(?P<file>[^"]{1,500})", ?line (?P<line>\d{1,9})(?:,? +in (?P<function>[\w.<>]+))?'
    r"|File (?P<cell_file>\S{1,500}):(?P<cell_line>\d{1,9}), in (?P<cell_function>[\w.<>]+)"
    r"|(?:│ ?(?P<rich_file>[^│ ][^│]{0,500}?)|^(?:\? )?(?P<plain_file>\S{1,300}\.py))"
    r":(?P<rich_line>\d{1,9}) in (?P<rich_function>[\w.<>]+)"
)
_STARTS = {
    "header": r"(?:Original )?Traceback \(most recent call last\)",
    "link": r"During handling of the above exception|The above exception was the direct cause"
    r"|-- Process \d+ terminated with the following error",
    "ignored": r"Exception ignored (?:in|on|while)|--- Logging error ---|Error in atexit\._run_exitfuncs",
    "exception": r"(?:[a-z_]\w{0,40}\.){0,8}(?:_?[A-Z]\w{0,60}(?:Error|Exception)(?:\(\w+\))?|Exception):(?!:)"
    r"|socket\.(?:gaierror|herror|timeout): "
    r"|torch\._(?:inductor|dynamo)\.exc\.(?:TritonMissing|BackendCompilerFailed): "
    r"|(?<!except )(?:(?:[a-z_]\w{0,40}\.){1,8}Error|(?:re|struct|zlib|cv\d)\.error): ",
    "record": r"\[[WEIF](?:\d{3,4} \d| \S+:\d+\])|(?<!NCCL )(?:INFO|WARNING|ERROR|CRITICAL)[: ]"
    r"|[\w.-]{1,64}:\d+:\d+ \[\d+\] |terminate called|s(?:run|lurmstepd)[\w-]{0,64}: |Exception raised from "
    r"|Process \w+-\d+:|Exception in thread |\S{1,300}\.py:\d+: \w*Warning: ",
}
_KIND = compile_late("|".join(f"(?P<{kind}>{start})" for kind, start in _STARTS.items()))
# Every frame and every start begins like this, and most lines do not.
_MAY_HAVE_KIND = compile_late(r"[^\s:]*:|[│?\[-]|File|Orig|Trace|During|The|E[xrR]|INFO|WARN|CRIT|terminate|Process")
_ANY_START = compile_late(rf'(?<![A-Za-z\d_.])(?:{"|".join(_STARTS.values())}|File "[^"]{{1,500}}", ?line \d)')
_KINDS: dict[str | None, Kind] = {
    "header": "header", "link": "link", "ignored": "ignored", "exception": "exception", "record": "record",
}  # fmt: skip
_BREAK = compile_late(
    r'File "|\[[a-z]{1,20}\d+(?::\d+)?\]:(?!\d)|(?<!Original )Traceback \(most|(?<=[\])])\[[WEF][\d ]'
    rf"|(?:(?<=[\s\]])|(?<=[\]>]:)|(?<=\dit))(?:{'|'.join(_STARTS.values())}"
    r"|(?<!raise )(?<!except )(?:[a-z_]{1,40}\.){2,8}[A-Z]\w{0,60}Error(?: |$)"
    r"|\([^()]{0,100}pid=\d+|[WEI]\d{4} \d\d:|(?<![Aa][Tt] )\[?\d{4}-\d\d-\d\d[T ]\d\d:|│ ?\S{1,300}:\d+ in )"
)
# The search stops at each letter that an alternative begins with, so none begins with a common one.
_MAY_BREAK = compile_late(
    r'File "|Error|Exception|Traceback|\]:|\[[WEF]|WARN|ERROR|minate(?<=terminate)|: (?<=error: )'
)
# The commonest line that `_MAY_BREAK` finds, and one in which `_BREAK` cannot match.
_LONE_FRAME = compile_late(r'File "[\w./\\-]{1,500}", line \d{1,9}, in [a-z_<][\w<>]*')
_CODE = compile_late(
    r"(?:raise|assert|return|if|elif|with|for|while|yield|await|except|import|from) "
    r"|[\w.\[\], *]{1,100} [-+*/]?= |[\w.]{1,100}\((?!\): )|[~^]+(?: |$)"
    r"|(?:self|cls)\.[\w.]{1,100}: |[a-z_]\w{0,60}: [\w.]{1,60}(?:\[[^=]{1,100}\])?(?: \| \w{1,60}){0,4} = "
)
# In a log pasted as one line, an exception without a message follows the last frame's code.
_BARE_EXCEPTION = compile_late(r"(?<!raise)(?<!except)(?<!from|else)(?<! is)(?<![,(=]) ([A-Z]\w{0,60}Error)(?: |$)")
# ddp-watch's summary of a recovery repeats the failures of earlier attempts.
_RECAP = compile_late(r"ddp-watch: +(?:cause|evidence|changed|to make it permanent): ")
# rich's, IPython's and loguru's listings of source lines and of variables.
_LISTING = compile_late(
    r"│ +(?:❱ *)?\d+ |│ +[│╭╰].*│$|[│ ]*└ |[│ ]+$|-+> +\d+ | {2,8}\d{1,5} {2,}\S|warnings\.warn\("
    # rich's box in ASCII, or after a code page has lost its characters.
    r"|(?:\? +)?(?:[>?] *)?\d+ [|?] .*[|?]$"
)
_FLATTENED_LISTING = compile_late(r"│ +(?:❱ *)?\d+ .{0,300}?│(?= +[│╰])")
# VS Code's debugger prints the exception's name, its message on the next line, and then the frames, innermost first.
_DEBUGGER = compile_late(r"Exception has occurred: (\w{1,60}(?:Error|Exception))(?: +\(note: [^)]{1,200}\))?")
_RAISE = compile_late(
    r"""raise (?P<name>(?:\w{1,40}\.){0,8}[A-Z]\w{0,60}(?:Error|Exception))\( ?["'](?P<message>.{1,500})["'] ?\)"""
)
_BETWEEN_LITERALS = compile_late(r"""(["']) \1""")
_NO_WRITER = ((), None)
_CONTINUED_LINES = 20
_ALIKE_KEPT = 4
_LONG_RUN = compile_late(b"\x01{%d,}" % (2 * _ALIKE_KEPT))


class Segment(Struct, gc=False):
    """One message of one process.

    `order` sorts the segments of a log as they were written, and `writer` is the same for those of one process.
    `source` is the first line of code that a traceback shows under a frame.
    """

    line: Line
    order: tuple[int, int]
    kind: Kind
    text: str
    writer: tuple[str, ...]
    rank: int | None
    starts_line: bool
    source: str = ""


def message_start(text: str) -> int | None:
    """Returns where the first exception, traceback or log record in a line begins."""
    match = _ANY_START.search(text)
    return match.start() if match else None


class _Body(Struct, gc=False):
    """What the shape of a line tells about its text after the prefix.

    `kind` is None unless the text is one whole segment. `cuts` are where its later messages begin. Most
    lines are `is_plain`: one message that is no part of a traceback.
    """

    text: str
    kind: Kind | None
    cuts: tuple[int, ...]
    is_plain: bool
    is_dropped: bool
    is_single_spaced: bool
    needs_rewriting: bool
    closes_a_box: bool
    places: dict[int, _Place] | None = None

    def place_under_frame(self, column: int) -> _Place:
        """Returns what the line is when it follows a frame that starts at this column."""
        if self.places is None:
            self.places = {}
        if column not in self.places:
            self.places[column] = self._find_place(column)
        return self.places[column]

    def _find_place(self, column: int) -> _Place:
        text = self.text
        if _LISTING.match(text):
            return "listing"
        if ("File " in text or " in " in text) and FRAME.search(text):
            return "message"
        # By column, this also works behind a prefix that is not known.
        indented = text[column : column + 2].isspace() and not _KIND.match(text[column:].lstrip())
        return "source" if indented or _CODE.match(text.lstrip()) else "message"


def _read_body(text: str) -> _Body:
    stripped = text.strip()
    closes_a_box = "╯ " in stripped
    needs_rewriting = "has occurred: " in text or "╯ " in text
    is_listing = not closes_a_box and _LISTING.match(text.lstrip())
    is_dropped = bool(is_listing or not stripped or (text.startswith("ddp") and _RECAP.match(text)))
    is_single_spaced = "  " not in stripped and stripped.isprintable()
    may_break = _MAY_BREAK.search(stripped) and not _LONE_FRAME.fullmatch(stripped)
    cuts = tuple(_cuts(stripped)) if may_break else ()
    kind = None if cuts else _whole_kind(stripped if is_single_spaced else " ".join(text.split()))
    is_plain = kind in ("text", "record") and not (is_dropped or needs_rewriting)
    return _Body(text, kind, cuts, is_plain, is_dropped, is_single_spaced, needs_rewriting, closes_a_box)


def _whole_kind(text: str) -> Kind | None:
    """Returns the kind of one message, or None for a frame that has more text after it."""
    if not _MAY_HAVE_KIND.match(text):
        return "text"
    if frame := FRAME.match(text):
        return "frame" if frame.end() == len(text) else None
    return _KINDS[start.lastgroup] if (start := _KIND.match(text)) else "text"


def _read_shape(shape: bytes) -> tuple[int, bool, _Body]:
    """Returns the length of a line's prefix, whether that names a writer, and the rest."""
    text = shape.decode()
    if not (start := prefix_length(text)):
        return 0, False, _read_body(text)
    return start, _WRITERS[text[:start]] != _NO_WRITER, _BODIES[text[start:]]


_WRITERS: Memo[str, tuple[tuple[str, ...], int | None]] = Memo(lambda prefix: (labels_in(prefix), rank_in(prefix)))
_BODIES = Memo(_read_body, megabytes=16)
_SHAPES = Memo(_read_shape, megabytes=16)


class Segmenter:
    def __init__(self) -> None:
        self.segments: list[Segment] = []
        # For each writer whose last line was a frame, that frame and its column.
        self._open_frames: dict[tuple[str, ...], tuple[Segment, int]] = {}
        self._continued = 0  # How many messages in a row have taken their writer from the one before.

    def add_all(self, lines: Sequence[Line], shapes: Sequence[bytes]) -> None:
        segments, open_frames = self.segments, self._open_frames
        is_alone = True  # No labelled writer and no frame comes just before, which a line could belong to.
        for line, (start, is_labelled, known) in zip(lines, map(_SHAPES.__getitem__, shapes), strict=False):
            if is_alone and known.is_plain and not is_labelled:
                text = line.text[start:].strip() if known.is_single_spaced else " ".join(line.text[start:].split())
                segments.append(Segment(line, (line.offset, len(segments)), known.kind or "text", text, (), None, True))
            else:
                self._add(line, start, is_labelled, known)
                is_alone = () not in open_frames and not (segments and segments[-1].writer)

    def _add(self, line: Line, start: int, is_labelled: bool, known: _Body) -> None:
        body = line.text[start:]
        if known.needs_rewriting:
            body = _rewritten(body)
            known = _BODIES[shape_of(body).decode()]
        if known.is_dropped:
            return
        labels, rank = _WRITERS[line.text[:start]] if is_labelled else _NO_WRITER
        if labels in self._open_frames and self._is_source_line(labels, body, known):
            return
        segments = self.segments
        kind = known.kind
        if kind is None:
            self._add_pieces(line, body.strip(), known.cuts, labels, rank)
        else:
            if kind == "text" and segments and segments[-1].writer is not labels and self._continues_last(labels):
                labels, rank = segments[-1].writer, segments[-1].rank
            else:
                self._continued = 0
            text = body.strip() if known.is_single_spaced else " ".join(body.split())
            segments.append(Segment(line, (line.offset, len(segments)), kind, text, labels, rank, True))
        if segments and (last := segments[-1]).kind == "frame" and last.line is line:
            self._open_frames[last.writer] = last, max(body.rfind("File "), 0)

    def _add_pieces(
        self, line: Line, body: str, cuts: Sequence[int], labels: tuple[str, ...], rank: int | None
    ) -> None:
        first, *others = (body[start:end] for start, end in pairwise([0, *cuts, len(body)]))
        self._add_piece(line, first, labels, rank, starts_line=True)
        self._add_later_pieces(line, others, labels, rank)

    def _add_later_pieces(self, line: Line, pieces: list[str], labels: tuple[str, ...], rank: int | None) -> None:
        outer = labels, rank
        for piece in pieces:
            start = prefix_length(piece)
            prefix, text = piece[:start], piece[start:].strip()
            if inner := labels_in(prefix):
                labels, rank = inner, rank_in(prefix)
            elif prefix:
                labels, rank = outer
            after_frame = bool(self.segments) and self.segments[-1].kind == "frame"
            if not (after_frame and _CODE.match(text) and not _KIND.match(text)):
                # A time stamp in mid-line starts a new record.
                self._add_piece(line, text, labels, rank, plain="record" if prefix and not inner else "text")

    def _is_source_line(self, labels: tuple[str, ...], body: str, known: _Body) -> bool:
        if known.closes_a_box:
            return False
        frame, column = self._open_frames[labels]
        place = known.place_under_frame(column)
        if place == "message":
            del self._open_frames[labels]
            return False
        if place == "source" and not frame.source:
            frame.source = body.lstrip()
        return True

    def _add_piece(
        self,
        line: Line,
        piece: str,
        labels: tuple[str, ...],
        rank: int | None,
        *,
        starts_line: bool = False,
        plain: Kind = "text",
    ) -> None:
        if not (text := " ".join(piece.split())):
            return
        order = (line.offset, len(self.segments))
        if frame := FRAME.match(text):
            self.segments.append(Segment(line, order, "frame", frame[0], labels, rank, starts_line))
            rest = text[frame.end() :].lstrip()
            if _CODE.match(rest):
                source, *raised = _BARE_EXCEPTION.split(rest, maxsplit=1)
                self.segments[-1].source = source
                for part in raised:
                    self._add_piece(line, part, labels, rank)
            elif not (FRAME.match(rest) or rest.startswith(("│", "|", "?", "("))):
                self._add_piece(line, rest, labels, rank)
            return
        start = _KIND.match(text)
        kind = _KINDS[start.lastgroup] if start else plain
        if kind == "text" and self.segments and self._continues_last(labels):
            labels, rank = self.segments[-1].writer, self.segments[-1].rank
        else:
            self._continued = 0
        self.segments.append(Segment(line, order, kind, text, labels, rank, starts_line))

    def _continues_last(self, labels: tuple[str, ...]) -> bool:
        # C++ labels only the first line of a message with its rank. The program's own output soon follows it.
        last = self.segments[-1]
        self._continued += 1
        is_inside = len(labels) < len(last.writer) and last.writer[: len(labels)] == labels
        return is_inside and self._continued <= _CONTINUED_LINES


def _rewritten(body: str) -> str:
    if "has occurred: " in body:
        body = _DEBUGGER.sub(r"\1:", body)
    return _FLATTENED_LISTING.sub("", body) if "╯ " in body else body


def _cuts(body: str) -> Iterator[int]:
    """Yields where each message after the first begins."""
    position = max(1, first.end() if (first := _KIND.match(body)) else 0)
    while match := _BREAK.search(body, position):
        start = match.start()
        yield start
        position = max(match.end(), start + prefix_length(body[start : start + 400]))
        if position > match.end() or match[0].endswith("]:"):
            # A prefix and the start of its message stay together.
            position += 1 + len(body[position : position + 16]) - len(body[position : position + 16].lstrip())


def segment_lines(lines: list[Line]) -> list[Segment]:
    shapes = shape_of("\n".join([line.text for line in lines]))
    kept, kept_shapes = list(lines), shapes.split(b"\n")
    for middle in reversed(list(_middles_of_runs(lines, shapes))):
        del kept[middle], kept_shapes[middle]
    segmenter = Segmenter()
    segmenter.add_all(kept, kept_shapes)
    _read_closing_raise(segmenter.segments)
    return segmenter.segments


def _middles_of_runs(lines: list[Line], shapes: bytes) -> Iterator[slice]:
    """Yields the middle of each run of progress lines, which adds nothing to the run's ends."""
    wordings = shapes.translate(None, VARYING).split(b"\n")
    is_like_the_next = bytes(map(eq, wordings, wordings[1:]))
    for run in _LONG_RUN.finditer(is_like_the_next):
        text = lines[run.start()].text
        if not _MAY_BREAK.search(text) and "_RANK" not in text:  # A roll of ranks differs in its digits.
            yield slice(run.start() + _ALIKE_KEPT, run.end() + 1 - _ALIKE_KEPT)


def _read_closing_raise(segments: list[Segment]) -> None:
    """Lets a `raise` statement stand for its exception, where the text ends with it and shows no other."""
    end = len(segments) - (bool(segments) and segments[-1].text == "```")
    if not end:
        return
    last = segments[end - 1]
    match = _RAISE.fullmatch(last.source if last.kind == "frame" else last.text)
    if not match or any(segment.kind == "exception" for segment in segments):
        return
    del segments[end - (last.kind != "frame") :]
    text = f"{match['name']}: {_BETWEEN_LITERALS.sub('', match['message'])}"
    segments.append(replace(last, order=(last.order[0], len(segments)), kind="exception", text=text, source=""))
