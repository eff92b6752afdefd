"""Words a rule's advice for one log: with its values, for its launcher, in its shell."""

import shlex
from collections.abc import Mapping, Sequence

from ddp_watch.analyzer.facts import Surroundings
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


def _render(entry: Advice, values: Mapping[str, str], shell: str) -> str | None:
    commands = [_unset(name, shell) for name in entry.unset]
    for name, template in entry.env.items():
        if (value := fill(template, values)) is None:
            return None
        commands.append(_assign(name, value, shell))
    text = fill(entry.text, values)
    if text is None or not commands:
        return text
    return f"{text}: `{(' && ' if shell == 'cmd' else '; ').join(commands)}`"


def _assign(name: str, value: str, shell: str) -> str:
    if shell == "powershell":
        quoted = value.replace("'", "''")
        return f"$env:{name} = '{quoted}'"
    return f'set "{name}={value}"' if shell == "cmd" else f"export {name}={shlex.quote(value)}"


def _unset(name: str, shell: str) -> str:
    return {"powershell": f"$env:{name} = $null", "cmd": f'set "{name}="'}.get(shell, f"unset {name}")
