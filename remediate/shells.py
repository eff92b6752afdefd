"""A command with its variables, written as the user's shell wants it. Secrets are redacted."""

import os
import re
import shlex
import subprocess
from collections.abc import Collection, Mapping

from ddp_watch.analyzer.redact import redact_arguments

Variables = Mapping[str, str | None]  # None unsets a variable.


def shell_line(command: Collection[str], env: Variables, *, windows: bool = os.name == "nt") -> str:
    """For sh, or on Windows for cmd."""
    return (_for_cmd if windows else _for_sh)(redact_arguments(list(command)), env)


def shell_lines(command: Collection[str], env: Variables, *, windows: bool = os.name == "nt") -> list[str]:
    """One line for each shell that the user may be in. Windows has two, and does not tell which one started us."""
    line = shell_line(command, env, windows=windows)
    other = _for_powershell(redact_arguments(list(command)), env) if windows else line
    return [line] if line == other else [f"in cmd: {line}", f"in PowerShell: {other}"]


def _for_sh(arguments: list[str], env: Variables) -> str:
    unset = [f"-u {name}" for name, value in env.items() if value is None]
    # zsh expands a value that starts with "=", which is how NCCL marks an exact name.
    settings = [
        f"{name}='{value}'" if value.startswith("=") and "'" not in value else f"{name}={shlex.quote(value)}"
        for name, value in env.items()
        if value is not None
    ]
    return " ".join([*["env"] * bool(unset), *unset, *settings, shlex.join(arguments)])


def cmd_word(argument: str) -> str:
    """Quoted so that cmd takes none of it for an operator, and the program reads it back whole."""
    if not re.search(r'["&|<>^()]', argument):
        return subprocess.list2cmdline([argument])
    # cmd does not know \", but a doubled quote leaves it inside the quotes.
    return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", argument) + '"'


def _for_cmd(arguments: list[str], env: Variables) -> str:
    settings = [f'set "{name}={value or ""}"' for name, value in env.items()]
    return " && ".join([*settings, *filter(None, [" ".join(map(cmd_word, arguments))])])


def _powershell_text(text: str) -> str:
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"  # It ends a string at a curly quote too.


def _powershell_word(argument: str) -> str:
    # It splits an option with one hyphen at a dot or a colon.
    is_plain = re.fullmatch(r"[\w./\\:=+-]+", argument) and not re.match(r"-[^-].*[.:]", argument)
    return argument if is_plain else _powershell_text(argument)


def _for_powershell(arguments: list[str], env: Variables) -> str:
    settings = [f"$env:{name} = {'$null' if value is None else _powershell_text(value)}" for name, value in env.items()]
    if not arguments:
        return "; ".join(settings)
    program = arguments[0]
    if os.path.basename(program) == program and os.path.isfile(program):
        program = f".\\{program}"  # Unlike cmd, it does not look in the current folder.
    call = " ".join(map(_powershell_word, [program, *arguments[1:]]))
    return "; ".join([*settings, f"& {call}" if call.startswith("'") else call])
