"""Sums up many diagnoses: which causes recur, on which hosts, since when, and with which fix."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ddp_watch.analyzer.parsing.prefixes import prefix_length
from ddp_watch.render_diagnosis import printable
from ddp_watch.signatures import causes
from ddp_watch.signatures.causes import CAUSES

_VARYING = re.compile(r"0x[0-9a-fA-F]+|\b[0-9a-f]{8,}\b|(?<![\w.])[\w.:~-]*[/\\][\w./\\-]+|\d+(?:\.\d+)*")
_MAX_HOSTS, _MAX_ERRORS, _ERROR_WIDTH = 5, 10, 160


@dataclass
class Tally:
    count: int = 0
    example: str = ""
    first: str | None = None
    last: str | None = None
    hosts: Counter[str] = field(default_factory=Counter)
    advice: Counter[str] = field(default_factory=Counter)

    def add(self, row: dict[str, Any]) -> None:
        self.count += 1
        self.example = self.example or row["path"]
        if when := row["modified"]:
            self.first, self.last = min(self.first or when, when), max(self.last or when, when)
        if row["host"]:
            self.hosts[row["host"]] += 1
        if row["advice"]:
            self.advice[row["advice"][0]] += 1

    @property
    def fix(self) -> str:
        return next((text for text, _ in self.advice.most_common(1)), "")


def last_error(row: dict[str, Any]) -> str:
    """Returns a log's last error without numbers, paths and prefixes, so that similar logs form one group."""
    text = row["details"].get("exception") or next((item["text"] for item in row["evidence"]), row["summary"])
    return _VARYING.sub("#", text[prefix_length(text) :])[:_ERROR_WIDTH]


class Summary:
    def __init__(self) -> None:
        self.total = 0
        self._causes: dict[str, Tally] = defaultdict(Tally)
        self._unknown: dict[str, Tally] = defaultdict(Tally)

    def add(self, row: dict[str, Any]) -> None:
        self.total += 1
        if row["cause"] != causes.NONE:
            self._causes[row["cause"]].add(row)
        if row["cause"] == causes.UNKNOWN:
            self._unknown[last_error(row)].add(row)

    @property
    def causes(self) -> list[tuple[str, Tally]]:
        return _ranked(self._causes)

    @property
    def unknown(self) -> list[tuple[str, Tally]]:
        return _ranked(self._unknown)[:_MAX_ERRORS]

    def render(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        failed = sum(tally.count for tally in self._causes.values())
        yield f"{failed} of {self.total} logs show a failure."
        for cause, tally in self.causes:
            seen = f", {tally.first[:10]} to {tally.last[:10]}" if tally.first and tally.last else ""
            automatic = "; `ddp-watch --` has a fix" if CAUSES[cause].response in ("safe", "slower") else ""
            yield from ("", f"{tally.count:6}  {cause} ({tally.count / failed:.0%}{seen}{automatic})")
            if hosts := [f"{host} ({count})" for host, count in tally.hosts.most_common(_MAX_HOSTS) if count > 1]:
                yield f"        hosts: {', '.join(hosts)}"
            yield f"        fix:   {tally.fix}"
            yield f"        as in: {tally.example}"
        if self.unknown:
            yield from ("", "Unknown failures, by their last error:")
            for error, tally in self.unknown:
                yield from (f"{tally.count:6}  {error}", f"        as in: {tally.example}")


def _ranked(tallies: dict[str, Tally]) -> list[tuple[str, Tally]]:
    return sorted(tallies.items(), key=lambda item: (-item[1].count, item[0]))
