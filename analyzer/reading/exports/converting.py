"""Chooses the reader for an export, and writes its records as the lines of a log."""

import codecs
import io
import re
import time
import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache

from ddp_watch.analyzer.reading.decoding import Transcoder
from ddp_watch.analyzer.reading.exports import notebooks, services, tables
from ddp_watch.analyzer.reading.exports.ordering import in_time_order
from ddp_watch.analyzer.reading.exports.records import Record
from ddp_watch.analyzer.reading.exports.times import NANOSECONDS

_CHUNK_CHARACTERS = 256 * 1024
_LABEL_CHARACTERS = 40  # The parser takes no longer label.


def converted(head: bytes, chunks: Iterator[bytes], name: str, *, is_json: bool) -> Iterator[bytes]:
    """Returns the chunks of the log if `head`, with which `chunks` begin, is that of an export, and else `chunks`."""
    start = "".join(_decoded([head]))
    if is_json and notebooks.is_notebook(start):
        return _written(notebooks.read_records(_decoded(chunks)))
    reader = services if is_json else tables
    if source := reader.source_of(start):
        records = reader.read_records(_decoded(chunks))
        return _written(in_time_order(records, name, usually_newest_first=source.is_newest_first))
    return chunks


def _decoded(chunks: Iterable[bytes]) -> Iterator[str]:
    transcoder = Transcoder()
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    for chunk in chunks:
        # Files that were joined have a byte order mark each.
        yield decoder.decode(transcoder.convert(chunk)).replace("\ufeff", "")
    yield decoder.decode(transcoder.held_back(), final=True).replace("\ufeff", "")


def _written(records: Iterable[Record]) -> Iterator[bytes]:
    texts: list[str] = []
    size = 0
    for record in records:
        prefix = "" if record.time is None else _stamp(record.time // NANOSECONDS)
        if record.writer:
            prefix += _label(record.writer)
        # With this `newline`, each redraw of a progress bar is a line too.
        for line in io.StringIO(record.text.removesuffix("\n") + "\n", newline=""):
            texts.append(line if line[0] in "\r\n" else prefix + line)
            size += len(texts[-1])
            if size >= _CHUNK_CHARACTERS:
                yield _encoded(texts)
                texts, size = [], 0
    if texts:
        yield _encoded(texts)


def _encoded(texts: list[str]) -> bytes:
    # JSON can spell lone surrogates, and NULs that would make the log look like UTF-16.
    return "".join(texts).encode("utf-8", "replace").replace(b"\0", b"")


@lru_cache(maxsize=16)
def _stamp(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ ", time.gmtime(seconds))


@lru_cache(maxsize=4096)
def _label(writer: str) -> str:
    """Returns a prefix in the form of `torchrun --tee`. A name that is too long ends in its checksum."""
    label = re.sub(r"[^\w/.-]+", "-", writer, flags=re.ASCII)
    if len(label) > _LABEL_CHARACTERS:
        label = f"{label[: _LABEL_CHARACTERS - 9]}.{zlib.crc32(label.encode()):08x}"
    return f"[{label}]: "
