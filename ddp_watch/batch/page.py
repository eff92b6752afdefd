"""Writes the self-contained HTML page. Log text reaches it only as JSON, which its script sets as text."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

from ddp_watch.batch.jobs.job import Job
from ddp_watch.batch.summary.totals import Totals
from ddp_watch.render_diagnosis import printable

_ASSETS = Path(__file__).parent


class Page:
    def __init__(self) -> None:
        self._rows: list[list[Any]] = []
        self._texts: dict[str, int] = {}  # Most logs repeat another's summary and advice.

    def _index(self, text: str | None) -> int:
        return self._texts.setdefault(text or "", len(self._texts))

    def add(self, job: Job) -> None:
        self._rows.append([self._index(job.name)])

    def render(self, totals: Totals) -> str:
        data = {"texts": [printable(text) for text in self._texts], "rows": self._rows}
        script = (_ASSETS / "page.js").read_text(encoding="utf-8")
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        page = (
            (_ASSETS / "page.html").read_text(encoding="utf-8").replace("@DIGEST@", digest).replace("@SCRIPT@", script)
        )
        return page.replace("@DATA@", json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))
