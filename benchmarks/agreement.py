"""How the host's work in one round of agreement grows with the nodes. The store is real; the guests are connections."""

import contextlib
import resource
import socket
import sys
import time

from torch.distributed import TCPStore

from ddp_watch.remediate.cluster.board import Board
from ddp_watch.remediate.cluster.meeting import Meeting
from ddp_watch.remediate.cluster.messages import Account, Finding, find_root
from ddp_watch.remediate.cluster.site import Site

SIZES = (100, 1000)
MOST_GROWTH = 1.5  # Of the time per node.


def account(rank: int) -> Account:
    seen = {"cause": "peer-died", "confidence": "high", "summary": "x" * 100, "evidence": ("x" * 500,) * 2}
    node = {"node": f"node{rank}", "node_rank": rank, "only_waited": False, "failed_at": 0, "trained": False}
    return Account.model_validate(dict.fromkeys(Account.model_fields) | seen | node)


def seconds_for(nodes: int) -> float:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with contextlib.closing(Board(Site(sys.executable, "127.0.0.1", (port,), "key", nodes, 0, 0, False))) as board:
        meeting = Meeting(board, 60)
        guests = [TCPStore("127.0.0.1", port, wait_for_workers=False) for _ in range(1, nodes)]
        start = time.perf_counter()
        for rank, guest in enumerate(guests, 1):
            guest.set(f"key/Account/{guest.add('key/Account', 1) - 1}", account(rank).model_dump_json())
        _, finding = meeting.round(account(0), Finding, lambda heard: find_root(heard, nodes))
        read = {guest.get("key/Account-result/0") for guest in guests}
        assert finding.obstacle is None and len(read) == 1
        return time.perf_counter() - start


def main() -> int:
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    few, many = (min(seconds_for(nodes) for _ in range(3)) for nodes in SIZES)
    growth = many / few * SIZES[0] / SIZES[1]
    print(f"{SIZES[0]} nodes: {few * 1000:.0f} ms; {SIZES[1]} nodes: {many * 1000:.0f} ms; per node {growth:.2f} times")
    print(f"one account: {len(account(0).model_dump_json())} bytes")
    return int(growth > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
