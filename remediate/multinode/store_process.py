"""Holds or dials the watchers' TCPStore, in the job's interpreter. It keeps to Python 3.7 and torch 1.11.

Usage: store_process.py HOST PORT,... KEY leader|follower|either
Requests and replies are lines of JSON on the standard streams.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import socket
import sys
import threading
import time
from datetime import timedelta
from typing import Any

_MAX_BYTES = 16384
_SECONDS = 10


def _open(address: str, port: int, serves: bool) -> Any:
    from torch.distributed import TCPStore

    options = {"is_master": serves, "timeout": timedelta(seconds=_SECONDS), "wait_for_workers": False}
    try:
        return TCPStore(address, port, **options)
    except Exception as error:
        if "libuv" not in str(error):
            raise
        return TCPStore(address, port, use_libuv=False, **options)


def _dial(host: str, port: int, key: str, found: queue.Queue[Any]) -> None:
    """Nothing is written before the store has shown our key: it could be another job's."""
    while True:
        with contextlib.suppress(Exception):
            with socket.create_connection((host, port), 3) as probe:
                own, reached = probe.getsockname()[0], probe.getpeername()[0]
            store = _open(reached, port, False)
            store.wait([key], timedelta(seconds=_SECONDS))
            found.put((store, {"is_leader": False, "address": own, "reached": reached}))
            return
        time.sleep(1)


def _connect(host: str, ports: list[int], key: str, role: str) -> tuple[Any, dict[str, Any]]:
    found: queue.Queue[Any] = queue.Queue()
    for port in ports:
        if role != "follower":
            with contextlib.suppress(Exception):
                store = _open("127.0.0.1", port, True)
                store.set(key, "open")
                return store, {"is_leader": True}
        if role == "leader":
            continue
        threading.Thread(target=_dial, args=(host, port, key, found), daemon=True).start()
        if role == "either":  # Another of the job's launchers may run on this host, and have been quicker.
            with contextlib.suppress(queue.Empty):
                return tuple(found.get(timeout=_SECONDS))
    return tuple(found.get())


def _answer(store: Any, topic: str, request: dict[str, Any]) -> object:
    """A topic is a list that only grows."""
    if "text" in request:
        count = store.add(topic, 1)
        store.set(f"{topic}/{count - 1}", request["text"])
        return count - 1
    end = min(store.add(topic, 0), request["end"])
    return [store.get(f"{topic}/{n}")[:_MAX_BYTES].decode(errors="replace") for n in range(request["start"], end)]


def _listen(requests: queue.Queue[str]) -> None:
    for line in sys.stdin:
        requests.put(line)
    os._exit(0)  # The watcher is gone, and the store must not outlive it.


def _main(host: str, ports: str, key: str, role: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # torch prints too.
    requests: queue.Queue[str] = queue.Queue()
    __import__("torch.distributed")  # Before a thread blocks on stdin, which on Windows holds up loading libraries.
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    print("{}", file=replies, flush=True)
    store, connection = _connect(host, [int(port) for port in ports.split(",")], key, role)
    print(json.dumps(connection), file=replies, flush=True)
    while True:
        request = json.loads(requests.get())
        print(json.dumps(_answer(store, f"{key}/{request['topic']}", request)), file=replies, flush=True)


if __name__ == "__main__":
    try:
        _main(*sys.argv[1:])
    finally:
        os._exit(1)
