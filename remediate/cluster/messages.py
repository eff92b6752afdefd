"""All that crosses the store. Anyone can write there, so it is checked data, and never a command or a variable."""

import ipaddress
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ddp_watch.analyzer.diagnosis import Confidence
from ddp_watch.analyzer.redact import redact
from ddp_watch.signatures.causes import FAULT_ELSEWHERE
from ddp_watch.signatures.models import CauseId

_MOST_CHARACTERS = 500
_FITTED_TO_EACH_NODE = ("interface", "limit", "ranks", "follow")


def _shown(text: object) -> str:
    return "".join(char if char.isprintable() else " " for char in redact(str(text))[:_MOST_CHARACTERS])


Text = Annotated[str, BeforeValidator(_shown)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.][A-Za-z0-9_.:-]{0,252}$")]
Address = Annotated[str, AfterValidator(lambda text: str(ipaddress.ip_address(text.partition("%")[0])))]
Count = Annotated[int, Field(ge=0, lt=10**7)]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Account(Message):
    """What one node saw. It `only_waited` where it was stopped in a join or a collective.

    `remedy` is the family of the fix that it would make, and `free_port` one that it has found free.
    """

    node: Name
    node_rank: Count | None
    only_waited: bool
    failed_at: float
    trained: bool
    cause: CauseId
    confidence: Confidence
    signature: Name | None
    summary: Text
    evidence: Annotated[tuple[Text, ...], Field(max_length=2)]
    rank: Count | None
    remedy: Name | None
    taken_port: Annotated[int, Field(ge=0, lt=10**6)] | None
    free_port: Annotated[int, Field(ge=1024, le=65535)] | None
    address: Address | None
    reached: Address | None


class Finding(Message):
    """The root cause. The first `heard` places of the accounts are the job's; `obstacle` rules out a relaunch.

    `host_address` is where most guests reached the host, and `guest_address` is where one of them came from.
    """

    root: Account
    root_place: Count
    heard: Count
    trained: bool
    obstacle: Text | None
    host_address: Address | None
    guest_address: Address | None


class Vote(Message):
    """One node's, or the result. With an `objection`, nobody relaunches."""

    node: Name
    fix: Text = ""
    objection: Text | None = None


_Message = TypeVar("_Message", bound=Message)


def parsed(kind: type[_Message], text: str) -> _Message | None:
    try:
        return kind.model_validate_json(text)
    except ValidationError:
        return None


def _remoteness(account: Account) -> tuple[bool, bool, bool, float]:
    """Clocks differ between nodes, so time decides only between accounts of the same standing."""
    is_vague = account.cause in ("unknown", "terminated") or account.confidence == "low"
    return account.only_waited, account.cause in (*FAULT_ELSEWHERE, "none"), is_vague, account.failed_at


def find_root(accounts: Sequence[Account | None], nodes: int) -> Finding:
    valid = {place: account for place, account in enumerate(accounts) if account}
    place = min(valid, key=lambda place: _remoteness(valid[place]))
    ranks = [account.node_rank for account in valid.values() if account.node_rank is not None]
    obstacle = None
    if len(valid) > nodes or len(set(ranks)) < len(ranks):
        obstacle = "two nodes claim the same place; is this same job running twice?"
    elif len(valid) < nodes:
        obstacle = f"only {len(valid)} of the {nodes} nodes' watchers met"
    guests = [account for account in valid.values() if account.reached and not _is_loopback(account.reached)]
    reached = next((address for address, _ in Counter(guest.reached for guest in guests).most_common(1)), None)
    return Finding(
        root=valid[place],
        root_place=place,
        heard=len(accounts),
        trained=any(account.trained for account in valid.values()),
        obstacle=obstacle,
        host_address=reached,
        guest_address=next((guest.address for guest in guests if guest.reached == reached), None),
    )


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def count_votes(votes: Sequence[Vote | None], nodes: int, own: Vote, root: Account) -> Vote:
    valid = [vote for vote in votes if vote]
    objections = [vote for vote in valid if vote.objection is not None]
    if objections:
        return max(objections, key=lambda vote: (bool(vote.objection), vote.node == root.node))
    if len(valid) != nodes:
        return Vote(node=own.node, objection=f"{len(valid)} of the {nodes} nodes' watchers were ready")
    fixes = {"" if vote.fix.partition(":")[0] in _FITTED_TO_EACH_NODE else vote.fix for vote in valid}
    return own if len(fixes) == 1 else Vote(node=own.node, objection="the nodes would make different changes")
