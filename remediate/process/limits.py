"""Soft resource limits, which any process may raise as far as the hard ones. -1 is unlimited."""

import contextlib
import sys
from collections.abc import Iterator, Mapping

from ..command.ulimit import FLAGS


def current() -> dict[str, tuple[int, int]]:
    if sys.platform == "win32":
        return {}
    import resource

    def plain(value: int) -> int:
        return -1 if value == resource.RLIM_INFINITY else value

    pairs = {name: resource.getrlimit(getattr(resource, name)) for name in FLAGS}
    return {name: (plain(soft), plain(hard)) for name, (soft, hard) in pairs.items()}


@contextlib.contextmanager
def raised(limits: Mapping[str, int]) -> Iterator[None]:
    """Raises our own for as long as it takes a child to inherit them."""
    if sys.platform == "win32" or not limits:
        yield
        return
    import resource

    before = {getattr(resource, name): resource.getrlimit(getattr(resource, name)) for name in limits}
    try:
        for (kind, (_, hard)), soft in zip(before.items(), limits.values(), strict=True):
            with contextlib.suppress(OSError, ValueError):
                resource.setrlimit(kind, (resource.RLIM_INFINITY if soft < 0 else soft, hard))
        yield
    finally:
        for kind, pair in before.items():
            resource.setrlimit(kind, pair)
