"""Turns a notebook, or a log service's JSON or CSV, into the log that it holds.

Every log passes through here, so this module only looks at the first bytes, and imports the readers late.
"""

import re
from collections.abc import Iterator
from itertools import chain

HEAD_BYTES = 256 * 1024
_GLANCE_BYTES = 16 * 1024
_BYTE_ORDER_MARKS = b"\xef\xbb\xbf\xff\xfe"
_JSON = re.compile(rb'[\s\[]*\{\s*"')
_CSV = re.compile(
    rb'(?i)\s*(?:sep=.\s+)?(?:["\w@./ -]{0,200}[,;\t])*?'
    rb'[" ]*(?:@?message|text_?payload|jsonpayload\.message|line|log)[" ]*[,;\t\r\n]'
)


def plain_log(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Yields the log in an export as UTF-8, oldest line first. Any other input is yielded as it is.

    The input must be complete, since the oldest line of an export may be its last.
    """
    head = b""
    while len(head) < HEAD_BYTES and (chunk := next(chunks, None)) is not None:
        head += chunk
    whole = chain([head] if head else [], chunks)
    start = head[:_GLANCE_BYTES].replace(b"\0", b"").lstrip(_BYTE_ORDER_MARKS)
    is_json = _JSON.match(start) is not None
    if is_json or _CSV.match(start):
        from ddp_watch.analyzer.reading.exports.converting import converted

        yield from converted(head[:HEAD_BYTES], whole, name, is_json=is_json)
    else:
        yield from whole
