"""The rule format. docs/rules.md is its manual."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ddp_watch.signatures import causes
from ddp_watch.signatures.causes import CAUSES, Owner
from ddp_watch.signatures.records import Role
from ddp_watch.signatures.templates import HOST_VALUES, placeholders


def _known_cause(cause: str) -> str:
    if cause not in CAUSES:
        raise ValueError(f"{cause!r} is not a cause; the causes are {', '.join(CAUSES)}")
    return cause


CauseId = Annotated[str, AfterValidator(_known_cause)]
Anchor = Annotated[str, Field(min_length=4, max_length=100, pattern=r"^[ -~]+$")]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
ValueName = Annotated[str, Field(pattern=r"^[a-z_]+$")]
Constant = Annotated[str, Field(min_length=1, max_length=120, pattern=r"^[A-Za-z0-9_ .,:/+=@%\[\]-]+$")]
ExitStatus = Annotated[str, Field(pattern=r"^(SIG[A-Z0-9]+|0x[0-9A-F]{8}|[1-9][0-9]*)$")]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Advice(_Table):
    """One thing to do. `env` and `unset` follow the text as commands for the shell that the log came from.

    With a `risk`, it is also a cure, which ddp-watch applies itself.
    """

    text: str = Field(min_length=1)
    env: dict[Variable, str] = {}
    unset: tuple[Variable, ...] = ()
    remove: dict[Variable, Annotated[str, Field(min_length=1)]] = {}
    when: dict[str, str] = {}
    risk: Literal["safe", "slower", "ask"] | None = None

    @model_validator(mode="after")
    def _is_safe_to_apply(self) -> "Advice":
        if self.risk is None:
            return self
        if not (self.env or self.unset or self.remove):
            raise ValueError("`risk` needs `env`, `unset` or `remove`")
        if from_log := sorted(placeholders(" ".join(self.env.values())) - HOST_VALUES):
            allowed = ", ".join(f"{{{name}}}" for name in sorted(HOST_VALUES))
            raise ValueError(f"with `risk`, a variable cannot hold {{{from_log[0]}}}, but only literals and {allowed}")
        return self


AdviceEntry = Annotated[Advice, BeforeValidator(lambda entry: {"text": entry} if isinstance(entry, str) else entry)]


class Rule(_Table):
    """One message, or one way for a process to end, and what it means."""

    id: str = Field(pattern=r"^[a-z0-9]+(?:[.-][a-z0-9]+)*$")
    cause: CauseId
    role: Role = "root"
    confidence: Literal["high", "medium", "low"] = "high"
    owner: Owner | None = None
    anchors: tuple[Anchor, ...] = ()
    pattern: str | None = Field(default=None, min_length=1)
    exit: tuple[ExitStatus, ...] = ()
    near: tuple[str, ...] = ()
    not_near: tuple[str, ...] = ()
    raised_in: str | None = None
    raised_by: str | None = None
    values: dict[ValueName, Constant] = {}
    summary: str = Field(min_length=1)
    advice: tuple[AdviceEntry, ...] = ()

    @model_validator(mode="after")
    def _is_consistent(self) -> "Rule":
        if bool(self.anchors) == bool(self.exit):
            raise ValueError("give either `anchors` or `exit`")
        if self.exit and (self.pattern or self.raised_in or self.raised_by):
            raise ValueError("`pattern`, `raised_by` and `raised_in` need `anchors`, not `exit`")
        if (self.role == "harmless") != (self.cause == causes.NONE):
            raise ValueError("`role` is harmless exactly when `cause` is none")
        return self


class RuleFile(_Table):
    """One TOML file of rules. `advice` is shared by every rule of a cause, and follows the rule's own.

    A file may keep sample logs beside its rules, as `case` tables. They are checked only when they are run.
    """

    rule: tuple[Rule, ...] = ()
    advice: dict[CauseId, tuple[AdviceEntry, ...]] = {}
    case: tuple[dict[str, object], ...] = ()
