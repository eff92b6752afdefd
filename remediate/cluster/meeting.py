"""Rounds in which every node speaks once, and only the host reads it all: the cost grows as the nodes do."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from .board import Board, NoMeeting
from .messages import Message, parsed

_Said = TypeVar("_Said", bound=Message)
_Result = TypeVar("_Result", bound=Message)
_POLL_SECONDS = 0.25
_FAREWELL_SECONDS = 10.0
_SPARE_PLACES = 16  # For what strangers post.


class Meeting:
    def __init__(self, board: Board, patience: float) -> None:
        self._board, self._patience = board, patience
        self.seat = board.seat(patience)
        self._present = 0

    def round(
        self, said: _Said, kind: type[_Result], conclude: Callable[[Sequence[_Said | None]], _Result]
    ) -> tuple[int, _Result]:
        """Returns this node's place in the round, and what the host concluded."""
        topic, result_topic = type(said).__name__, f"{type(said).__name__}-result"
        place = self._board.post(topic, said.model_dump_json())
        if self.seat.hosts:
            heard = self._gather(topic, type(said))
            result = conclude(heard if any(heard) else [said])
            self._board.post(result_topic, result.model_dump_json())
            return place, result
        # The host's own patience begins only when its ranks have been stopped.
        deadline = time.monotonic() + 2 * self._patience
        while time.monotonic() < deadline:
            for text in self._board.read(result_topic, 0, _SPARE_PLACES):
                if (found := parsed(kind, text)) is not None:
                    return place, found
            time.sleep(_POLL_SECONDS)
        raise NoMeeting("the master's watcher came to no decision")

    def _gather(self, topic: str, kind: type[_Said]) -> list[_Said | None]:
        heard: list[_Said | None] = []
        nodes, deadline = self._board.site.nodes, time.monotonic() + self._patience
        while True:
            heard += [parsed(kind, text) for text in self._board.read(topic, len(heard), nodes + _SPARE_PLACES)]
            self._present = len(heard) - heard.count(None)
            if self._present >= nodes or time.monotonic() > deadline:
                return heard
            time.sleep(_POLL_SECONDS)

    def leave(self) -> None:
        """The store goes with the host, which therefore stays until the guests have read the last result."""
        with contextlib.suppress(NoMeeting):
            self._board.post("left", "")
            deadline = time.monotonic() + _FAREWELL_SECONDS
            while self.seat.hosts and self._present > 1 and time.monotonic() < deadline:
                if self._board.read("left", self._present - 1, self._present):
                    return
                time.sleep(_POLL_SECONDS)
