"""The watcher's end of `store_process.py`: lists of messages, by topic, that every node can add to and read."""

import contextlib
import json
import os
import queue
import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..hook._ddp_watch_hook.variables import CHANNEL
from ..process import tree
from .endpoint import Endpoint

_SCRIPT = str(Path(__file__).resolve().with_name("store_process.py"))
_IMPORT_SECONDS = 120.0  # torch can take this long to load from a cluster's file system.
_REPLY_SECONDS = 30.0
_NOT_PASSED_ON = (CHANNEL, "TORCHELASTIC_USE_AGENT_STORE")


class NoAgreement(Exception):
    """The watchers cannot agree, or cannot even talk to each other. The message says why."""


@dataclass(frozen=True)
class Connection:
    """For a follower, `address` and `reached` are the two ends of a connection that it really made to the leader."""

    is_leader: bool
    address: str | None = None
    reached: str | None = None


class StoreClient:
    """For one thread at a time. Every wait ends early once `is_cancelled`."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.is_cancelled: Callable[[], bool] = bool
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._has_loaded = False
        self._connection: Connection | None = None
        self._unanswered = 0
        env = {name: value for name, value in os.environ.items() if name not in _NOT_PASSED_ON}
        # Another node rank 0 on this host is another job's, whereas c10d's launchers may share a host.
        role = "follower"
        if endpoint.is_here():
            role = "leader" if endpoint.node_rank == 0 and not endpoint.is_overridden else "either"
        try:
            self._process = subprocess.Popen(
                [endpoint.python, _SCRIPT, endpoint.host, ",".join(map(str, endpoint.ports)), endpoint.key, role],
                env={**env, **endpoint.search_paths, "CUDA_VISIBLE_DEVICES": ""},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            raise NoAgreement(f"{endpoint.python} could not be run: {error.strerror}") from None
        threading.Thread(target=self._collect, daemon=True).start()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def _collect(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                self._replies.put(line)
        self._replies.put(b"")

    def _next(self, seconds: float, otherwise: str) -> Any:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self.is_cancelled():
            with contextlib.suppress(queue.Empty, ValueError):  # A start-up file of the interpreter may print.
                if not (line := self._replies.get(timeout=0.1)):
                    self._replies.put(line)
                    raise NoAgreement("the connection between the watchers was lost" if self._connection else otherwise)
                return json.loads(line)
        raise NoAgreement(otherwise)

    def connect(self, timeout: float) -> Connection:
        if not self._has_loaded:
            self._next(_IMPORT_SECONDS, "torch's store could not be loaded")
            self._has_loaded = True
        if self._connection is None:
            place = f"{self.endpoint.host} port {self.endpoint.ports[0]}"
            self._connection = Connection(**self._next(timeout, f"no watcher answered at {place} within {timeout:g} s"))
        return self._connection

    def post(self, topic: str, text: str) -> int:
        """Returns the message's place in its topic."""
        return int(self._ask({"topic": topic, "text": text}))

    def read(self, topic: str, start: int, end: int) -> list[str]:
        return list(self._ask({"topic": topic, "start": start, "end": end}))

    def _ask(self, request: dict[str, object]) -> Any:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # Its end shows when the reply is read.
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        self._unanswered += 1
        while True:  # The reply to a request that was given up on comes first.
            reply = self._next(_REPLY_SECONDS, "the watchers' store stopped answering")
            self._unanswered -= 1
            if not self._unanswered:
                return reply

    def close(self) -> None:
        if self._process.poll() is None and (process := tree.find(self._process.pid)):
            tree.stop([process, *tree.descendants(process)], politely=False)
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            assert self._process.stdin is not None
            self._process.stdin.close()
            self._process.wait(1)
