"""Tells whether the command has used up input that a relaunch could not read again. Reads none of it."""

import os
import select
import stat
import sys

from ..model.answer import Answer


class InputWatch:
    def __init__(self) -> None:
        try:
            status = os.fstat(0)
        except OSError:
            self._is_piped, self._position = False, None
            return
        self._is_piped = stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)
        self._position = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(status.st_mode) else None
        self._accessed = status.st_atime_ns
        self._waiting, self._closed = _pipe_state() if self._is_piped else (0, False)
        self._shrank = self._emptied_unseen = False

    def sample(self) -> None:
        if self._is_piped and sys.platform != "win32":
            waiting, closed = _pipe_state()
            self._shrank |= waiting < self._waiting
            # A writer that came and went between two samples may have been read.
            self._emptied_unseen |= closed and not self._closed and not waiting
            self._waiting, self._closed = waiting, closed

    def was_consumed(self) -> Answer:
        if not self._is_piped:
            return Answer.NO
        if sys.platform == "win32":
            return Answer.NO if self._closed else Answer.UNKNOWN  # Looking again would block while the job reads.
        self.sample()
        if self._shrank or os.fstat(0).st_atime_ns != self._accessed:
            return Answer.YES
        # A busy writer refills the pipe at once, so a full one may have been read too.
        return Answer.UNKNOWN if self._emptied_unseen or (self._waiting > 0 and not self._closed) else Answer.NO

    def rewind(self) -> None:
        """Input from a file can be read again."""
        if self._position is not None:
            os.lseek(0, self._position, os.SEEK_SET)


def _pipe_state() -> tuple[int, bool]:
    """The bytes waiting, and whether the writer has gone."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        try:
            _winapi.PeekNamedPipe(msvcrt.get_osfhandle(0))
        except OSError as error:
            return 0, isinstance(error, BrokenPipeError)  # Raised only for a pipe that is empty too.
        return 0, False
    import fcntl
    import termios

    poller = select.poll()
    poller.register(0, select.POLLIN)
    closed = any(events & select.POLLHUP for _, events in poller.poll(0))
    try:
        return int.from_bytes(fcntl.ioctl(0, termios.FIONREAD, bytes(4)), sys.byteorder), closed
    except OSError:
        return 0, closed
