"""Finds the launcher in a command line, and reads and sets its options."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from ddp_watch.analyzer.programs import find_program
from ddp_watch.analyzer.programs import program_name as program_name

from ..hook._ddp_watch_hook.variables import HOST_LISTS
from .known_launchers import BY_PROGRAM, Launcher, Reach

_OPTION = re.compile("-[-A-Za-z]")


def _spelling(argument: str) -> str:
    return argument.partition("=")[0].replace("_", "-")


@dataclass(frozen=True)
class LauncherCall:
    """A launcher within a command. Its own options are `command[start:end]`; the script and its arguments follow."""

    launcher: Launcher
    command: tuple[str, ...]
    start: int
    end: int

    def _position(self, option: str) -> int | None:
        found = [i for i in range(self.start, self.end) if _spelling(self.command[i]) == _spelling(option)]
        return found[-1] if found else None

    def has(self, option: str) -> bool:
        return self._position(option) is not None

    def value(self, option: str) -> str | None:
        index = self._position(option)
        if index is None:
            return None
        _, equals, value = self.command[index].partition("=")
        return value if equals else self._word_after(index)

    def _word_after(self, index: int) -> str | None:
        """None where an option has lost its value, as to an unset variable."""
        word = next(iter(self.command[index + 1 : self.end]), None)
        return None if word is None or _OPTION.match(word) else word

    def with_value(self, option: str, value: str) -> tuple[str, ...]:
        command, index = list(self.command), self._position(option)
        if index is None:
            command.insert(self.start, f"{option}={value}")
        elif "=" in command[index] or self._word_after(index) is None:
            command[index] = f"{command[index].partition('=')[0]}={value}"
        else:
            command[index + 1 : index + 2] = [value]
        return tuple(command)

    @property
    def may_span_hosts(self) -> bool:
        nodes = self.value(self.launcher.nodes_option) if self.launcher.nodes_option else None
        many = (nodes or "1").rpartition(":")[2] not in ("1", "-1")
        # Up to the script, since an option that we do not know can hide where the launcher's own end.
        before_script = takewhile(lambda word: not word.endswith((".py", ".sh")), self.command[self.start :])
        words = {_spelling(word) for word in before_script if len(word) > 2}
        return many or any(self.has(option) or option in words for option in self.launcher.host_options)


def find_launcher(command: Sequence[str]) -> LauncherCall | None:
    """Returns the call of the launcher that the command runs. A launcher's name among the arguments does not count."""
    program = find_program(command)
    launcher = BY_PROGRAM.get(program.name) if program else None
    if program is None or launcher is None:
        return None
    if program.is_python and launcher.reach is not Reach.THIS_HOST:  # `python -m docker` is not Docker.
        return None
    start = program.position + 1
    if launcher.subcommand:
        if launcher.subcommand not in command[start : start + 1]:
            return None
        start += 1
    return LauncherCall(launcher, tuple(command), start, _end_of_options(launcher, command, start))


def find_remote_launcher(command: Sequence[str], env: Mapping[str, str]) -> LauncherCall | None:
    """Returns the call of srun or mpirun, if it starts the ranks on other hosts."""
    call = find_launcher(command)
    if call is None or call.launcher.reach is Reach.OTHER_HOSTS:
        return call
    is_allocated = env.get("SLURM_JOB_NUM_NODES", "1") != "1" or any(name in env for name in HOST_LISTS)
    return call if call.launcher.reach is Reach.OTHER_HOSTS_IF_NAMED and (is_allocated or call.may_span_hosts) else None


def _end_of_options(launcher: Launcher, command: Sequence[str], start: int) -> int:
    index = start
    while index < len(command) and command[index].startswith("-"):
        option = command[index]
        following = command[index + 1] if index + 1 < len(command) else "-"
        is_script = following.endswith(".py") and option != "--script"
        stands_alone = "=" in option or _spelling(option) in launcher.switches or _OPTION.match(following)
        index += 3 if option in launcher.pair_options else 1 if stands_alone or is_script else 2
    return min(index, len(command))
