"""Reads corpus/. docs/rules.md describes its format."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from ddp_watch.analyzer.stream import Analyzer

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

CORPUS = Path(__file__).parents[2] / "corpus"


@dataclass
class Case:
    name: str
    origin: str
    log: str
    cause: str
    signature: str | None = None
    rank: int | None = None
    host: str | None = None
    details: dict = field(default_factory=dict)
    advice: list = field(default_factory=list)
    harmless: list = field(default_factory=list)
    exit_code: int | None = None
    command: list = field(default_factory=list)

    def diagnose(self, data=None):
        analyzer = Analyzer()
        analyzer.feed(self.log.encode() if data is None else data)
        return analyzer.finish(exit_code=self.exit_code, command=self.command)


def _read(path):
    for table in tomllib.loads(path.read_text(encoding="utf-8"))["case"]:
        if "file" in table:
            table["log"] = (path.parent / table.pop("file")).read_text(encoding="utf-8")
        yield Case(**{**table, "name": f"{path.parent.name}/{table['name']}"})


CASES = [case for path in sorted(CORPUS.rglob("*.toml")) for case in _read(path)]
