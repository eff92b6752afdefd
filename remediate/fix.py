"""A fix is a value, and a launch is a command with the fixes made so far."""

import os
import shlex
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ddp_watch.analyzer.redact import redact_arguments

Risk = Literal["safe", "slower", "ask", "retry"]


@dataclass(frozen=True)
class Fix:
    """One change to a launch. `id`, `cause`, `risk` and `change` are public; the rest is how it is made.

    In `env`, None unsets a variable. `edits` tells, for each hook setting, what to change in the script instead.
    """

    id: str
    cause: str
    risk: Risk
    change: str
    command: tuple[str, ...] | None = None
    env: Mapping[str, str | None] = field(default_factory=dict)
    hook: Mapping[str, Any] = field(default_factory=dict)
    edits: Mapping[str, str] = field(default_factory=dict)
    warning: str | None = None


@dataclass(frozen=True)
class NoFix:
    reason: str


@dataclass(frozen=True)
class Launch:
    original: tuple[str, ...]
    fixes: tuple[Fix, ...] = ()

    def with_fix(self, fix: Fix) -> "Launch":
        return replace(self, fixes=(*self.fixes, fix))

    @property
    def command(self) -> tuple[str, ...]:
        return next((fix.command for fix in reversed(self.fixes) if fix.command), self.original)

    @property
    def env_changes(self) -> dict[str, str | None]:
        return {name: value for fix in self.fixes for name, value in fix.env.items()}

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in {**base, **self.env_changes}.items() if value is not None}

    @property
    def hook_settings(self) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for fix in self.fixes:
            for name, value in fix.hook.items():
                merged[name] = {**merged.get(name, {}), **value} if isinstance(value, Mapping) else value
        return merged

    def permanent_form(self, overridden: Collection[str] | None = None) -> tuple[str, ...]:
        """`overridden` names what the hook had to force in the run that worked; None where there was no such run."""
        edits = {setting: edit for fix in self.fixes for setting, edit in fix.edits.items()}
        edits = {setting: edit for setting, edit in edits.items() if overridden is None or setting in overridden}
        # A variable that the script overwrites would do nothing on the command line.
        useless = {*edits, *(["MASTER_PORT"] if "ports" in edits else []), *(["MASTER_ADDR"] * ("hosts" in edits))}
        env = {name: value for name, value in self.env_changes.items() if name not in useless}
        line = [shell_line(self.command, env)] if env or self.command != self.original else []
        return (*line, *dict.fromkeys(edits.values()))


def shell_line(command: Collection[str], env: Mapping[str, str | None], *, windows: bool = os.name == "nt") -> str:
    arguments = redact_arguments(list(command))
    if windows:
        settings = [f'set "{name}={value or ""}" && ' for name, value in env.items()]
        return "".join(settings) + subprocess.list2cmdline(arguments)
    unset = [f"-u {name}" for name, value in env.items() if value is None]
    # zsh expands a value that starts with "=", which is how NCCL marks an exact name.
    settings = [
        f"{name}='{value}'" if value.startswith("=") and "'" not in value else f"{name}={shlex.quote(value)}"
        for name, value in env.items()
        if value is not None
    ]
    return " ".join([*["env"] * bool(unset), *unset, *settings, shlex.join(arguments)])
