"""A thread that waits for the first account on the watchers' store."""

import contextlib
import math
import socket
import threading
from collections.abc import Callable

from .board import Board, NoMeeting
from .site import Site

_POLL_SECONDS = 1.0
_SIGN_SECONDS = 5.0
_FIRST_ACCOUNTS = 4


class Listening(threading.Thread):
    """Until `is_urgent`, it loads no torch and opens no store without a sign that another node has failed.

    The master's sign is that a launcher has left. A guest's is that the master has opened the store.
    """

    def __init__(self, site: Site, has_lost_a_launcher: Callable[[], bool]) -> None:
        super().__init__(daemon=True)
        self._site, self._has_lost_a_launcher = site, has_lost_a_launcher
        self._ending = threading.Event()
        self._board: Board | None = None
        self._handing_over = threading.Lock()
        self.is_urgent = False
        self.failed_node: str | None = None

    def run(self) -> None:
        has_sign = self._has_lost_a_launcher if self._site.is_here() else self._is_store_open
        while not self.is_urgent and not has_sign():
            if self._ending.wait(_SIGN_SECONDS):
                return
        with self._handing_over, contextlib.suppress(NoMeeting):
            if not self._ending.is_set():
                self._listen()

    def _is_store_open(self) -> bool:
        for port in self._site.ports:
            with contextlib.suppress(OSError), socket.create_connection((self._site.host, port), _POLL_SECONDS):
                return True
        return False

    def _listen(self) -> None:
        from .messages import Account, parsed  # Late, so that a healthy run does not load pydantic.

        board = self._board = Board(self._site)
        board.is_cancelled = self._ending.is_set
        board.seat(math.inf)
        while self.failed_node is None and not self._ending.wait(_POLL_SECONDS):
            accounts = [parsed(Account, text) for text in board.read(Account.__name__, 0, _FIRST_ACCOUNTS)]
            self.failed_node = next((account.node for account in accounts if account), None)

    def finish(self) -> Board | None:
        """Hands over the board, without waiting for a name lookup."""
        self._ending.set()
        with self._handing_over:
            return self._board
