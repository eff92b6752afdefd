"""Gives up InfiniBand for plain sockets."""

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.signatures import causes

from ..model.facts import Facts
from ..model.fix import Fix, Launch
from .remedy import Candidates, Remedy


def _plan(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Candidates:
    # NCCL_IB_DISABLE alone leaves a network plugin, such as EFA's, in charge.
    variables: dict[str, str | None] = {"NCCL_IB_DISABLE": "1", "NCCL_NET": "Socket"}
    yield Fix.of_variables("nccl:sockets", diagnosis.cause, "ask", variables, "sockets can be many times slower")


REMEDY = Remedy((causes.INFINIBAND,), _plan, order=1)
