"""What is known of launchers' command lines: how to recognise them, and how to read and set their options."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile


@dataclass(frozen=True)
class Launcher:
    """`names` are programs or `-m` modules. Options are written with hyphens, and match underscores too."""

    name: str
    names: tuple[str, ...]
    subcommand: str | None = None
    port_option: str | None = None
    port_format: str = "{port}"
    ranks_options: tuple[str, ...] = ()
    nodes_options: tuple[str, ...] = ()
    host_options: tuple[str, ...] = ()
    switches: tuple[str, ...] = ()
    pair_options: tuple[str, ...] = ()  # These take two values.


# srun counts only where a script starts it; as the command itself, it is watched.
OUT_OF_REACH = ("docker", "docker-compose", "podman", "ssh", "kubectl", "sbatch", "srun", "qsub", "bsub", "pdsh")

# The port options are spelt with underscores because every version accepts those.
_LAUNCHERS = (
    Launcher(
        "torchrun",
        ("torchrun", "torch.distributed.run", "torch.distributed.launch"),
        port_option="--master_port",
        ranks_options=("--nproc_per_node",),
        nodes_options=("--nnodes",),
        switches=("--standalone", "-m", "--module", "--no-python", "--run-path", "--use-env", "--virtual-local-rank"),
    ),
    Launcher(
        "accelerate",
        ("accelerate",),
        subcommand="launch",
        port_option="--main_process_port",
        ranks_options=("--num_processes",),
        nodes_options=("--num-machines",),
        switches=("-m", "--module", "--cpu", "--multi-gpu", "--no-python", "--debug", "--use-deepspeed", "--use-fsdp"),
    ),
    Launcher(
        "deepspeed",
        ("deepspeed", "deepspeed.launcher.runner"),
        port_option="--master_port",
        ranks_options=("--num_gpus",),
        nodes_options=("--num-nodes",),
        host_options=("--hostfile", "-H"),
        switches=("--module", "--no-python", "--no-local-rank", "--no-ssh", "--bind-cores-to-rank", "--force-multi"),
    ),
    Launcher(
        "coqui",
        ("trainer.distribute", "TTS.bin.distribute"),
        port_option="--coqpit.distributed_url",
        port_format="tcp://localhost:{port}",
    ),
    Launcher(
        "mpirun",
        ("mpirun", "mpiexec"),
        ranks_options=("-n", "-np", "--np"),
        host_options=(
            "-H",
            "-host",
            "--host",
            "-hosts",
            "-hostfile",
            "--hostfile",
            "-machinefile",
            "--machinefile",
            "-f",
            "--app",
            "--rankfile",
        ),
        switches=("--allow-run-as-root", "--oversubscribe"),
        pair_options=("--mca", "-mca", "--gmca", "-gmca", "--prtemca", "--pmixmca", "-genv", "-env"),
    ),
    *(Launcher(name, (name,)) for name in OUT_OF_REACH),
)
# Programs that run the command that follows them.
_PREFIXES = re.compile(
    r"(python|pypy|py)[\d.]*w?|env|uv|poetry|pixi|conda|mamba|micromamba|nice|ionice|nohup|time|timeout|sudo"
    r"|numactl|taskset|stdbuf|setsid"
)
_OPTION = re.compile("-[-A-Za-z]")


def program_name(argument: str) -> str:
    return re.sub(r"(?i)\.exe$", "", re.split(r"[/\\]", argument)[-1])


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
        counts = [self.value(option) or "1" for option in self.launcher.nodes_options]
        many = any(count.rpartition(":")[2] not in ("1", "-1") for count in counts)
        # Up to the script, since an option that we do not know can hide where the launcher's own end.
        before_script = takewhile(lambda word: not word.endswith((".py", ".sh")), self.command[self.start :])
        words = {_spelling(word) for word in before_script if len(word) > 2}
        return many or any(self.has(option) or option in words for option in self.launcher.host_options)


def find_launcher(command: Sequence[str]) -> LauncherCall | None:
    has_prefix = _PREFIXES.fullmatch(program_name(command[0]))
    for index, argument in enumerate(command if has_prefix else command[:1]):
        if argument.endswith((".py", ".sh")):
            break
        for launcher in _LAUNCHERS:
            if program_name(argument) not in launcher.names:
                continue
            if launcher.subcommand and launcher.subcommand not in command[index + 1 : index + 2]:
                continue
            start = index + 1 + bool(launcher.subcommand)
            return LauncherCall(launcher, tuple(command), start, _end_of_options(launcher, command, start))
    return None


def _end_of_options(launcher: Launcher, command: Sequence[str], start: int) -> int:
    index = start
    while index < len(command) and command[index].startswith("-"):
        option = command[index]
        following = command[index + 1] if index + 1 < len(command) else "-"
        is_script = following.endswith(".py") and option != "--script"
        stands_alone = "=" in option or _spelling(option) in launcher.switches or _OPTION.match(following)
        index += 3 if option in launcher.pair_options else 1 if stands_alone or is_script else 2
    return min(index, len(command))
