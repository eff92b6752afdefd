"""Reads what a log says about the system that wrote it, and validates values before they reach advice."""

import re
from collections.abc import Mapping, Sequence

from ddp_watch.analyzer.patterns import compile_late
from ddp_watch.analyzer.programs import find_program, program_name
from ddp_watch.analyzer.reading.searching import find
from ddp_watch.analyzer.shells import Shell
from ddp_watch.signatures import causes
from ddp_watch.signatures.causes import CAUSES

ANCHORS = ("NCCL version", "NCCL INFO Bootstrap")

# The first that matches wins, so a tool comes before those that it runs.
_LAUNCHERS = {
    "accelerate": r"accelerate[/\\]commands|accelerate(?:\.exe)? launch|accelerate\.commands|main_process_port`",
    "deepspeed": r"deepspeed[/\\]launcher|launch\.py:\d+:(?:main|sigkill_handler)|^(?:\S*/)?deepspeed ",
    "coqui": r"trainer\.distribute|--coqpit\.|trainer[/\\]utils[/\\]distributed\.py",
    "torchrun": r"torchrun|torch[./\\]distributed[./\\](?:run|launch|elastic)\b|failed \(exitcode",
    "lightning": r"lightning(?:_fabric|[/\\]pytorch|[/\\]fabric)?[/\\](?:strategies|trainer|utilities)",
    "spawn": r"multiprocessing[./\\](?:spawn|process\.py)",
    "mpirun": r"\bmpi(?:run|exec)\b",
    "srun": r"\bsrun\b|slurmstepd",
}
# These run another command, whose start we cannot tell from their own arguments.
_RUNS_A_COMMAND = (
    *("srun", "mpirun", "mpiexec", "sh", "bash", "zsh", "dash", "cmd", "powershell", "pwsh"),
    *("docker", "podman", "apptainer", "singularity", "ssh", "kubectl", "nsys"),
)
_FRAMEWORKS = {
    "sglang": r"sglang",
    "vllm": r"vllm|Vllm|EngineCore",
    "megatron": r"[Mm]egatron",
    "inductor": r"_inductor|torchinductor|cudagraph_trees",
    "transformers": r"transformers[/\\]train",
}
_SYSTEMS = {
    "wsl": r"\bWSL|microsoft-standard",
    "windows": r"\b[A-Z]:\\|WinError|system error: 100\d\d|\\torch\\|\.exe\b|\b[Oo]n Windows|DLL load",
    "macos": r"/Users/|/opt/homebrew|nodename nor servname|code: -48\b|rrno:? 48\b",
}
# The patterns are slow, so each is tried only where one of its words occurs.
_NEEDS_ONE_OF = {
    "accelerate": ("accelerate", "main_process_port"),
    "deepspeed": ("deepspeed", "launch.py"),
    "coqui": ("trainer", "coqpit"),
    "torchrun": ("torchrun", "distributed", "failed (exitcode"),
    "lightning": ("lightning",),
    "spawn": ("multiprocessing",),
    "mpirun": ("mpirun", "mpiexec"),
    "srun": ("srun", "slurmstepd"),
    "sglang": ("sglang",),
    "vllm": ("vllm", "Vllm", "EngineCore"),
    "megatron": ("egatron",),
    "inductor": ("inductor", "cudagraph_trees"),
    "transformers": ("transformers",),
    "wsl": ("WSL", "microsoft"),
    "windows": (":\\", "\\torch\\", "Win", "system error", ".exe", "DLL load"),
    "macos": ("/Users/", "homebrew", "nodename", "code: -48", "rrno"),
}
_VALUES = (
    r"(?:[Tt]orch(?:[ _]version)?[\"']?(?: is|:|==|-)? ?[\"']?)(?P<torch>[12]\.\d{1,2}\.\d)",
    r"NCCL version (?P<nccl>\d+\.\d+\.\d+)",
    r"(?:NCCL version [\d.]+\+cuda|nvidia.nccl.cu|[Tt]orch[ =-]+[\d.]+\+cu|(?i:cuda version is ))(?P<nccl_cuda>1\d)",
)
# People write less exactly than programs do, and Chinese has no spaces between words.
_STATED_SYSTEMS = {
    "linux": r"(?ia)\b(?:linux|ubuntu|debian|centos|rhel|fedora|colab)\b",
    "windows": r"(?ia)\bwin(?:dows|1[01])\b|\b[A-Z]:\\|\S\.bat\b",
    "macos": r"(?ia)\bmac(?: ?os|book)\b|\bdarwin\b",
}
_STATED_TORCH = r"(?i)(?<!in py)(?<!in )torch(?: version)?(?: is|:|==)? ?v?(?P<torch>[12]\.\d{1,2})\b"
_BOOTSTRAP = compile_late(r"Bootstrap ?: Using (?:\[0\])?(?P<interface>[\w.-]+):")
_STORE = compile_late(
    r"(?:address(?:es)? of|to connect to) \((?P<address>[^\s,]+), (?P<port>\d+)\)"
    r"|\bport: (?P<bound>\d+),? useIpv6|failed to (?:bind to|listen on) \S+:(?P<listened>\d+) "
)
_NAME = r"[\w:.%\[\]][\w:.%\[\]-]{0,252}"
_VALID = {
    "port": r"\d{1,5}",
    "address": _NAME,
    "host": _NAME,
    "interface": r"[\w^=][\w.:,^=@*-]{0,63}(?: [\w*-]{1,20}){0,3}",
    "backend": r"[a-z][a-z0-9_]{1,15}",
    "rank": r"\d{1,7}",
    "setting": r"[\w .,:/+=^-]{1,120}",
}
_ANY_OTHER = r"[\w .,:/+=@%\[\]-]{1,120}"


def validated(values: Mapping[str, str]) -> dict[str, str]:
    """Returns the values that have the form which their names require, and hold nothing that a shell would run."""
    valid = {}
    for name, value in values.items():
        if name == "backend":
            value = value.lower()
        elif name == "flag" and value in ("local-rank", "local_rank"):
            value = f"--{value}"  # Abseil names a flag without its hyphens.
        if re.fullmatch(_VALID.get(name, _ANY_OTHER), value, re.ASCII) and (name != "port" or int(value) < 65536):
            valid[name] = value
    return valid


def network_values(text: str, cause: str) -> dict[str, str]:
    """Returns the port, address or interface that the rest of the log names, for a message that does not."""
    if cause == causes.WRONG_INTERFACE and (bootstrap := _BOOTSTRAP.search(text)):
        return {"interface": bootstrap["interface"]}
    if CAUSES[cause].involves_store and (store := _STORE.search(text)):
        port = store["port"] or store["bound"] or store["listened"]
        return {"port": port, "address": store["address"]} if store["address"] else {"port": port}
    return {}


class JobEnvironment:
    """Looks up the job's launcher, system and versions. Each costs a search, so only those asked for are sought."""

    def __init__(self, text: str, command: Sequence[str], remarks: str = "") -> None:
        self._text = text
        self._remarks = remarks
        self._command = " ".join(command)
        self._programs = _programs_of(command)

    def lookup(self, names: set[str]) -> dict[str, str]:
        found = {}
        for name, table in (("launcher", _LAUNCHERS), ("framework", _FRAMEWORKS), ("os", _SYSTEMS)):
            command = self._programs if name == "launcher" else self._command
            if name in names and (value := _first(table, command) or _first(table, self._text)):
                found[name] = value
        if self._remarks:
            found = self._stated(names) | found
        system = found.setdefault("os", "linux")
        found["loopback"] = {"windows": "Loopback Pseudo-Interface 1", "macos": "lo0"}.get(system, "lo")
        for name, pattern in zip(("torch", "nccl", "nccl_cuda"), _VALUES, strict=True):
            if name in names and (match := re.search(pattern, self._text)):
                found[name] = match[name]
        return found

    def _stated(self, names: set[str]) -> dict[str, str]:
        """Returns the facts that a person's remarks give. They count only where the log has none."""
        stated = {"launcher": _first(_LAUNCHERS, self._remarks), "framework": _first(_FRAMEWORKS, self._remarks)}
        for pattern in (_STATED_TORCH, *_VALUES):
            if match := re.search(pattern, self._remarks):
                stated |= match.groupdict()
        systems = [name for name, pattern in _STATED_SYSTEMS.items() if re.search(pattern, self._remarks)]
        if re.search(_SYSTEMS["wsl"], self._remarks):
            stated["os"] = "wsl"
        elif len(systems) == 1 and 'File "/' not in self._text:  # A job can run on another computer than its owner's.
            stated["os"] = systems[0]
        return {name: value for name, value in stated.items() if value and name in names}

    def shell(self, system: str) -> Shell:
        if system != "windows":
            return "posix"
        powershell = re.search(
            r"\bPS [A-Z]:\\|NativeCommandError|\.ps1\b|CategoryInfo|(?i:\bpowershell\b)",
            f"{self._command} {self._text} {self._remarks}",
        )
        return "powershell" if powershell else "cmd"


def _programs_of(command: Sequence[str]) -> str:
    """Returns the part of a command that can name its launcher, which the script's own arguments cannot."""
    program = find_program(command)
    if program is None:
        return ""
    rest = command[program.position + 1 :]
    words = [program.name]
    if program.name in _RUNS_A_COMMAND:
        for word in " ".join(rest).split():
            if word.endswith((".py", ".sh")) or (words[-1] == "-m" and not _first(_LAUNCHERS, word)):
                break
            words.append(program_name(word))
    elif program.name.endswith((".py", ".sh")):
        words = []
    elif "launch" in rest[:1]:
        words.append("launch")
    return " ".join([*words, *(word for word in rest if word.startswith("--coqpit.")), ""])


def _first(table: Mapping[str, str], text: str) -> str | None:
    data = text.encode(errors="replace")
    for name, pattern in table.items():
        words = _NEEDS_ONE_OF[name]
        if text and any(find(data, word.encode(), 0, len(data)) >= 0 for word in words) and re.search(pattern, text):
            return name
    return None
