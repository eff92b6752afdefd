"""The analyzer's result. It uses only the standard library, so that a healthy run need not load the rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

Confidence = Literal["high", "medium", "low"]
CONFIDENCES = get_args(Confidence)  # The surest comes first.


@dataclass(frozen=True)
class Evidence:
    """One deciding line, with secrets redacted. `line` counts from 1 in the original log."""

    line: int
    text: str


@dataclass(frozen=True)
class Cure:
    """An entry of a rule's advice that ddp-watch may apply itself. In `env`, None unsets a variable.

    `remove` gives, for a variable that holds a list, a pattern for the entries to take out of it.
    """

    risk: Literal["safe", "slower", "ask"]
    env: Mapping[str, str | None]
    remove: Mapping[str, str]
    needs_trial: bool = False  # It is a guess, and is applied only if the canary passes with it.


class HarmlessNote(str):
    """A note in `Diagnosis.harmless` about a harmless warning.

    `explanation` is the note without its line number, and `quoted` is the warning, which is not redacted yet.
    """

    explanation: str
    quoted: str

    @classmethod
    def about(cls, line: int, explanation: str, quoted: str) -> "HarmlessNote":
        note = cls(f"Line {line} is harmless: {explanation}")
        note.explanation, note.quoted = explanation, quoted
        return note


@dataclass(frozen=True)
class Diagnosis:
    """The root cause of one log.

    `details` holds validated values from the log, such as `port`, `address` and `interface`. `rank` and `host` failed
    first. `consequences` are the failures that followed, and `harmless` explains alarming lines that are no fault.
    """

    cause: str
    confidence: Confidence
    summary: str
    signature: str | None = None
    evidence: tuple[Evidence, ...] = ()
    advice: tuple[str, ...] = ()
    rank: int | None = None
    host: str | None = None
    details: Mapping[str, str] = field(default_factory=dict)
    consequences: tuple[str, ...] = ()
    harmless: tuple[str, ...] = ()
    cures: tuple[Cure, ...] = field(default=(), compare=False, repr=False)  # For the watcher, and not public.

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Diagnosis":
        """Reads what `to_dict` has returned. Other keys are ignored."""
        plain = {name: fields[name] for name in ("cause", "confidence", "summary", "signature", "rank", "host")}
        lists: dict[str, Any] = {name: tuple(fields[name]) for name in ("advice", "consequences", "harmless")}
        evidence = tuple(Evidence(item["line"], item["text"]) for item in fields["evidence"])
        return cls(**plain, **lists, evidence=evidence, details=fields["details"])

    def to_dict(self) -> dict[str, Any]:
        """Returns the form that `ddp-watch triage --json` prints."""
        return {
            "cause": self.cause,
            "confidence": self.confidence,
            "signature": self.signature,
            "summary": self.summary,
            "evidence": [{"line": item.line, "text": item.text} for item in self.evidence],
            "advice": list(self.advice),
            "rank": self.rank,
            "host": self.host,
            "details": dict(self.details),
            "consequences": list(self.consequences),
            "harmless": list(self.harmless),
        }
