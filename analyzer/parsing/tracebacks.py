"""Reads Python's exceptions from an excerpt, one writer at a time: plain, chained, nested, rich, loguru and IPython."""

from functools import lru_cache

from msgspec import Struct, field

from ddp_watch.analyzer.parsing.parsed_excerpt import ParsedExcerpt
from ddp_watch.analyzer.parsing.segments import FRAME, Segment
from ddp_watch.analyzer.parsing.shapes import Memo
from ddp_watch.analyzer.patterns import compile_late

_LIBRARY = compile_late(
    r"(?:site|dist)-packages/|_ddp_watch_hook/|^<|/[Ll]ib(?:64)?/python\d|(?i:python[\d.]*|envs/[^/]+|conda3?)/[Ll]ib/"
    r"|(?:^|/[Ll]ib/)(?:multiprocessing/|runpy\.py|threading\.py)|/bin/[\w-]+$|/Scripts/|(?:^|/)torch/|/torchinductor_"
    r"|\.egg/|\.p(?:yx|xi)$|/\.cache/|/\.triton/"
)
# These are often run from a checkout, outside site-packages.
_PACKAGE = compile_late(
    r".*(?:(?:site|dist)-packages/(\w+)|/(torch)/|/src/(transformers|accelerate|diffusers|datasets|peft|lightning)/"
    r"|/(vllm|deepspeed|apex|torch_npu)/(?:\4/|(?=(?:v1|engine|runtime|distributed|model_executor|worker|ops)/))"
    r"|/(sglang)/srt/|/(megatron)/core/)"
)
# A released library seldom has these faults, so in a checkout they come from the user's own edit.
_SLIP = compile_late(r"(?:Name|UnboundLocal|Syntax|Indentation)Error")
_ENTRY_POINTS = frozenset({"<module>", "_run_module_as_main", "_bootstrap", "_wrap", "spawn_main"})
# After frames, an exception needs neither a message nor a name that ends in Error.
_ANY_EXCEPTION = compile_late(
    r"(?:(?:[a-z_]\w*\.)+[A-Za-z_]\w*|[A-Z](?=\w*[a-z][A-Z]\w)\w+|[A-Z]+Error|Exception)(?:: |:?$)"
)
_RAISE = compile_late(r"\braise (\w+)")
_SPAWNED_RANK = compile_late(r"-- Process (\d{1,7}) terminated")
_CLEANUP = compile_late(r"destroy|clean_?up|tear_?down|shutdown")
_CONTINUATION_SEGMENTS = 4
_PATHS_KEPT = 2048


class Frame(Struct, frozen=True, gc=False):
    file: str
    line: int
    function: str
    source: str

    @property
    def path(self) -> str:
        return self.file.replace("\\", "/")

    @property
    def is_users(self) -> bool:
        return not _is_library(self.path)

    @property
    def package(self) -> str | None:
        """The library that the frame lies in, be it installed or a well-known one's checkout."""
        return _package_of(self.path)


@lru_cache(maxsize=_PATHS_KEPT)
def _is_library(path: str) -> bool:
    return _LIBRARY.search(path) is not None


@lru_cache(maxsize=_PATHS_KEPT)
def _package_of(path: str) -> str | None:
    match = _PACKAGE.match(path)
    return next(filter(None, match.groups())) if match else None


class Raised(Struct, eq=False):
    """One exception. `segments` are its message, and `chain` holds it with those that it wraps or is wrapped by.

    `caught` means that its traceback starts below the program's entry point, so the program printed it itself.
    `ignored` means that Python said so, as for an exception in `__del__`.
    """

    segments: list[Segment]
    frames: list[Frame]
    rank: int | None
    caught: bool
    ignored: bool
    chain: list["Raised"] = field(default_factory=list)

    @property
    def head(self) -> Segment:
        return self.segments[0]

    @property
    def message(self) -> str:
        return " ".join(segment.text for segment in self.segments if segment.line is self.head.line)

    @property
    def innermost(self) -> str:
        """The last frames as `raised_in` sees them: `path:function`, with forward slashes."""
        return " ".join(f"{frame.file}:{frame.function}" for frame in self.frames[-6:]).replace("\\", "/")

    @property
    def in_cleanup(self) -> bool:
        """Whether the program was tidying up after an earlier exception of the chain."""
        return self is not self.chain[0] and any(_CLEANUP.search(frame.function) for frame in self.frames)

    @property
    def location(self) -> str | None:
        """The innermost frame in the user's code, or failing that in a library's checkout."""
        in_checkout = None
        for raised in (self, *reversed(self.chain)):
            for frame in reversed(raised.frames):
                if frame.is_users and (not frame.package or _SLIP.match(self.head.text)):
                    return f"{frame.file}:{frame.line}"
                if frame.is_users and not in_checkout:
                    in_checkout = f"{frame.file}:{frame.line}"
        return in_checkout


class _Reader:
    def __init__(self) -> None:
        self.found: list[Raised] = []
        self._open: Raised | None = None
        self._reset()

    def _reset(self) -> None:
        self._frames: list[Frame] = []
        self._rank: int | None = None
        self._from_top = self._linked = self._ignored = False

    def read_all(self, segments: list[Segment]) -> None:
        for segment in segments:
            # Most of a log is plain output outside any traceback.
            if segment.kind not in ("text", "record") or self._open or self._frames:
                self._read(segment)

    def _read(self, segment: Segment) -> None:
        if self._open and self._continues(self._open, segment):
            self._open.segments.append(segment)
            return
        self._open = None
        if segment.kind == "frame":
            self._frames.append(Frame(*_PLACES[segment.text], segment.source))
        elif segment.kind == "header":
            self._frames, self._from_top = [], True
            self._linked |= segment.text.startswith("Original")
        elif segment.kind == "link":
            self._linked = True
            self._rank = int(match[1]) if (match := _SPAWNED_RANK.match(segment.text)) else None
        elif segment.kind == "ignored":
            self._ignored = True
        elif segment.kind == "exception" or (self._frames and self._names_an_exception(segment.text)):
            self._raise(segment)

    def _names_an_exception(self, text: str) -> bool:
        """A name of one word could be other output, such as `Epoch: 3`, unless the last frame raises it."""
        if _ANY_EXCEPTION.match(text):
            return True
        raised = _RAISE.search(self._frames[-1].source)
        return raised is not None and text.partition(":")[0] == raised[1]

    @staticmethod
    def _continues(raised: Raised, segment: Segment) -> bool:
        if len(raised.segments) > _CONTINUATION_SEGMENTS:
            return False
        return segment.kind == "text" or (segment.kind == "exception" and not segment.starts_line)

    def _raise(self, segment: Segment) -> None:
        caught = self._from_top and bool(self._frames) and self._frames[0].function not in _ENTRY_POINTS
        rank = self._rank if segment.rank is None else segment.rank
        raised = Raised([segment], self._frames, rank, caught, self._ignored)
        if self._linked and self.found:
            previous = self.found[-1]
            raised.chain = previous.chain
            raised.ignored |= previous.ignored
            # A chain escapes as a whole, whichever of its members shows the entry point.
            raised.caught = caught and previous.caught
            for member in raised.chain:
                member.caught = raised.caught
        raised.chain.append(raised)
        self.found.append(raised)
        self._open = raised
        self._reset()


def _place(text: str) -> tuple[str, int, str]:
    match = FRAME.match(text)
    assert match, "a frame segment is a match of FRAME"
    file, line, *function = (group for group in match.groups() if group)
    return file, int(line), "".join(function)


_PLACES = Memo(_place, megabytes=4)  # Every rank prints the same frames.


def read_exceptions(parsed: ParsedExcerpt) -> list[Raised]:
    found = []
    for segments in parsed.by_writer.values():
        reader = _Reader()
        reader.read_all(segments)
        found += reader.found
    return sorted(found, key=lambda raised: raised.head.order)
