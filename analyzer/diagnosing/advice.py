"""Words a rule's advice for one log: with its values, for its launcher, in its shell."""

from collections.abc import Mapping, Sequence

from ddp_watch.analyzer.diagnosing.facts import Surroundings
from ddp_watch.analyzer.shells import Shell, export_line
from ddp_watch.signatures.models import Advice
from ddp_watch.signatures.templates import fill, holds, placeholders


def render_advice(entries: Sequence[Advice], values: Mapping[str, str], surroundings: Surroundings) -> list[str]:
    """Leaves out the entries whose conditions fail, and those that need a value which the log lacks."""
    wanted = {"os"}.union(
        *(placeholders(" ".join([entry.text, *entry.env.values()])) | set(entry.when) for entry in entries)
    )
    values = {**surroundings.lookup(wanted), "other_port": _other_port(values.get("port")), **values}
    shell = surroundings.shell(values["os"])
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
