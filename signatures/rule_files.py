"""Reads and checks the files of rules."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import regex
from pydantic import ValidationError

from ddp_watch.signatures.errors import RuleError
from ddp_watch.signatures.models import Advice, Rule, RuleFile
from ddp_watch.signatures.records import RuleSet
from ddp_watch.signatures.templates import HOST_VALUES, KNOWN_VALUES, is_version_range, placeholders

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def read_folders(built_in: Path, extra_folders: Sequence[Path]) -> RuleSet:
    rules: dict[str, Rule] = {}
    advice: dict[str, tuple[Advice, ...]] = {}
    site_advice: dict[str, tuple[Advice, ...]] = {}
    for folder in (built_in, *extra_folders):
        if not folder.is_dir():
            raise RuleError(f"{folder}: no such folder of rules")
        defined_in: dict[str, Path] = {}
        for path in sorted(folder.rglob("*.toml")):
            # Compiling every pattern would slow each start, and the tests have checked the built-in ones.
            content = read_rule_file(path, check_patterns=folder != built_in)
            for rule in content.rule:
                if rule.id in defined_in:
                    raise RuleError(f"{path}: rule {rule.id}: id: already used in {defined_in[rule.id]}")
                defined_in[rule.id] = path
                rules[rule.id] = _with_inherited_values(rule, rules.get(rule.id))
            for cause, entries in content.advice.items():
                advice[cause] = (*entries, *advice.get(cause, ()))
                if folder != built_in:
                    site_advice[cause] = (*entries, *site_advice.get(cause, ()))
    merged = {"rules": tuple(rules.values()), "advice": advice, "site_advice": site_advice}
    return msgspec.convert(merged, RuleSet, from_attributes=True)


def _with_inherited_values(rule: Rule, replaced: Rule | None) -> Rule:
    """Gives a rule without `values` those of the rule that it replaces, so that it still selects the same fix."""
    if replaced and replaced.cause == rule.cause and "values" not in rule.model_fields_set:
        return rule.model_copy(update={"values": replaced.values})
    return rule


def read_rule_file(path: Path, *, check_patterns: bool = True) -> RuleFile:
    try:
        content = RuleFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        first = error.errors()[0]
        field = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
        raise RuleError(f"{path}: {field.lstrip('.')}: {first['msg'].removeprefix('Value error, ')}") from None
    except (OSError, ValueError) as error:
        raise RuleError(f"{path}: {error}") from None
    if check_patterns and (problem := next(_problems(content), None)):
        raise RuleError(f"{path}: {problem}")
    return content


def _problems(content: RuleFile) -> Iterator[str]:
    captured: dict[str, set[str]] = {}
    for rule in content.rule:
        names = {*KNOWN_VALUES, *rule.values}
        fields = {"pattern": [rule.pattern], "raised_in": [rule.raised_in], "raised_by": [rule.raised_by]}
        for field, patterns in {**fields, "near": rule.near, "not_near": rule.not_near}.items():
            for pattern in filter(None, patterns):
                try:
                    names.update(regex.compile(pattern).groupindex)
                except regex.error as error:
                    yield f"rule {rule.id}: {field}: {error}"
        captured.setdefault(rule.cause, set()).update(names)
        for name in sorted(placeholders(rule.summary) - names):
            yield f"rule {rule.id}: summary: nothing supplies {{{name}}}"
        for problem in _advice_problems(rule.advice, names):
            yield f"rule {rule.id}: advice: {problem}"
    for cause, entries in content.advice.items():
        for problem in _advice_problems(entries, captured.get(cause, set(KNOWN_VALUES))):
            yield f"advice.{cause}: {problem}"


def _advice_problems(entries: Sequence[Advice], names: set[str]) -> Iterator[str]:
    for entry in entries:
        used = placeholders(" ".join([entry.text, *entry.env.values()])) | set(entry.when)
        for name in sorted(used - names - HOST_VALUES):
            yield f"nothing supplies {{{name}}}"
        for name, condition in entry.when.items():
            try:
                if not is_version_range(condition):
                    regex.compile(condition)
            except regex.error as error:
                yield f"when.{name}: {error}"
