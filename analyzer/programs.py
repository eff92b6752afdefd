"""Finds the program that a command line runs, behind Python and wrappers such as `env` and `conda run`."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class Program(NamedTuple):
    """The program or module that `command[position]` names. `is_python` when an interpreter was told to run it."""

    position: int
    name: str
    is_python: bool


class _Wrapper(NamedTuple):
    """A program that runs the command which follows its own arguments."""

    options: str = ""  # Those that take a value.
    subcommands: tuple[str, ...] = ()  # If it has any, one of these must come before the command.
    operands: int = 0


_CONDA = _Wrapper("-n --name -p --prefix --cwd -r --root-prefix -e --env -a --attach --label --rc-file", ("run",))
_UV_OPTIONS = (
    "-w --with --with-editable --with-requirements --from -p --python --python-platform --python-preference --extra "
    "--no-extra --group --no-group --only-group --package --project --directory --env-file --config-file --cache-dir "
    "--color -i --index --index-url --default-index --extra-index-url --index-strategy -f --find-links --link-mode "
    "--keyring-provider -P --upgrade-package --reinstall-package --refresh-package --resolution --prerelease "
    "--fork-strategy --exclude-newer -C --config-setting --no-build-isolation-package --no-build-package "
    "--no-binary-package --allow-insecure-host --torch-backend"
)
_WRAPPERS = {
    "env": _Wrapper("-u --unset -C --chdir -a --argv0"),
    "nice": _Wrapper("-n --adjustment"),
    "ionice": _Wrapper("-c --class -n --classdata"),
    "nohup": _Wrapper(),
    "setsid": _Wrapper(),
    "stdbuf": _Wrapper("-i --input -o --output -e --error"),
    "time": _Wrapper("-f --format -o --output"),
    "timeout": _Wrapper("-s --signal -k --kill-after", operands=1),
    "taskset": _Wrapper(operands=1),
    "numactl": _Wrapper(
        "-i --interleave -m --membind -N --cpunodebind -c --cpubind -C --physcpubind -p --preferred -P --preferred-many"
    ),
    "sudo": _Wrapper(
        "-u --user -g --group -C --close-from -D --chdir -h --host -p --prompt -R --chroot -r --role -t --type "
        "-T --command-timeout"
    ),
    "conda": _CONDA,
    "mamba": _CONDA,
    "micromamba": _CONDA,
    "uv": _Wrapper(_UV_OPTIONS, ("run", "tool")),
    "uvx": _Wrapper(_UV_OPTIONS),
    "poetry": _Wrapper("-C --directory -P --project", ("run",)),
    "pdm": _Wrapper("-p --project --venv", ("run",)),
    "pipenv": _Wrapper("--python", ("run",)),
    "pixi": _Wrapper("-e --environment --manifest-path --color", ("run",)),
    "coverage": _Wrapper("--source --include --omit --rcfile --data-file --context --concurrency", ("run",)),
    "debugpy": _Wrapper("--listen --connect --log-to"),
    "cProfile": _Wrapper("-o --outfile -s --sort"),
    "pdb": _Wrapper("-c --command"),
}
_PYTHON = r"(?:python|pypy|py)[\d.]*[wtd]?"


def program_name(argument: str) -> str:
    """Returns a program's name without its folder and `.exe`."""
    return re.sub(r"(?i)\.exe$", "", re.split(r"[/\\]", argument)[-1])


def find_program(command: Sequence[str]) -> Program | None:
    """Returns what the command runs in the end, or None if it names nothing, as `python -c CODE` does not."""
    program = _program_at(command, 0)
    while program is not None:
        if program.name in _WRAPPERS:
            program = _run_by_wrapper(_WRAPPERS[program.name], command, program.position + 1)
        elif re.fullmatch(_PYTHON, program.name):
            program = _run_by_python(command, program.position + 1)
        else:
            break
    return program


def _program_at(command: Sequence[str], index: int, *, is_python: bool = False) -> Program | None:
    return Program(index, program_name(command[index]), is_python) if index < len(command) else None


def _run_by_python(command: Sequence[str], index: int) -> Program | None:
    while index < len(command) and command[index].startswith("-"):
        word = command[index]
        # Switches may share a hyphen with one option that takes a value, as in `-um train`.
        option = re.fullmatch(r"(?s)-[bBdEiIOPqRsSuvx]*([cmWX])(.*)", word)
        letter, value = option.groups() if option else ("", "")
        if word == "-" or letter == "c":
            return None
        if letter == "m":
            return Program(index, value, True) if value else _program_at(command, index + 1, is_python=True)
        index += 2 if (letter and not value) or word == "--check-hash-based-pycs" else 1
    return _program_at(command, index, is_python=True)


def _run_by_wrapper(wrapper: _Wrapper, command: Sequence[str], index: int) -> Program | None:
    options, operands = wrapper.options.split(), wrapper.operands
    needs_subcommand = bool(wrapper.subcommands)
    while index < len(command):
        word = command[index]
        if word.startswith("-"):
            index += 2 if _takes_next_word(word, options) else 1
            continue
        if needs_subcommand:
            if word not in wrapper.subcommands:
                return None
            needs_subcommand = word != "run"
        elif operands:
            operands -= 1
        elif not re.match(r"[^/=]+=", word):  # `env` and `sudo` take variables.
            break
        index += 1
    return _program_at(command, index)


def _takes_next_word(word: str, options: Sequence[str]) -> bool:
    """Returns whether the option's value is the next word, as with `-u` and `-Eu` but not with `-uroot`."""
    if word.startswith("--"):
        return word in options
    with_value = (index for index, letter in enumerate(word) if f"-{letter}" in options)
    return next(with_value, None) == len(word) - 1
