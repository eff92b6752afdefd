"""Writes the self-contained HTML page. Log text reaches it only as JSON, which its script sets as text."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

from ddp_watch.batch.summary import Summary
from ddp_watch.render_diagnosis import printable

_ASSETS = Path(__file__).parent


class Page:
    def __init__(self) -> None:
        self._rows: list[list[Any]] = []
        self._texts: dict[str, int] = {}  # Most logs repeat another's summary and advice.

    def _index(self, text: str | None) -> int:
        return self._texts.setdefault(text or "", len(self._texts))

    def add(self, row: dict[str, Any]) -> None:
        evidence = [f"{item.get('file', 'line')} {item['line']}: {item['text']}" for item in row["evidence"]]
        fields = (
            row["path"],
            row["cause"],
            row["confidence"],
            (row["modified"] or "")[:10],
            row["host"],
            row["summary"],
        )
        lists = [[self._index(text) for text in texts] for texts in (evidence, row["advice"])]
        self._rows.append([*map(self._index, fields), *lists])

    def render(self, summary: Summary) -> str:
        data = {
            "texts": [printable(text) for text in self._texts],
            "rows": self._rows,
            "fixes": {cause: printable(tally.fix) for cause, tally in summary.causes},
            "unknown": [[printable(error), tally.count, printable(tally.example)] for error, tally in summary.unknown],
        }
        script = (_ASSETS / "page.js").read_text(encoding="utf-8")
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        page = (
            (_ASSETS / "page.html").read_text(encoding="utf-8").replace("@DIGEST@", digest).replace("@SCRIPT@", script)
        )
        return page.replace("@DATA@", json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))
