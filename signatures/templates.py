"""Fills in `{value|default}` in a rule's texts, and evaluates its conditions on values."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache

from ddp_watch.signatures.compiling import compiled
from ddp_watch.signatures.phrases import may_match

# What the analyzer supplies beside a rule's own captures. docs/rules.md describes each.
KNOWN_VALUES = frozenset(
    {"port", "address", "interface", "backend", "exception", "location", "rank", "host", "exit"}
    | {"launcher", "framework", "os", "torch", "nccl", "nccl_cuda", "other_port", "loopback"}
    | {"shortage", "allocator", "unused", "step"}
)

# What the watcher finds on the job's host when it applies a cure. No other value may reach a variable that it sets.
HOST_VALUES = frozenset({"local_folder", "gid_index", "cuda_home"})

_PLACEHOLDER = re.compile(r"\{([a-z_]+)(?:\|([^{}]*))?\}")
_COMPARISON = re.compile(r"\s*(<=|>=|==|<|>)\s*([0-9]+(?:\.[0-9]+)*)\s*")
_RELEASE = re.compile(r"[0-9]{1,9}(?:\.[0-9]{1,9})*")


@lru_cache(maxsize=4096)
def placeholders(template: str) -> frozenset[str]:
    return frozenset(match[1] for match in _PLACEHOLDER.finditer(template))


def fill(template: str, values: Mapping[str, str]) -> str | None:
    """Returns the template with its values, or None when one without a default is missing."""
    if "{" not in template:
        return template
    if any(match[1] not in values and match[2] is None for match in _PLACEHOLDER.finditer(template)):
        return None
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[2]), template)


@cache
def is_version_range(condition: str) -> bool:
    return all(_COMPARISON.fullmatch(part) for part in condition.split(","))


@lru_cache(maxsize=4096)
def holds(condition: str, value: str) -> bool:
    """Returns whether a value lies in a version range such as `>=2.8,<2.11`, or else matches a pattern in full."""
    if is_version_range(condition):
        return _lies_in(condition, value)
    try:
        return may_match(condition, value) and bool(
            compiled(condition).fullmatch(value, concurrent=False, timeout=0.25)
        )
    except TimeoutError:
        return False


def _lies_in(condition: str, value: str) -> bool:
    release = _RELEASE.match(value)
    return release is not None and all(_compares(release[0], *clause) for clause in _COMPARISON.findall(condition))


def _compares(release: str, sign: str, bound: str) -> bool:
    """Returns whether a release meets one comparison. A bound stands for its whole series, so 2.8.1 equals 2.8."""
    from packaging.specifiers import Specifier  # Slow to import, and most diagnoses compare no version.

    if release in Specifier(f"=={bound}.*"):
        return sign in ("<=", "==", ">=")
    return release in Specifier(sign + bound)
