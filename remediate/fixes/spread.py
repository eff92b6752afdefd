"""Fixes for ranks that srun or mpirun starts elsewhere, where only the hook can look at the host."""

from collections.abc import Iterator

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..fix import Fix


def find_interface_on_each_node(diagnosis: Diagnosis) -> Iterator[Fix]:
    edit = "on each node, set GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME to what `ip route get OTHER_NODE` names"
    change = "on each node, the interface that leads to the others"
    yield Fix(
        "interface:each", diagnosis.cause, "safe", change, hook={"find_interface": True}, edits={"find_interface": edit}
    )
