"""Recognises the labels and time stamps that launchers, schedulers and people put before each line."""

from ddp_watch.analyzer.patterns import compile_late

_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
# These are also tried on a line's shape, so none may tell one digit from another.
_PREFIXES = (
    r"> ?",  # Markdown quote
    r" {0,5}\d{1,5}: ",  # srun --label
    rf"\[?\d{{4}}-\d\d-\d\d[T ]{_TIME}(?:Z|[+-]\d\d:?\d\d)?(?:\] ?| )",
    rf"(?:[A-Z][a-z]{{2}} ){{1,2}} ?\d\d? {_TIME} (?:\d{{4}})?",  # syslog, Horovod
    rf"\[{_TIME}\] ",
    r"E {3,16}(?=[\w.]{1,100}(?:Error|Exception): )",  # pytest
    r"std(?:out|err) [FP] ",  # Kubernetes' files
    r"\[[\w/|:.,-]{1,40}\](?:<std(?:out|err)>:|:(?!\d)) ?",  # torch, torchrun --tee, mpirun --tag-output
    r"\[(?:rank:? \d+|pod/[\w./-]+)\] ",
    r"\([^()]{0,100}pid=\d+[^()]{0,80}\) ?",  # Ray, vLLM
    r"[\w.-]{1,60}[-_]\d+ +\| ",  # docker compose
    r" {0,4}\|{1,2}(?: |$)",  # exception groups, tables
    # pdsh, but not an exception of a package such as urllib3 or cv2.
    r"(?![\w.]{1,80}\.(?:[A-Z][a-z]|error: ))(?:[a-z][a-z_.-]{0,40}\d[\w.-]{0,40}|localhost|\d+\.\d+\.\d+\.\d+): ",
    rf"(?:DEBUG|INFO|WARNING|ERROR|CRITICAL) \d\d-\d\d {_TIME} \[?[\w./-]+:\d+\] ?",  # vLLM
    rf"[IWEF]\d{{4}} {_TIME} +\d+ \S+:\d+\] ?",  # glog
    r"(?:python\d?|torchrun|accelerate)(?:\.exe)? : ",  # PowerShell's copy of stderr
)
_STACK = compile_late(f"(?:{'|'.join(_PREFIXES)}){{0,8}}")
_LABEL = compile_late(
    r"\[[\w/|.,-]+(?::\d+)?\](?=[:<])|\[rank:? \d+\]|\[pod/[^\]]+\]|pid=\d+"
    r"|(?<![^\s>])[\w.-]+(?=: )|(?<!\S)[\w.-]+[-_]\d+(?= +\|)"
)
_RANK = compile_late(r"\[rank:? ?(\d{1,7})\]|\[(?:\d+,)?(\d{1,7})\]<std|\brank=(\d{1,7})\b")
_HOST = compile_late(r"\bip=([\d.]+)|^(?:[\d:.T-]+Z |\[cell-\d+\]: )?([a-z][a-z_.-]*\d[\w.-]*|\d+\.\d+\.\d+\.\d+): ")


def prefix_length(line: str) -> int:
    match = _STACK.match(line)
    return match.end() if match else 0


def labels_in(prefix: str) -> tuple[str, ...]:
    """Returns the parts of a prefix that tell one writer from another."""
    return tuple(_LABEL.findall(prefix)) if prefix else ()


def rank_in(prefix: str) -> int | None:
    # torch's own label comes last, and is the global rank.
    ranks = _RANK.findall(prefix) if "]" in prefix or "rank" in prefix else None
    return int("".join(ranks[-1])) if ranks else None


def host_in(line: str) -> str | None:
    """Returns the host that Ray or pdsh put before a line."""
    match = _HOST.search(line[: prefix_length(line)])
    return match[1] or match[2] if match else None
