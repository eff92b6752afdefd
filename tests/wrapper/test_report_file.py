import json
import os
import stat
import subprocess

import pytest

SECRET = "made" + "up42" * 3


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def run(box, arguments, **keywords):
    """Under a umask that would leave a new file open to everyone."""
    return box.run(*arguments.split(), umask=0o022, **keywords)


def test_an_earlier_report_is_gone_when_the_job_starts(box):
    box.write("out.json", "earlier")
    assert run(box, "--report out.json -- test ! -e out.json").code == 0
    assert json.loads((box.folder / "out.json").read_text())["outcome"] == "ok"
    assert mode(box.folder / "out.json") == 0o600


@pytest.mark.parametrize("exists", [True, False], ids=["to-a-report", "to-nothing"])
def test_a_link_stays_and_its_file_is_emptied(box, exists):
    if exists:
        box.write("real.json", "earlier")
    (box.folder / "link").symlink_to("real.json")
    assert run(box, "--report link -- test ! -s real.json").code == 0
    assert (box.folder / "link").is_symlink()
    assert json.loads((box.folder / "real.json").read_text())["outcome"] == "ok"
    assert mode(box.folder / "real.json") == 0o600


@pytest.mark.parametrize("arguments", ["--max-attempts many -- true", ""], ids=["bad-setting", "no-command"])
def test_a_usage_error_leaves_the_earlier_report(box, arguments):
    box.write("out.json", "earlier")
    assert run(box, f"--report out.json {arguments}").code == 2
    assert (box.folder / "out.json").read_text() == "earlier"


def test_a_fifo_gets_the_report_and_stays_as_it_was(box):
    os.mkfifo(pipe := box.folder / "pipe")
    pipe.chmod(0o644)
    reader = box.spawn(["cat", "pipe"])
    run(box, "--report pipe -- true")
    assert json.loads(box.finish(reader).out)["outcome"] == "ok"
    assert pipe.is_fifo() and mode(pipe) == 0o644


@pytest.mark.parametrize("is_piped", [False, True], ids=["appended", "piped"])
def test_a_report_to_standard_output_follows_what_is_there(box, is_piped):
    box.write("all.txt", "before\n")
    (path := box.folder / "all.txt").chmod(0o644)
    with path.open("a") as file:
        file.write(run(box, "--report /dev/stdout -- echo job", stdout=subprocess.PIPE if is_piped else file).out)
    before, job, report = path.read_text().split("\n", 2)
    assert (before, job, json.loads(report)["outcome"]) == ("before", "job", "ok")
    assert mode(path) == 0o644


@pytest.mark.parametrize("exists", [True, False], ids=["existing", "new"])
def test_the_page_is_private(box, exists):
    if exists:
        box.write("page.html", "earlier")
        (box.folder / "page.html").chmod(0o644)
    box.write("a.log", "fine\n")
    assert run(box, "triage --html page.html a.log").code == 0
    assert not (box.folder / "page.html").read_text().startswith("earlier")
    assert mode(box.folder / "page.html") == 0o600


def test_no_secret_reaches_the_report_the_history_or_the_journal(box):
    box.write("fit.py", "import os, sys; raise ValueError(f\"refused {os.environ['DB_PASS']} {sys.argv[2]}\")")
    command = f"python fit.py --key {SECRET}a --auth ada:{SECRET}b wandb.key={SECRET}c --key-metric loss"
    run(box, f"--report out.json -- {command}", env={"DB_PASS": f"{SECRET}d"})
    files = [box.folder / "out.json", box.folder / "state" / "history.db", *box.folder.glob("state/**/*.journal")]
    assert len(files) == 3
    for file in files:
        assert os.fsencode(SECRET) not in file.read_bytes()
        assert b"--key-metric" in file.read_bytes()
