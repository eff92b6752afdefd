"""Streams logs out of compressed files and archives. Nothing is unpacked to disk."""

import contextlib
import errno
import importlib
import io
import struct
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

from msgspec import Struct

from ddp_watch.analyzer.reading.decoding import SNIFF_BYTES, BinaryLogError, UnreadableLogError, is_binary, text_chunks
from ddp_watch.analyzer.reading.dumps import is_dump
from ddp_watch.analyzer.reading.exports import plain_log

# The modules that unpack are imported when a file needs them, since together they slow every start by a tenth.
if TYPE_CHECKING:
    import zipfile

# Training logs shrink 5 to 50 times, and gzip shrinks even one repeated line less than this.
MAX_EXPANSION = 1000
_ALWAYS_ALLOWED_BYTES = 256 << 20
READ_BYTES = 256 * 1024
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_COMPRESSIONS = {
    b"\x1f\x8b": "gzip",
    **{b"BZh%d1AY&SY" % level: "bz2" for level in range(1, 10)},
    b"\xfd7zXZ\0": "lzma",
    b"\x28\xb5\x2f\xfd": _ZSTD,
}
_MAX_EMPTY_READS = 8
_MAX_TIMESTAMP = 2**35


class ExpansionError(UnreadableLogError):
    """The input expands far more than any log does."""


class Entry(Struct, frozen=True):
    """A log, or a flight recorder's dump. `member` is its name within an archive, else empty.

    Read `chunks` before asking for the next.
    """

    member: str
    modified: float | None
    chunks: Iterator[bytes]


class _Stream(io.RawIOBase):
    """Wraps a source so that its first bytes can be inspected even in a pipe, and reports each read to `count`."""

    def __init__(self, source: Any, count: Callable[[int], None]) -> None:
        self._source, self._count = source, count
        self.head = b""
        while len(self.head) < SNIFF_BYTES and (more := source.read(SNIFF_BYTES - len(self.head))):
            self.head += more
        self._unread = io.BytesIO(self.head)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data: bytes = self._unread.read(size) or self._source.read(size)
        if len(data) < size and (rest := self._source.read(size - len(data))):
            data += rest
        self._count(len(data))
        return data


class _TarSource:
    """Raises at the end of the data. tarfile would otherwise read on for as long as a damaged header says."""

    def __init__(self, stream: _Stream) -> None:
        self._stream = stream
        self._empty_reads = 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        if not data:
            self._empty_reads += 1
        if self._empty_reads > _MAX_EMPTY_READS:
            raise EOFError("unexpected end of data")
        return data


class _ExpansionLimit:
    """Counts packed and unpacked bytes, and refuses an input that expands too much."""

    def __init__(self, name: str, max_ratio: float) -> None:
        self._name, self._max_ratio = name, max_ratio
        self.packed = self._expanded = 0

    def pack(self, count: int) -> None:
        self.packed += count

    def expand(self, count: int) -> None:
        self._expanded += count
        if self._expanded > max(_ALWAYS_ALLOWED_BYTES, self._max_ratio * self.packed):
            raise ExpansionError(f"{self._name}: refused, since it expands more than {self._max_ratio:g} times")


def _is_damage(error: Exception) -> bool:
    import lzma
    import tarfile
    import zipfile

    of_formats = (zlib.error, lzma.LZMAError, importlib.import_module(_ZSTD).ZstdError, tarfile.TarError)
    # tarfile and zipfile trust many fields of a header. RuntimeError covers an unknown version and endless nesting.
    of_headers = (zipfile.BadZipFile, ValueError, IndexError, OverflowError, RuntimeError, struct.error)
    # bzip2 reports damage as an OSError without a number, and a zip file's bad offset is an invalid argument.
    is_the_systems = getattr(error, "errno", None) not in (None, errno.EINVAL)
    return isinstance(error, (EOFError, OSError, *of_formats, *of_headers)) and not is_the_systems


@contextlib.contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except UnreadableLogError:
        raise
    except Exception as error:
        if not _is_damage(error):
            raise
        raise UnreadableLogError(f"{name}: truncated or damaged ({error})") from None


def _decompressed(stream: _Stream, limit: _ExpansionLimit) -> _Stream:
    module = next((module for magic, module in _COMPRESSIONS.items() if stream.head.startswith(magic)), None)
    return _Stream(importlib.import_module(module).open(stream), limit.expand) if module else stream


def _chunks(
    stream: _Stream, name: str, limit: _ExpansionLimit | None = None, *, takes_dump: bool = True
) -> Iterator[bytes]:
    with _reporting_damage(name):
        stream = _decompressed(stream, limit) if limit else stream
        chunks: Iterator[bytes] = iter(lambda: stream.read(READ_BYTES), b"")
        if stream.head.startswith(b"\0"):
            chunks = text_chunks(chunks, name)
        elif is_binary(stream.head) and not (takes_dump and is_dump(stream.head)):
            raise BinaryLogError(f"{name}: a binary file, not a log")
        yield from plain_log(chunks, name)


def read_log(source: BinaryIO, name: str) -> Iterator[bytes]:
    """Returns the chunks of one log, which may be compressed. Raises `UnreadableLogError`, which names it."""
    limit = _ExpansionLimit(name, MAX_EXPANSION)
    return _chunks(_Stream(source, limit.pack), name, limit, takes_dump=False)


def read_head(source: BinaryIO, name: str) -> bytes:
    """Returns the first bytes of a file, which may be compressed."""
    limit = _ExpansionLimit(name, MAX_EXPANSION)
    with _reporting_damage(name):
        return _decompressed(_Stream(source, limit.pack), limit).head


def read_entries(source: BinaryIO, name: str, max_expansion: float = MAX_EXPANSION) -> Iterator[Entry]:
    """Yields the input itself, or the files in it. An archive within an archive is binary, like any other."""
    limit = _ExpansionLimit(name, max_expansion)
    with _reporting_damage(name):
        stream = _decompressed(_Stream(source, limit.pack), limit)
        # Checkpoints are zip files too, so here the name must agree.
        if stream.head.startswith(b"PK") and name.lower().endswith(".zip") and source.seekable():
            yield from _zip_entries(source, name, limit)
        elif stream.head[257:263] in (b"ustar\0", b"ustar "):
            yield from _tar_entries(stream, name, limit)
        else:
            yield Entry("", None, _chunks(stream, name))


def _tar_entries(stream: _Stream, name: str, limit: _ExpansionLimit) -> Iterator[Entry]:
    import tarfile

    archive: Any
    source: Any = _TarSource(stream)
    with tarfile.open(fileobj=source, mode="r|", errors="backslashreplace") as archive:
        while (member := archive.next()) is not None:
            archive.members.clear()
            if member.isfile():
                # Only a sparse file is larger than what was read for it.
                content = _Stream(archive.extractfile(member), limit.expand if member.issparse() else lambda _: None)
                modified = member.mtime if 0 <= member.mtime < _MAX_TIMESTAMP else None
                yield Entry(member.name, modified, _chunks(content, f"{name}::{member.name}", limit))


def _zip_entries(source: BinaryIO, name: str, limit: _ExpansionLimit) -> Iterator[Entry]:
    import zipfile

    limit.packed = source.seek(0, io.SEEK_END)
    with zipfile.ZipFile(source) as archive:
        limit.expand(sum(member.file_size for member in archive.infolist()))  # No more than this is ever read.
        for member in archive.infolist():
            if not member.filename.endswith("/"):  # is_dir fails on an empty name.
                modified = time.mktime((*member.date_time, 0, 0, -1))
                yield Entry(member.filename, modified, _zip_chunks(archive, member, name, limit))


def _zip_chunks(
    archive: "zipfile.ZipFile", member: "zipfile.ZipInfo", name: str, limit: _ExpansionLimit
) -> Iterator[bytes]:
    name = f"{name}::{member.filename}"
    with _reporting_damage(name):
        try:
            content = archive.open(member)
        except (RuntimeError, NotImplementedError):
            raise UnreadableLogError(f"{name}: encrypted, or compressed by an unknown method") from None
        with content:
            yield from _chunks(_Stream(content, lambda _: None), name, limit)
