"""The attempt's log, as the relay writes it. It imports little, since the relay must start quickly."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

LOG_CAP = 64 << 20
_CUT_NOTE = b"\n[ddp-watch: the middle of this log was cut]\n"


class Log:
    """A file that keeps the start and the end of the output, and never lets a write fail."""

    def __init__(self, path: str, cap: int = LOG_CAP, opener: "Callable[[str, int], int] | None" = None) -> None:
        self._cap = cap
        self._size = 0
        try:
            self._file = open(path, "r+b", buffering=0, opener=opener)  # noqa: SIM115
        except OSError:
            self._file = open(os.devnull, "r+b", buffering=0)  # noqa: SIM115

    def write(self, data: bytes) -> None:
        try:
            self._size += self._file.write(data) or 0
            if self._size > self._cap:
                self._cut_middle()
        except OSError:
            pass

    def _cut_middle(self) -> None:
        kept = self._cap // 16
        self._file.seek(self._size - kept)
        tail = self._file.read(kept)
        self._file.seek(kept)
        self._file.truncate()
        self._size = kept
        self._size += self._file.write(_CUT_NOTE + tail) or 0

    def close(self) -> None:
        try:  # noqa: SIM105
            self._file.close()
        except OSError:
            pass  # NFS reports a full disk only now.
