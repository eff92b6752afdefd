"""Writes the events of one start of the command to a file, from which its decisions can be replayed."""

import contextlib
import logging
import os
from pathlib import Path

from ..hook._ddp_watch_hook.events import Event
from ..model.observations import EventsLost, OutputSeen, StepsCounted

_MAX_BUFFERED = 500
_MAX_BYTES = 64 << 20
_log = logging.getLogger(__name__)


class Journal:
    """A journal that cannot be written gets a gap. The state is in memory, so the run loses nothing by that."""

    def __init__(self, path: Path, *, is_buffered: bool) -> None:
        self._path, self._is_buffered = path, is_buffered
        self._buffer: list[Event] = []
        self._progress: dict[int | None, Event] = {}
        self._entries = self._bytes = 0
        self._is_cut = False

    def add(self, event: Event) -> bool:
        """Returns False for a sign of progress, of which only the latest before another event is kept.

        No decision lies between the ones that are left out, so a replay reaches the same state without them.
        """
        if isinstance(event, StepsCounted | OutputSeen):
            self._progress[event.pid if isinstance(event, StepsCounted) else None] = event
            return False
        self._buffer += [*self._progress.values(), event]
        self._progress.clear()
        if not self._is_buffered or len(self._buffer) > _MAX_BUFFERED:
            self.flush()
        return True

    def flush(self) -> None:
        events, first = self._buffer, self._entries
        self._buffer, self._entries = [], first + len(events)
        if self._is_cut:
            return
        if self._bytes >= _MAX_BYTES and events:
            self._is_cut = True
            events = [EventsLost(time=events[0].time, reason="the journal grew too long, and ends here")]
        try:
            from ..model.journal import format_entry  # Late, because a short healthy run writes no journal.

            text = "".join(format_entry(number, event) for number, event in enumerate(events, first))
            with open(self._path, "a", encoding="ascii", opener=_privately) as file:
                self._bytes += file.write(text)
        except Exception:
            _log.debug("the journal could not be written", exc_info=True)

    def discard(self) -> None:
        if self._bytes and self._path.is_file():
            with contextlib.suppress(OSError):
                self._path.unlink()


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
