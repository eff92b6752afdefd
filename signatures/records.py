"""The rules as the rest of the program uses them. `models` checks and describes their fields, but is slow to load."""

from typing import Literal

from msgspec import Struct

from ddp_watch.signatures.causes import Owner

Role = Literal["root", "symptom", "harmless"]


class Advice(Struct, frozen=True, omit_defaults=True):
    """One thing to do. With a `risk`, it is also a cure, which ddp-watch applies itself."""

    text: str
    env: dict[str, str] = {}
    unset: tuple[str, ...] = ()
    remove: dict[str, str] = {}
    when: dict[str, str] = {}
    risk: Literal["safe", "slower", "ask"] | None = None


class Rule(Struct, frozen=True):
    """One message, or one way for a process to end, and what it means."""

    id: str
    cause: str
    role: Role
    confidence: Literal["high", "medium", "low"]
    owner: Owner | None
    anchors: tuple[str, ...]
    pattern: str | None
    exit: tuple[str, ...]
    near: tuple[str, ...]
    not_near: tuple[str, ...]
    raised_in: str | None
    raised_by: str | None
    values: dict[str, str]
    summary: str
    advice: tuple[Advice, ...]


class RuleSet(Struct, frozen=True):
    rules: tuple[Rule, ...]
    advice: dict[str, tuple[Advice, ...]]
    site_advice: dict[str, tuple[Advice, ...]]  # The first entries of `advice`, which are the user's own.
