"""Reads from a log's path which job it belongs to. docs/bulk-triage.md lists the forms."""

import re
from collections.abc import Callable
from typing import NamedTuple

_COMPRESSED = re.compile(r"\.(?:gz|bz2|xz|zst)$")
_STREAM = re.compile(r"(?i)(?:(?:^|[._-])(?:(?:std)?(?:out|err)|output|error|[oe]|[oe][ur]))?(?:\.(?:log|txt|json))?$")
_STREAM_FIRST = re.compile(r"(?i)^(?:(?:std)?(?:out|err)|output|error)[._-](?=\d)")
_STREAM_FOLDER = re.compile(r"(?i)(?<=/)(?:(?:slurm|logs?)[-_])?(?:(?:std)?(?:out|err)|output|error)s?/$")
_ATTEMPT = re.compile(r"(.*/attempt_\d+)/\d+/$")
_GRID_ENGINE = re.compile(r"\.[oe](\d+)(?:[.-](\d+))?$")
_NUMBER = re.compile(r"(?:(?<![A-Za-z\d])|(?<=job)|(?<=slurm))([1-9]\d*)(?:_(\d{1,7}))?(?![A-Za-z\d])")
_AFTER_SCHEDULER = re.compile(r"(?i)(?:^|[^a-z])(?:slurm|job(?:[-_]?id)?|lsf|pbs)[-_.]?$")
_AFTER_SETTING = re.compile(r"(?i)(?:seed|steps?|iter|epochs?|ckpt|checkpoint|port|len|dim|size|rank|node|=)[-_.]?$")
_DATE_OR_SIZE = re.compile(r"20\d\d(?:[01]\d[0-3]\d\d*)?|\d+000|1024|2048|4096|8192|16384|32768")
_PART = r"(?:(?:local_?)?rank|task|worker|node|proc|gpu|step)[-_]?\d+|\d+|batch"
_SETTING = r"(?i:lr|bs|wd|[dtp]p|[bf]p|bf|int|fold|seed|exp|run|try|trial|v)-?\d"
_HOST = rf"(?<![A-Za-z])(?!{_SETTING})[A-Za-z][A-Za-z-]*\d[A-Za-z\d-]*"
# What may stand beside the id in the names of one job's files.
_NODE_OR_RANK = re.compile(rf"(?:[._-](?:{_PART}|{_HOST})){{0,3}}")
_NUMBERED = re.compile(r"(?i)(?:^|[._-])(?:(?:local_?)?rank|node)[-_]?(\d+)$")
_SUBMITIT = re.compile(r"([1-9]\d*(?:_\d+)?)_\d+_log")
_NOT_A_HOST = re.compile(r"(?i)(?:(?:local)?rank|task|worker|proc|step|attempt)-?\d+|(?:gpu|[a-z])\d")
_MIN_DIGITS = 4


class Name(NamedTuple):
    """`stem` is the same for files that are certainly of one job, such as its `.out` and `.err`.

    `job` is what looks like an id. Unless it `is_certain`, only files with the same `place` share it.
    `label` is what follows the id, where a node's name may stand. `series` is the name without its rank's or node's
    `number`, for a file that has no id.
    """

    stem: str
    job: str | None = None
    is_certain: bool = False
    place: str = ""
    label: str = ""
    series: str | None = None
    number: int | None = None

    def host_among(self, nodes: set[str]) -> str | None:
        """Returns the node that the name gives. Without a list of `nodes`, whatever looks like one counts."""
        if nodes:
            named = (node for node in nodes if re.search(rf"(?<![^\W_]){re.escape(node)}(?![^\W_])", self.label))
            return max(named, key=len, default=None)
        return next((word for word in re.findall(_HOST, self.label) if not _NOT_A_HOST.fullmatch(word)), None)


def read_name(path: str, is_known: Callable[[str], bool]) -> Name:
    """`is_known` says whether the accounting or the log itself has given a number as a job's id."""
    folder, slash, file = _COMPRESSED.sub("", path.replace("\\", "/").replace("::", "/")).rpartition("/")
    folder = _STREAM_FOLDER.sub("", f"/{folder}{slash}")[1:]
    if match := _GRID_ENGINE.search(file):
        job = "_".join(filter(None, match.groups()))
        return Name(f"{folder}{file[: match.start()]}.{job}", job, is_certain=True)
    is_stream = file.endswith(("out", "err"))
    file = _STREAM.sub("", _STREAM_FIRST.sub("", file), count=1)
    stem = (folder + file).rstrip("/") or path
    if match := _ATTEMPT.fullmatch(folder):
        return Name(match[1])
    if match := _SUBMITIT.fullmatch(file):
        return Name(stem, match[1], is_certain=True)
    if found := _id_in(file, is_known, is_stream):
        job, is_certain, before, after = found
        return Name(stem, job, is_certain, folder + before, after)
    # As in logs/4711/node3.log, or logs/4711/node3/stderr.log.
    parents = folder.split("/")[:-1]
    for depth in range(1, min(len(parents), 2) + 1):
        below = "".join(f"_{part}" for part in [*parents[len(parents) - depth + 1 :], file] if part)
        found = _id_in(parents[-depth], is_known, is_stream)
        if found and (found[1] or (not found[3] and _NODE_OR_RANK.fullmatch(below))):
            return Name(stem, found[0], found[1], "/".join(parents[: len(parents) - depth + 1]), below)
    if match := _NUMBERED.search(file):
        return Name(
            stem, label=match[0], series=(folder + file[: match.start()]).rstrip("/") or ".", number=int(match[1])
        )
    return Name(stem, label=file)


def _id_in(name: str, is_known: Callable[[str], bool], is_stream: bool) -> tuple[str, bool, str, str] | None:
    """Returns the id, whether it is certain, and the text before and after it. A scheduler names the streams."""
    likely = None
    for match in _NUMBER.finditer(name):
        number, task = match.groups()
        before, after = name[: match.start()], name[match.end() :]
        is_long = len(number) >= _MIN_DIGITS
        if _AFTER_SETTING.search(before):
            continue
        is_announced = _AFTER_SCHEDULER.search(before) is not None
        # A step or a size can equal some job's id by chance.
        if is_announced or ((is_long or not after) and (is_stream or not _DATE_OR_SIZE.fullmatch(number))):
            if (of_array := re.match(r"[.-](\d+)", after)) and not task and is_known(f"{number}_{of_array[1]}"):
                return f"{number}_{of_array[1]}", True, before, after[of_array.end() :]
            if is_known(match[0]):
                return match[0], True, before, after
            if task and is_known(number):
                return number, True, before, name[match.end(1) :]
        if is_announced and (is_long or "slurm" in before):
            return match[0], True, before, after
        if (is_announced or (is_long and not _DATE_OR_SIZE.fullmatch(number))) and _NODE_OR_RANK.fullmatch(after):
            likely = likely or (match[0], False, before, after)
        elif task and len(task) >= _MIN_DIGITS and is_known(task):
            return task, True, name[: match.start(2)], after
    return likely
