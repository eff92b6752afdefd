"""Writes the self-contained HTML page. Log text reaches it only as JSON, which its script sets as text."""

import base64
import hashlib
import json
import re
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from ddp_watch.batch.jobs.job import Job
from ddp_watch.batch.summary import sentences
from ddp_watch.batch.summary.groups import Group
from ddp_watch.batch.summary.nodes import Suspect
from ddp_watch.batch.summary.totals import Totals
from ddp_watch.render_diagnosis import printable

_SCRIPTS = ("elements.js", "address.js", "table.js", "trend.js", "jobs.js", "main.js")
_MAX_REMEMBERED_TEXTS = 20_000


class Page:
    """Give it every job, then call `render` once.

    Jobs are kept as the JSON that the page will hold, which is far smaller than Python's objects. A job refers to its
    texts by number, since most repeat another job's. `readJob` in jobs.js reads what `add` writes.
    """

    def __init__(self) -> None:
        self._jobs = bytearray()
        self._texts = bytearray(b"null")  # So 0 stands for an unknown text.
        self._text_count = 0
        self._numbers: dict[str, int] = {}

    def add(self, job: Job) -> None:
        diagnosis, number = job.diagnosis, self._number
        row: list[Any] = [
            _shown(job.name),
            number(job.fingerprint),
            number(job.user),
            number(" ".join(job.nodes)),
            _minute(job.time),
            job.gpus,
            job.gpu_hours,
            number(job.state),
            number(diagnosis.summary),
            [self._path(path) for path in job.files],
        ]
        if job.fingerprint:
            row += [
                number(diagnosis.host),
                diagnosis.rank,
                number(diagnosis.confidence),
                job.files.index(job.file) if job.file in job.files else None,
                [[item.line, number(item.text)] for item in diagnosis.evidence],
                [number(text) for text in diagnosis.advice],
            ]
        self._jobs += (b"," if self._jobs else b"") + _json(row)

    def render(self, totals: Totals) -> str:
        before, after = _template().encode().split(b"@DATA@")
        # The page grows in place and takes over the buffers, because each copy of it can be tens of megabytes.
        page, self._texts = self._texts, bytearray()
        page[:0] = b'%b{"summary":%b,"texts":[' % (before, _json(_summary(totals)))
        page += b'],"jobs":['
        page += self._jobs
        page += b"]}" + after
        self._jobs.clear()
        return page.decode()

    def _number(self, text: str | None) -> int:
        if not text:
            return 0
        if text not in self._numbers:
            # Most evidence is never seen again. A text that does come back is merely written a second time.
            if len(self._numbers) == _MAX_REMEMBERED_TEXTS:
                self._numbers.clear()
            self._text_count += 1
            self._numbers[text] = self._text_count
            self._texts += b"," + _json(_shown(text))
        return self._numbers[text]

    def _path(self, path: str) -> tuple[int, str]:
        start = max(path.rfind("/"), path.rfind("\\")) + 1
        return self._number(path[:start]), _shown(path[start:])


def _summary(totals: Totals) -> dict[str, Any]:
    suspects = totals.nodes.suspects()
    steps = sentences.first_steps(totals, suspects)
    return {
        "headline": sentences.headline(totals),
        "context": " ".join(sentences.context(totals)),
        "steps": [{"text": _shown(text), "group": group and group.fingerprint} for text, group in steps],
        "exclude": _shown(sentences.exclude_option(suspects) or ""),
        "suspects": [_suspect(suspect) for suspect in suspects],
        "groups": [_group(group, totals) for group in totals.groups],
        "owners": {owner or "unknown": words for owner, words in sentences.OWNERS.items()},
        "first": _minute(totals.first),
        "last": _minute(totals.last),
    }


def _group(group: Group, totals: Totals) -> dict[str, Any]:
    return {
        "id": group.fingerprint,
        "cause": group.cause,
        "owner": group.owner or "unknown",
        "title": _shown(group.title),
        "fix": _shown(group.fix),
        "trend": totals.trend(group),
        "before": totals.count_before(group),
    }


def _suspect(suspect: Suspect) -> dict[str, Any]:
    return {
        "id": _shown(suspect.name),
        "record": sentences.record_of(suspect),
        "jobs": suspect.jobs,
        "since": suspect.jobs_since if all(fault.time for fault in suspect.faults) else None,
        "isToExclude": suspect.is_to_exclude,
        "faults": [
            {
                "job": _shown(fault.job),
                "time": _minute(fault.time),
                "cause": fault.cause,
                "line": _shown(fault.line),
                "nodes": len(fault.nodes),
            }
            for fault in suspect.faults
        ],
    }


def _minute(time: float | None) -> int | None:
    """Counts minutes by this machine's wall clock, so that a reader in another zone sees the summary's dates."""
    return (datetime.fromtimestamp(time) - datetime(1970, 1, 1)) // timedelta(minutes=1) if time else None


def _shown(text: str) -> str:
    return text if text.isprintable() else printable(text)


def _json(value: object) -> bytes:
    """Returns JSON that cannot end the element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c").encode()


def _template() -> str:
    script = "\n".join(['"use strict";', *map(_asset, _SCRIPTS)])
    style = _asset("page.css")
    parts = {"SCRIPT": script, "SCRIPT_DIGEST": _digest(script), "STYLE": style, "STYLE_DIGEST": _digest(style)}
    return re.sub(f"@({'|'.join(parts)})@", lambda match: parts[match[1]], _asset("page.html"))


def _asset(name: str) -> str:
    """The files are ASCII, because one wider character can double the memory that the whole page takes."""
    return Path(__file__).with_name(name).read_text(encoding="ascii")


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
