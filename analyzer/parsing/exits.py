"""Reads how processes ended from the words of launchers, schedulers and shells."""

import re

from msgspec import Struct

from ddp_watch.analyzer.parsing.parsed_excerpt import ParsedExcerpt, windows
from ddp_watch.analyzer.parsing.segments import Segment
from ddp_watch.analyzer.patterns import compile_late

# Linux's numbers, since a log is seldom read on the kind of system that wrote it.
_SIGNALS = {
    1: "SIGHUP", 2: "SIGINT", 3: "SIGQUIT", 4: "SIGILL", 5: "SIGTRAP", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE",
    9: "SIGKILL", 10: "SIGUSR1", 11: "SIGSEGV", 12: "SIGUSR2", 13: "SIGPIPE", 14: "SIGALRM", 15: "SIGTERM",
    24: "SIGXCPU", 25: "SIGXFSZ",
}  # fmt: skip
_WORDS = {
    "Killed": "SIGKILL", "Terminated": "SIGTERM", "Aborted": "SIGABRT", "Segmentation fault": "SIGSEGV",
    "Bus error": "SIGBUS", "Illegal instruction": "SIGILL", "Floating point exception": "SIGFPE",
    # Shells translate these.
    "已杀死": "SIGKILL", "強制終了": "SIGKILL", "Getötet": "SIGKILL", "Убито": "SIGKILL", "段错误": "SIGSEGV",
    "总线错误": "SIGBUS", "已放弃": "SIGABRT",
}  # fmt: skip
_WORD = f"(?P<word>{'|'.join(_WORDS)})"
_CODE = r"(?P<code>-?\d{1,10})\b"
_RANK = r"(?P<rank>\d{1,7})"

# Each pattern is tried only where its anchor occurs.
_FORMS = [
    (anchors, compile_late(pattern))
    for anchors, pattern in (
        (("exitcode",), rf"failed \(exitcode: {_CODE}\)(?: local_rank: (?P<local_rank>\d{{1,7}}))?"),
        (("exitcode",), rf"(?=[hre])(?:(?:host ?: (?P<host>\S+) )?rank ?: {_RANK} "
                        rf"\(local_rank: (?P<local_rank>\d{{1,7}})\) "
                        rf"(?:error_file: \S+ )?|(?<![(\w]))exitcode ?: {_CODE}"),
        (("with return code",), rf"exits with return code = {_CODE}"),
        (("terminated with ",), rf"[Pp]rocess (?:{_RANK}|with PID \d+) terminated with "
                                rf"(?:signal (?P<name>SIG[A-Z0-9]+)|(?:exit )?code {_CODE})"),
        (("died with <Signals",), r"died with <Signals\.(?P<name>SIG[A-Z0-9]+)"),
        (("non-zero exit status",), rf"returned non-zero exit status {_CODE}"),
        (("srun: error",), r"srun: error: (?P<host>[\w.-]+): tasks? (?P<tasks>[\d,-]{1,500}): "
                           rf"(?:Exited with exit code {_CODE}|{_WORD}|(?P<for_memory>Out Of Memory))"),
        (("exited on signal",), rf"rank {_RANK} with PID \d+ on node (?P<host>\S+) exited on signal (?P<signal>\d\d?)"),
        (("Exit code: ", "Exit Code: ", "with exit code", "exited with code"),
         rf"(?:Exit [Cc]ode:|(?:exited|finished|failed|completed) with (?:exit )?code) {_CODE}"),
        (("died, exit code", "crashed with exit code", "terminated with exit code"),
         rf"(?:died,|crashed with|[Cc]ommand terminated with) exit code:? {_CODE}"),
        (("(exit code: ",), rf"died[a-z ]{{0,30}} \(exit code: {_CODE}"),
        (("failed with exitcode=",), r"failed with exitcode=(?P<signal>\d\d?)\b"),
        ((") received by PID",), r"Signal \d+ \((?P<name>SIG[A-Z0-9]+)\) received by PID"),
        (("KILLED BY SIGNAL", "EXIT STRING"),
         r"(?:KILLED BY SIGNAL: |EXIT STRING: [A-Za-z ]+\(signal )(?P<signal>\d\d?)"),
        (("Main process exited",), r"Main process exited, code=(?:killed|dumped), status=(?P<signal>\d\d?)/"),
        (("State: FAILED",), rf"State: FAILED \(exit code {_CODE}"),
        (("make: *** ", "]: *** "),
         rf"make(?:\[\d+\])?: \*\*\* \[[^\]]{{1,200}}\] (?:{_WORD}|Error (?P<code>1[3-5]\d)\b)"),
        (("(core dumped)",), rf"{_WORD} \(core dumped\)"),
        (("Fatal Python error",), rf"Fatal Python error: {_WORD}"),
        (("Caught signal",), r"Caught signal (?P<signal>\d\d?) \("),
        (("] Signal: ",), rf"\] Signal: {_WORD} \("),
        (tuple(_WORDS), rf"(?:(?:line|行|Zeile|строка) \d+: \d+ |\[\d+\][+-]?(?: \d+)? |(?:it/s|s/it)\] ?){_WORD}"),
    )
]  # fmt: skip
_SHELL_NOTICE = compile_late(rf"{_WORD}(?:: \d+| ?\(核心已转储\))?")
TORCHRUN_ROOT_CAUSE = "Root Cause (first observed failure)"

ANCHORS = tuple(anchor for anchors, _ in _FORMS for anchor in anchors)
_ANCHOR_SET = frozenset(ANCHORS)
# Every form holds its anchor, so only that far around one is read. srun's list of tasks and torchrun's path are long.
_REACH = {"srun: error": (0, 700), "exitcode": (600, 100)}
_USUAL_REACH = (250, 120)


class Exit(Struct, frozen=True, eq=False):
    """How one process ended. `status` is a signal's name, a Windows status such as 0xC0000005, or a number.

    The exit that the caller reports has no place in the log. `first` marks the one that torchrun saw first.
    """

    status: str
    parsed: ParsedExcerpt | None = None
    segment: Segment | None = None
    column: int = 0
    rank: int | None = None
    local_rank: int | None = None
    host: str | None = None
    first: bool = False
    tasks: str = ""

    def has_task(self, task: int) -> bool:
        """Returns whether srun's list of tasks, such as `0,4-7`, holds this one."""
        spans = re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", self.tasks)
        return any(int(low) <= task <= int(high or low) for low, high in spans)


def status_of(code: int) -> str:
    if code < -255 or code >= 0xC0000000:
        return f"0x{code & 0xFFFFFFFF:08X}"
    # A shell reports signal N as 128 + N.
    return _SIGNALS.get(-code if code < 0 else code - 128, str(code))


def read_exits(parsed: ParsedExcerpt, present: set[str]) -> list[Exit]:
    """Returns the failed exits in an excerpt, in order. `present` are the anchors that occur in it."""
    if present.isdisjoint(_ANCHOR_SET):
        return []
    exits = [
        _exit(parsed, match)
        for anchors, pattern in _FORMS
        if not present.isdisjoint(anchors)
        for start, end in windows(parsed.places(present.intersection(anchors)), *_REACH.get(anchors[0], _USUAL_REACH))
        for match in pattern.finditer(parsed.text, start, end)
    ]
    if not present.isdisjoint(_WORDS):
        exits += [
            Exit(_WORDS[notice["word"]], parsed, segment)
            for segment in parsed.segments
            if (notice := _SHELL_NOTICE.fullmatch(segment.text))
        ]
    failures = (ending for ending in exits if ending.status != "0")
    return sorted(failures, key=lambda ending: (ending.segment.order, ending.column) if ending.segment else ())


def _exit(parsed: ParsedExcerpt, match: re.Match[str]) -> Exit:
    groups = {name: value for name, value in match.groupdict().items() if value}
    if "word" in groups:
        status = _WORDS[groups["word"]]
    elif "for_memory" in groups:
        status = "SIGKILL"
    else:
        status = groups.get("name") or status_of(int(groups.get("code") or f"-{groups['signal']}"))
    return Exit(
        status,
        parsed,
        *parsed.locate(match.end() - 1),
        rank=int(groups["rank"]) if "rank" in groups else None,
        local_rank=int(groups["local_rank"]) if "local_rank" in groups else None,
        host=groups.get("host"),
        first=TORCHRUN_ROOT_CAUSE in parsed.text[max(0, match.start() - 120) : match.start()],
        tasks=groups.get("tasks", ""),
    )
