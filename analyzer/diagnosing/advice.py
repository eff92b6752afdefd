"""Writes a rule's advice for one log, with that log's values and for its launcher and shell."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from ddp_watch.analyzer.diagnosing.catalog import Catalog
from ddp_watch.analyzer.diagnosing.facts import JobEnvironment
from ddp_watch.analyzer.diagnosis import Cure, Diagnosis
from ddp_watch.analyzer.shells import NEW_FOLDER, Shell, export_line
from ddp_watch.signatures.causes import CAUSES
from ddp_watch.signatures.records import Advice
from ddp_watch.signatures.templates import HOST_VALUES, fill, holds, placeholders

_USUAL_LENGTH = 3


def advise(
    diagnosis: Diagnosis,
    values: Mapping[str, str],
    environment: JobEnvironment,
    catalog: Catalog,
    without_rule: Sequence[Advice] = (),
) -> Diagnosis:
    """Returns the diagnosis with its advice, and with the cures among that advice.

    The rule's own advice and the user's are always shown. The cause's built-in advice only fills a short list up.
    `without_rule` takes the place of a rule's advice where no rule decided.
    """
    rule, from_site = catalog.rules.get(diagnosis.signature or ""), catalog.site_advice.get(diagnosis.cause, ())
    own = (*(rule.advice if rule and rule.cause == diagnosis.cause else without_rule), *from_site)
    shared = catalog.advice.get(diagnosis.cause, ())[len(from_site) :]
    wanted = _names_in(without_rule) | _names_for(catalog, diagnosis.cause, diagnosis.signature)
    values = _with_environment(wanted, values, environment)
    shell = environment.shell(values["os"])
    by_change: dict[object, str] = {}  # An entry that makes the same change as an earlier one is left out.
    for number, entry in enumerate((*own, *shared)):
        if number >= len(own) and len(by_change) >= _USUAL_LENGTH:
            break
        if _applies(entry, values) and (text := _render(entry, values, shell)):
            by_change.setdefault(frozenset([*_variables(entry).items(), *entry.remove.items()]) or text, text)
    advice = list(by_change.values())
    cures = (
        Cure(one.risk, _variables(one), one.remove) for one in (*own, *shared) if one.risk and _applies(one, values)
    )
    return replace(diagnosis, advice=tuple(advice or [CAUSES[diagnosis.cause].advice]), cures=tuple(cures))


@lru_cache(maxsize=1024)
def _names_for(catalog: Catalog, cause: str, signature: str | None) -> set[str]:
    rule = catalog.rules.get(signature or "")
    return _names_in((*(rule.advice if rule else ()), *catalog.advice.get(cause, ())))


def _names_in(entries: Sequence[Advice]) -> set[str]:
    """Returns the names of the values that the entries need."""
    names = {"os"}
    for entry in entries:
        names.update(entry.when, placeholders(entry.text), *map(placeholders, entry.env.values()))
    return names


def _with_environment(wanted: set[str], values: Mapping[str, str], found: JobEnvironment) -> dict[str, str]:
    from_log = {name: value for name, value in values.items() if name not in HOST_VALUES}
    other_port = "29512" if values.get("port") == "29511" else "29511"
    return {**found.lookup(wanted), "other_port": other_port, "local_folder": NEW_FOLDER, **from_log}


def _applies(entry: Advice, values: Mapping[str, str]) -> bool:
    for name, condition in entry.when.items():  # noqa: SIM110  # `all` takes twice as long, for each of many entries.
        if not holds(condition, values.get(name, "")):
            return False
    return True


def _variables(entry: Advice) -> dict[str, str | None]:
    return {**dict.fromkeys(entry.unset), **entry.env}


def _render(entry: Advice, values: Mapping[str, str], shell: Shell) -> str | None:
    """Returns an entry's text with its commands, or None if it lacks a value."""
    variables: dict[str, str | None] = dict.fromkeys(entry.unset)
    for name, template in entry.env.items():
        if (value := fill(template, values)) is None:
            return None
        variables[name] = value
    steps = [f"remove `{unwanted}` from {name}" for name, unwanted in entry.remove.items()]
    if variables:
        steps.append(f"`{export_line(variables, shell)}`")
    text = fill(entry.text, values)
    return f"{text}: {', and '.join(steps)}" if text and steps else text
