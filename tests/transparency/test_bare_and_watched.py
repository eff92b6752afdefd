"""A healthy program does the same under ddp-watch as without it, however odd its shape."""

import hashlib
import re
import shutil
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from harness import Sandbox, eventually

pytestmark = pytest.mark.torch

PROGRAMS = Path(__file__).with_name("programs")
NAMES = sorted(path.name for path in PROGRAMS.iterdir() if path.is_file() and path.name != "common.py")
FEED = b"2\n3\n\nfor the child\n"
NOT_THE_PROGRAMS = {"state", "report.json", "__pycache__"}
VARYING = [
    (r"(?m)^ddp-watch:.*\n", ""),
    (r"\b([IWE])\d{4} \d\d:\d\d:\d\d\.\d+( +\d+)?", r"\1 TIME"),
    (r"(?i)\b(pid|port)\b([:= ]+)\d+", r"\1\2N"),
    (r"(127\.0\.0\.1\]?|localhost\]?):\d+", r"\1:N"),
    (r"\bin \d+\.\d+s", "in TIME"),
]


def normalised(data, box):
    text = data.decode(errors="backslashreplace").replace(str(box.folder), "FOLDER")
    for pattern, replacement in VARYING:
        text = re.sub(pattern, replacement, text)
    return text


def files_in(box):
    found = {}
    for path in box.folder.rglob("*"):
        name = path.relative_to(box.folder)
        if path.is_file() and NOT_THE_PROGRAMS.isdisjoint(name.parts):
            data = path.read_bytes()
            found[str(name)] = hashlib.sha256(data).hexdigest() if b"\0" in data else normalised(data, box)
    return found


def survivors_in(box):
    """A process that ends by itself just after the command is not a survivor. Nor is the `cat` that relays for one."""
    _, alive = psutil.wait_procs(box.leftovers(), timeout=2)
    commands = []
    for process in alive:
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                commands.append(normalised(" ".join(process.cmdline()).encode(), box))
    others = sorted(command for command in commands if command != "cat")
    return others or commands


def observe(box, name, start):
    shutil.copy(PROGRAMS / "common.py", box.folder)
    shutil.copy(PROGRAMS / name, box.folder)
    before = files_in(box)
    command = ["bash" if name.endswith(".sh") else "python", name]
    # Files, because a survivor would hold a pipe open.
    out, err = box.folder / "stdout", box.folder / "stderr"
    with out.open("ab") as stdout, err.open("ab") as stderr:
        result = box.finish(start(command, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr), FEED)
    survivors = survivors_in(box)
    (box.folder / "release").touch()  # Tells a program's daemons to finish.
    with suppress(AssertionError):
        eventually(lambda: not box.leftovers(), timeout=20)
    files = {path: content for path, content in files_in(box).items() if before.get(path) != content}
    # A line of ours starts on a fresh one, so it adds a line break to one that the program has not finished.
    seen = {"code": result.code, "stdout": files.pop("stdout"), "stderr": files.pop("stderr").replace("\n", "")}
    return {**seen, "files": files, "survivors": survivors, "stuck": survivors_in(box)}, result.report


@pytest.mark.parametrize("name", NAMES)
def test_a_healthy_program_does_the_same_when_watched(box, tmp_path_factory, name):
    with closing(Sandbox(tmp_path_factory.mktemp("bare"))) as other:
        bare, _ = observe(other, name, other.spawn)
    assert bare["code"] == 0, f"the program itself is broken:\n{bare['stderr']}"

    box.forks = False  # What the program inherits must come from a real start.
    watched, report = observe(box, name, lambda command, **popen: box.start(*command, **popen))

    assert {**watched, "attempts": len(report["attempts"])} == {**bare, "attempts": 1}
