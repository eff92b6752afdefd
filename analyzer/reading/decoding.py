"""Converts a saved log to bytes in which each ASCII character is one byte, so that anchors can be found."""

import codecs
from collections.abc import Iterator

SNIFF_BYTES = 4096
_UNICODE_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_BINARY_MAGIC = (
    b"PK\x03\x04",
    b"\x7fELF",
    b"\x89PNG",
    b"\x89HDF",
    b"\x93NUMPY",
    b"%PDF-",
    b"\xff\xd8\xff",
    b"\x1f\x8b",
)
_CONTROL_BYTES = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])
# A run of NULs is shortened by multiples of this, which keeps the characters of UTF-16 and UTF-32 whole.
_WIDEST_CHARACTER = 4
HOLE = bytes(_WIDEST_CHARACTER)


class UnreadableLogError(ValueError):
    """The input is binary, or its compression is damaged."""


class BinaryLogError(UnreadableLogError):
    """The input is not text."""


def _wide_encoding(head: bytes) -> str | None:
    """Returns the form of UTF-16 or UTF-32 that a log starts in, or None if its bytes can be scanned as they are."""
    if b"\0" not in head.lstrip(b"\0"):  # In those forms, every ASCII character has a NUL.
        return None
    from charset_normalizer import from_bytes

    match = from_bytes(head, cp_isolation=_UNICODE_ENCODINGS, preemptive_behaviour=False).best()
    return match.encoding if match and match.encoding != "utf_8" else None


def is_binary(head: bytes) -> bool:
    """Returns whether the first bytes of a file show that it is not text."""
    if head.startswith(_BINARY_MAGIC) or head[257:263] in (b"ustar\0", b"ustar "):
        return True
    if head.startswith(HOLE) and not _may_be_text(head.replace(b"\0", b"")):
        return True
    if encoding := _wide_encoding(head):
        head = codecs.decode(head, encoding, "replace").encode()
    # NULs alone prove nothing: crashes and network file systems leave runs of them in real logs.
    content = head.replace(b"\0", b"")
    controls = len(content) - len(content.translate(None, _CONTROL_BYTES))
    return controls > max(2, len(content) * 0.03) or (bool(head) and not content)


def _may_be_text(content: bytes) -> bool:
    """Tells text from an array of numbers, which can also start with zeros and have no control characters."""
    if content.startswith(_BINARY_MAGIC):
        return False
    return b" " in content or b"\n" in content or (content.isascii() and content.decode().isprintable())


def leading_nuls(data: bytes) -> int:
    if data == bytes(len(data)):  # Much faster than stripping.
        return len(data)
    return len(data) - len(data.lstrip(b"\0"))


def spare_nuls(count: int) -> int:
    """Returns how many NULs of a run can be skipped, so that what remains still starts with `HOLE`."""
    return max(count // _WIDEST_CHARACTER - 1, 0) * _WIDEST_CHARACTER


def text_chunks(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Yields a log that starts with NULs, as after logrotate's copytruncate, without most of them.

    Raises `BinaryLogError` unless text follows them.
    """
    nuls, head = 0, b""
    for chunk in chunks:
        skipped = 0 if head else leading_nuls(chunk)
        nuls += skipped
        head += chunk[skipped:]
        if len(head) >= SNIFF_BYTES:
            break
    head = bytes(nuls - spare_nuls(nuls)) + head
    if is_binary(head[:SNIFF_BYTES]):
        raise BinaryLogError(f"{name}: a binary file, not a log")
    yield head
    yield from chunks


class Transcoder:
    """Turns UTF-16 and UTF-32 into UTF-8. Code pages pass through, because every anchor is ASCII."""

    def __init__(self) -> None:
        self._head: bytes | None = b""
        self._decoder: codecs.IncrementalDecoder | None = None

    def convert(self, chunk: bytes) -> bytes:
        if self._head is not None:
            self._head += chunk
            if len(self._head) < SNIFF_BYTES:
                return b""
            chunk, self._head = self._head, None
            if encoding := _wide_encoding(chunk[:SNIFF_BYTES]):
                self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        return _without_nuls(self._decoder.decode(chunk).encode() if self._decoder else chunk)

    def held_back(self) -> bytes:
        """Returns the start of a log that is still too short for `convert` to tell its encoding."""
        head = self._head or b""
        encoding = _wide_encoding(head)
        return _without_nuls(codecs.decode(head, encoding, "replace").encode() if encoding else head)


def _without_nuls(data: bytes) -> bytes:
    # This also makes readable the UTF-16 that PowerShell's `>>` appends to a file in another encoding.
    return data.replace(b"\0", b"") if b"\0" in data else data
