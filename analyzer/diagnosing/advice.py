"""Writes a rule's advice for one log, with that log's values and for its launcher and shell."""

from collections.abc import Mapping, Sequence

from ddp_watch.analyzer.diagnosing.facts import JobEnvironment
from ddp_watch.analyzer.shells import Shell, export_line
from ddp_watch.signatures.models import Advice
from ddp_watch.signatures.templates import fill, holds, placeholders


def render_advice(entries: Sequence[Advice], values: Mapping[str, str], environment: JobEnvironment) -> list[str]:
    """Returns the advice as text, without the entries whose conditions fail or that need a value which is missing."""
    wanted = {"os"}.union(
        *(placeholders(" ".join([entry.text, *entry.env.values()])) | set(entry.when) for entry in entries)
    )
    values = {**environment.lookup(wanted), "other_port": _other_port(values.get("port")), **values}
    shell = environment.shell(values["os"])
    rendered = (
        _render(entry, values, shell)
        for entry in entries
        if all(holds(condition, values.get(name, "")) for name, condition in entry.when.items())
    )
    return list(dict.fromkeys(text for text in rendered if text))


def _other_port(port: str | None) -> str:
    return "29512" if port == "29511" else "29511"


def _render(entry: Advice, values: Mapping[str, str], shell: Shell) -> str | None:
    variables: dict[str, str | None] = dict.fromkeys(entry.unset)
    for name, template in entry.env.items():
        if (value := fill(template, values)) is None:
            return None
        variables[name] = value
    text = fill(entry.text, values)
    if text is None or not variables:
        return text
    return f"{text}: `{export_line(variables, shell)}`"
