import json
import os
import stat

import pytest

SECRET = "made" + "up42" * 3


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def shell(box, script, env=None):
    process = box.spawn(["sh", "-c", f"umask 022; {script}"], env)
    out, _ = process.communicate(timeout=120)
    return process.returncode, out.decode()


def test_an_earlier_report_is_gone_when_the_job_starts(box):
    box.write("out.json", "earlier")
    assert shell(box, "ddp-watch --report out.json -- test ! -e out.json")[0] == 0
    assert json.loads((box.folder / "out.json").read_text())["outcome"] == "ok"
    assert mode(box.folder / "out.json") == 0o600


@pytest.mark.parametrize("setup", ["echo earlier > real.json", ":"], ids=["to-a-report", "to-nothing"])
def test_a_link_stays_and_its_file_is_emptied(box, setup):
    assert shell(box, f"{setup}; ln -s real.json link; ddp-watch --report link -- test ! -s real.json")[0] == 0
    assert (box.folder / "link").is_symlink()
    assert json.loads((box.folder / "real.json").read_text())["outcome"] == "ok"
    assert mode(box.folder / "real.json") == 0o600


@pytest.mark.parametrize("arguments", ["--max-attempts many -- true", ""], ids=["bad-setting", "no-command"])
def test_a_usage_error_leaves_the_earlier_report(box, arguments):
    box.write("out.json", "earlier")
    assert shell(box, f"ddp-watch --report out.json {arguments}")[0] == 2
    assert (box.folder / "out.json").read_text() == "earlier"


def test_a_fifo_gets_the_report_and_stays_as_it_was(box):
    _, out = shell(box, "mkfifo pipe; cat pipe & ddp-watch --report pipe -- true; wait")
    assert json.loads(out)["outcome"] == "ok"
    assert (box.folder / "pipe").is_fifo()
    assert mode(box.folder / "pipe") == 0o644


@pytest.mark.parametrize("redirection", [">> all.txt", "| cat >> all.txt"])
def test_a_report_to_standard_output_follows_what_is_there(box, redirection):
    shell(box, f"echo before > all.txt; ddp-watch --report /dev/stdout -- echo job {redirection}")
    before, job, report = (box.folder / "all.txt").read_text().split("\n", 2)
    assert (before, job, json.loads(report)["outcome"]) == ("before", "job", "ok")
    assert mode(box.folder / "all.txt") == 0o644


@pytest.mark.parametrize("setup", ["echo earlier > page.html", ":"], ids=["existing", "new"])
def test_the_page_is_private(box, setup):
    assert shell(box, f"{setup}; echo fine > a.log; ddp-watch triage --html page.html a.log")[0] == 0
    assert not (box.folder / "page.html").read_text().startswith("earlier")
    assert mode(box.folder / "page.html") == 0o600


def test_no_secret_reaches_the_report_the_history_or_the_journal(box):
    box.write("fit.py", "import os, sys; raise ValueError(f\"refused {os.environ['DB_PASS']} {sys.argv[2]}\")")
    command = f"python fit.py --key {SECRET}a --auth ada:{SECRET}b wandb.key={SECRET}c --key-metric loss"
    shell(box, f"ddp-watch --report out.json -- {command}", {"DB_PASS": f"{SECRET}d"})
    files = [box.folder / "out.json", box.folder / "state" / "history.db", *box.folder.glob("state/**/*.journal")]
    assert len(files) == 3
    for file in files:
        assert os.fsencode(SECRET) not in file.read_bytes()
        assert b"--key-metric" in file.read_bytes()
