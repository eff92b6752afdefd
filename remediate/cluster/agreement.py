"""After a failure, the nodes agree on one root cause, each plans its own fix, and all relaunch or none."""

import contextlib
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from ddp_watch.analyzer.diagnosis import Diagnosis, Evidence
from ddp_watch.signatures.causes import CAUSES

from ..decision import Decision, plan_for
from ..fix import Fix, Launch
from ..jobs import Job
from ..monitor import Monitor
from ..options import Options
from ..probes import network, ports
from ..probes.facts import Agreed
from .board import NoMeeting, Seat
from .lookout import STOPPED_FOR_A_PEER
from .meeting import Meeting
from .messages import Account, Finding, Vote, count_votes, find_root
from .site import Site, node_name
from .slurm import under_slurm

_PORT_CAUSES = ("port-in-use", "port-denied")
_ONE_NODES_OWN = ("limit", "ranks")  # The others may have no need of these fixes.


@dataclass(frozen=True)
class Standpoint:
    """This node's failed attempt. `objection` is its reason not to start again, whatever the fix."""

    monitor: Monitor
    job: Job | None
    launch: Launch
    options: Options
    decision: Decision
    objection: str | None


def agree(site: Site, own: Standpoint, is_cancelled: Callable[[], bool]) -> Decision:
    decision = own.decision
    patience = own.options.meet_timeout
    try:
        with contextlib.closing(own.monitor.lookout.board_for(site)) as board:
            board.is_cancelled = is_cancelled
            if decision.diagnosis.signature != STOPPED_FOR_A_PEER:
                own.monitor.speak().note(f"this node has failed; waiting up to {patience:g} s to hear from the others")
            meeting = Meeting(board, patience)
            account = _account(site, own, meeting.seat)
            place, finding = meeting.round(account, Finding, lambda heard: find_root(heard, site.nodes))
            if place >= finding.heard:
                raise NoMeeting("the other watchers had decided without this one")
            decision = _decide(site, own, meeting.seat, finding, is_root=place == finding.root_place)
            if finding.obstacle is None:
                decision = _vote(meeting, site, decision, finding)
            meeting.leave()
            return _refused(decision, finding.obstacle)
    except NoMeeting as reason:
        return _refused(decision, "ddp-watch was sent a signal" if is_cancelled() else str(reason))
    except Exception as error:  # The job's exit code matters more than our planning.
        return _refused(decision, f"ddp-watch failed to talk to the other nodes: {error!r}")


def _refused(decision: Decision, reason: str | None) -> Decision:
    return replace(decision, objection=f"all nodes must relaunch together, but {reason}") if reason else decision


def _account(site: Site, own: Standpoint, seat: Seat) -> Account:
    diagnosis, fix = own.decision.diagnosis, own.decision.fix
    taken = own.decision.taken_port if diagnosis.cause in _PORT_CAUSES else None
    return Account(
        node=node_name(),
        node_rank=site.node_rank,
        only_waited=diagnosis.signature == STOPPED_FOR_A_PEER or "in_collective" in diagnosis.details,
        failed_at=(own.job.failed_at if own.job else None) or time.time(),
        trained=bool(own.job and own.job.steps),
        cause=diagnosis.cause,
        confidence=diagnosis.confidence,
        signature=diagnosis.signature,
        summary=diagnosis.summary,
        evidence=tuple(item.text for item in diagnosis.evidence[:2]),
        rank=diagnosis.rank,
        remedy=re.split(r"[^\w-]", fix.id)[0] if fix else None,
        taken_port=taken if taken and taken < 10**6 else None,
        # The node whose bind failed is the one that serves that store.
        free_port=ports.free_port() if diagnosis.cause in _PORT_CAUSES else None,
        address=seat.address,
        reached=seat.reached,
    )


def _decide(site: Site, own: Standpoint, seat: Seat, finding: Finding, *, is_root: bool) -> Decision:
    root = finding.root
    diagnosis = own.decision.diagnosis if is_root else _as_told(root, own.decision.diagnosis)
    taken = root.taken_port or site.job_port
    agreed = Agreed(
        _own_address(seat, finding),
        seat.hosts and not site.is_overridden,
        taken,
        taken == site.job_port,
        root.free_port,
        is_root,
    )
    decision = plan_for(diagnosis, own.monitor, own.job, own.launch, own.options, agreed)
    if not is_root and root.remedy in _ONE_NODES_OWN and not (decision.fix and decision.fix.id.startswith(root.remedy)):
        follow = Fix(
            f"follow:{len(own.launch.fixes)}", root.cause, "safe", f"no change here; the fix is on {root.node}"
        )
        decision = Decision(diagnosis, follow, "--no-fix is set" if own.options.no_fix else None)
    summary = f"On {root.node}: {decision.diagnosis.summary}"
    named = replace(decision.diagnosis, host=root.node, summary=summary)
    # A trial on one host says nothing of the way between hosts.
    decision = replace(decision, diagnosis=named, job=None, trained=finding.trained).unless(own.objection)
    return under_slurm(decision, own.launch.command, own.monitor.log)


def _as_told(root: Account, own: Diagnosis) -> Diagnosis:
    """The advice is ours, since it holds commands. Lines are 0, since they are not in this node's log."""
    is_alike = own.cause == root.cause and own.signature == root.signature
    advice = own.advice if is_alike else (CAUSES[root.cause].advice, f"The whole log is on {root.node}.")
    evidence = tuple(Evidence(0, text) for text in root.evidence)
    details = own.details if is_alike else {}
    return Diagnosis(
        root.cause, root.confidence, root.summary, root.signature, evidence, advice, root.rank, None, details
    )


def _own_address(seat: Seat, finding: Finding) -> str | None:
    if not seat.hosts:
        return seat.address
    if finding.host_address is not None and network.is_own(finding.host_address):
        return finding.host_address
    # The guests came through a translated address, such as a Kubernetes service's.
    return network.source_address(finding.guest_address) if finding.guest_address else None


def _vote(meeting: Meeting, site: Site, decision: Decision, finding: Finding) -> Decision:
    vote = Vote(node=node_name(), fix=decision.fix.id if decision.fix else "", objection=decision.objection)
    _, result = meeting.round(vote, Vote, lambda votes: count_votes(votes, site.nodes, vote, finding.root))
    if result.objection is None or decision.objection:
        return decision
    if not result.objection:
        return decision.unless(f"{result.node} has no fix for it")
    return replace(decision, objection=f"on {result.node}, {result.objection}")
