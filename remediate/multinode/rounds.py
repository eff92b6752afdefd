"""Rounds in which every node speaks once, and only the leader reads it all: the cost grows as the nodes do."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from .messages import Message, parsed
from .store_client import NoAgreement, StoreClient

_Said = TypeVar("_Said", bound=Message)
_Result = TypeVar("_Result", bound=Message)
_POLL_SECONDS = 0.25
_LEAVING_SECONDS = 10.0
_SPARE_PLACES = 16  # For what other programs post.


class Rounds:
    def __init__(self, client: StoreClient, timeout: float) -> None:
        self._client, self._timeout = client, timeout
        self.connection = client.connect(timeout)
        self._present = 0

    def run(
        self, said: _Said, kind: type[_Result], conclude: Callable[[Sequence[_Said | None]], _Result]
    ) -> tuple[int, _Result]:
        """Returns this node's place in the round, and what the leader concluded."""
        topic, result_topic = type(said).__name__, f"{type(said).__name__}-result"
        place = self._client.post(topic, said.model_dump_json())
        if self.connection.is_leader:
            heard = self._gather(topic, type(said))
            result = conclude(heard if any(heard) else [said])
            self._client.post(result_topic, result.model_dump_json())
            return place, result
        # The leader's own wait begins only when its ranks have been stopped.
        deadline = time.monotonic() + 2 * self._timeout
        while time.monotonic() < deadline:
            for text in self._client.read(result_topic, 0, _SPARE_PLACES):
                if (found := parsed(kind, text)) is not None:
                    return place, found
            time.sleep(_POLL_SECONDS)
        raise NoAgreement("the master's watcher came to no decision")

    def _gather(self, topic: str, kind: type[_Said]) -> list[_Said | None]:
        heard: list[_Said | None] = []
        nodes, deadline = self._client.endpoint.nodes, time.monotonic() + self._timeout
        while True:
            heard += [parsed(kind, text) for text in self._client.read(topic, len(heard), nodes + _SPARE_PLACES)]
            self._present = len(heard) - heard.count(None)
            if self._present >= nodes or time.monotonic() > deadline:
                return heard
            time.sleep(_POLL_SECONDS)

    def leave(self) -> None:
        """Ends this node's part. The store ends with the leader, so that waits until the followers have left."""
        with contextlib.suppress(NoAgreement):
            self._client.post("left", "")
            deadline = time.monotonic() + _LEAVING_SECONDS
            while self.connection.is_leader and self._present > 1 and time.monotonic() < deadline:
                if self._client.read("left", self._present - 1, self._present):
                    return
                time.sleep(_POLL_SECONDS)
