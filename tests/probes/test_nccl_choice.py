"""The real libnccl is the oracle. NCCL_LIBRARY names another version to ask."""

import os
import sys
from pathlib import Path

import pytest
from harness import job

from ddp_watch.remediate.fixes.interface import nccl_name
from ddp_watch.remediate.model.host import Interface

LIBRARY = Path(os.environ.get("NCCL_LIBRARY") or Path(sys.prefix, "nccl/nvidia/nccl/lib/libnccl.so.2"))
pytestmark = pytest.mark.skipif(not LIBRARY.exists(), reason="needs libnccl, which scripts/setup fetches on x86 Linux")

COMPARE = """
import os, real_nccl
from ddp_watch.remediate.probes.choices import nccl_choice
print((nccl_choice(os.environ, real_nccl.version()) or [0, None])[1], (real_nccl.endpoint() or [None])[0])
"""
ETH0, DOCKER = "adapter eth0 10.1.0.1/24", "adapter docker0 172.17.0.1/16"
TEN_THEN_ONE = "adapter eth10 10.10.0.1/24; adapter eth1 10.1.0.1/24"
EXACTLY_ETH1 = nccl_name("eth1", [Interface("eth10", "10.10.0.1", True), Interface("eth1", "10.1.0.1", True)])


@pytest.mark.parametrize(
    ("layout", "variable", "expected"),
    [
        ("true", None, "127.0.0.1"),
        (f"adapter eth1 169.254.9.9/16; {ETH0}", None, "169.254.9.9"),
        (f"adapter eth1 169.254.9.9/16; {ETH0}", "eth0", "10.1.0.1"),
        (f"adapter eth1 169.254.9.9/16; {ETH0}", "lo", "127.0.0.1"),
        (DOCKER, None, "172.17.0.1"),
        (f"{DOCKER}; {ETH0}", None, "10.1.0.1"),
        (f"{ETH0}; adapter ib0 10.2.0.1/24", None, "10.2.0.1"),
        (f"{ETH0}; adapter ib0 10.2.0.1/24", "^ib,lo", "10.1.0.1"),
        (TEN_THEN_ONE, "eth1", "10.10.0.1"),
        (TEN_THEN_ONE, EXACTLY_ETH1, "10.1.0.1"),
        (TEN_THEN_ONE, "^=lo,eth10", "10.1.0.1"),
        (ETH0, "absent", "None"),
    ],
)
def test_nccl_picks_what_is_predicted(box, layout, variable, expected):
    result = box.isolated(
        layout, "python", "-c", COMPARE, env={"NCCL_LIBRARY": LIBRARY, "NCCL_SOCKET_IFNAME": variable}
    )
    assert result.out.split()[-2:] == [expected, expected], result.err


@pytest.mark.parametrize(
    "layout",
    [
        "adapter eth1 169.254.9.9/16; refuse 169.254.9.9",
        f"{DOCKER}; refuse 172.17.0.1",
        f"{ETH0}; refuse 10.1.0.1; sed -i '1i import os; os.environ.update(NCCL_SOCKET_IFNAME=\"eth0\")' train.py",
        f"{ETH0}; adapter ib0 10.2.0.1/24; refuse 10.2.0.1",
    ],
)
@pytest.mark.torch
def test_nccl_takes_the_interface_that_a_relaunch_sets(box, layout):
    """The choice and the connection are real. The message is replayed, since NCCL needs a GPU to get that far."""
    connecting = """if True:
        import real_nccl, socket
        address, port = real_nccl.endpoint()
        print("nccl listens on", address, flush=True)
        if socket.socket().connect_ex((address, port)):
            raise RuntimeError(f"socketStartConnect: Connect to {address}<{port}> failed : No route to host")\n"""
    box.write("train.py", connecting + job("train()"))
    result = box.watch_isolated(layout, "python", "train.py", env={"NCCL_LIBRARY": LIBRARY})
    result.assert_recovered("wrong-interface", ranks=1)
    assert result.out.count("nccl listens on 127.0.0.1") == 1
