"""Tells which failures are the same one, and who must act on it."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from ddp_watch.analyzer.diagnosing.catalog import load_catalog
from ddp_watch.analyzer.diagnosing.explain import EXCEPTION_SIGNATURE
from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.analyzer.parsing.prefixes import prefix_length
from ddp_watch.signatures import causes
from ddp_watch.signatures.causes import CAUSES, Owner

NODE_FAILURE = "NODE FAILURE"
SILENT_HOURS = "silent_hours"  # The detail of a job that may have hung until its time limit.
_VARYING = re.compile(r"0x[0-9a-fA-F]+|\b[0-9a-f]{8,}\b|(?<![\w.])[\w.:~-]*[/\\][\w./\\-]+|(?<![a-z])\d+(?:\.\d+)*")
_HOST_OF_TASK = re.compile(r"(?<=srun: error: )[\w.-]+")
_LOG_RECORD = re.compile(r"^\[[WEF][\d :.]*\S+:\d+\] ")
_ERROR_WIDTH = 160


def has_rule(diagnosis: Diagnosis) -> bool:
    """Returns whether a rule names the failure. The other failures are told apart by their own words."""
    is_unexplained = diagnosis.cause in (causes.UNKNOWN, causes.USER_ERROR)
    return not is_unexplained and diagnosis.signature != EXCEPTION_SIGNATURE


def last_error(diagnosis: Diagnosis) -> str:
    """Returns the error without its numbers, paths and prefixes."""
    text = diagnosis.details.get("exception") or next((item.text for item in diagnosis.evidence), diagnosis.summary)
    text = _LOG_RECORD.sub("", text[prefix_length(text) :])
    text = _VARYING.sub("#", _HOST_OF_TASK.sub("#", text))
    return text if len(text) <= _ERROR_WIDTH else f"{text[:_ERROR_WIDTH].rpartition(' ')[0]} ..."


def fingerprint_of(diagnosis: Diagnosis) -> str:
    """Returns a short hash that stays the same across ranks, hosts, folders, line numbers and sizes."""
    if not has_rule(diagnosis):
        file = re.split(r"[/\\]", diagnosis.details.get("location", ""))[-1].rpartition(":")[0]
        parts = [last_error(diagnosis), file]
    elif diagnosis.cause == causes.TERMINATED:
        parts = [diagnosis.signature or "", diagnosis.details.get("reason", ""), str("time_limit" in diagnosis.details)]
    else:
        parts = [diagnosis.signature or ""]
    return hashlib.sha256("\n".join([diagnosis.cause, *parts]).encode(errors="replace")).hexdigest()[:12]


def owner_of(diagnosis: Diagnosis, rule_folders: Sequence[Path] = ()) -> Owner | None:
    """Returns who must act, or None where the diagnosis does not show whose fault it is."""
    rule = load_catalog(tuple(rule_folders)).rules.get(diagnosis.signature or "")
    if rule and rule.owner:
        return rule.owner
    if SILENT_HOURS in diagnosis.details:
        return None
    if hit_time_limit(diagnosis):
        return "user"
    return "cluster" if diagnosis.details.get("reason") == NODE_FAILURE else CAUSES[diagnosis.cause].owner


def hit_time_limit(diagnosis: Diagnosis) -> bool:
    return diagnosis.details.get("reason") == "TIME LIMIT" or "time_limit" in diagnosis.details
