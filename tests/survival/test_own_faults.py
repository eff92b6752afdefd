"""A fault of ddp-watch's own, or of what surrounds it, is never the job's."""

import os
import shutil
import signal
import subprocess
import time

import pytest
from harness import BIN, JOBS, curable, job, on_url, unused_port

FAILS = ["sh", "-c", "echo 'RuntimeError: unsupported gloo device'; exit 3"]
NO_LIBUV = "echo 'RuntimeError: use_libuv was requested but PyTorch was build without libuv support'; exit 3"


def watch_with_broken(box, monkeypatch, part, *options):
    """The command fails in a way that has a fix, and counts its starts. The forked watcher inherits the fault."""
    monkeypatch.setattr(f"ddp_watch.{part}", lambda *_, **__: 1 / 0)
    result = box.watch("sh", "-c", f"echo start >>starts; {NO_LIBUV}", options=options)
    assert result.code == 3 and "libuv" in result.out and "Traceback" not in result.err
    return result, len(box.await_file("starts").split())


@pytest.mark.parametrize(
    "part",
    [
        "analyzer.diagnosing.matching._match_text",
        "remediate.tracking.observer.Observer.poll",
        "remediate.supervisor.watch.fold",
        "remediate.supervisor.watch.decide",
        "remediate.planning.findings.gather",
        "remediate.policy.after_exit.find_blocker",
        "remediate.process.tree.ProcessTree.clear",
    ],
)
def test_a_part_of_the_watcher_that_raises(box, monkeypatch, part):
    result, starts = watch_with_broken(box, monkeypatch, part, "--debug")
    assert (starts, len(result.report["attempts"])) == (1, 1)
    assert "division by zero" in result.said
    (debug_log,) = box.folder.glob("state/logs/*/debug.log")
    assert "Traceback" in debug_log.read_text() and "ZeroDivisionError" in debug_log.read_text()


@pytest.mark.parametrize("part", ["store.history.record", "remediate.model.journal.format_entry"])
def test_a_record_that_cannot_be_kept_changes_no_decision(box, monkeypatch, part):
    result, starts = watch_with_broken(box, monkeypatch, part)
    assert (starts, result.causes) == (2, ["libuv-missing"] * 2)


def test_a_job_whose_reports_were_lost_is_not_relaunched(box):
    result = box.watch("sh", "-c", f'rm -r "$DDP_WATCH_CHANNEL"; {NO_LIBUV}')
    result.assert_not_relaunched("libuv-missing", "reports are missing")


@pytest.mark.parametrize(
    "line",
    [
        "{cut sho",
        "[1]",
        '{"event": "Joining", "pid": 1, "time": 1, "rank": "first"}',
        '{"event": "CommandExited", "time": 1, "code": 0, "consumed_input": "no", "has_inner_watcher": false}',
    ],
)
def test_a_bad_event_is_noted_and_the_observation_goes_on(box, line):
    good = '{"event": "HookFailed", "pid": 1, "time": 2, "where": "here", "error": "later"}'
    box.write("lines", f"{line}\n{good}\n")
    result = box.watch("sh", "-c", f'cat lines >>"$DDP_WATCH_CHANNEL/events.jsonl"; {NO_LIBUV}')
    result.assert_not_relaunched("libuv-missing", "one could not be read")
    (journal,) = box.folder.glob("state/logs/*/attempt-1.journal")
    assert '"later"' in journal.read_text()


def test_a_broken_rule_file(box):
    (box.folder / "rules").mkdir()
    box.write(
        "rules/own.toml", "[[rule]]\nid = 'a'\ncause = 'unknown'\nanchors = ['gloo']\npattern = '('\nsummary = 'a'"
    )
    result = box.watch(*FAILS, env={"DDP_WATCH_RULES": "rules"})
    assert result.code == 3 and "own.toml" in result.said


@pytest.mark.torch
def test_a_hook_that_raises_at_every_turn(box):
    sabotage = (
        "from _ddp_watch_hook import channel, progress\nchannel.settings = progress.become_rank = lambda: 1 / 0\n"
    )
    box.write("train.py", sabotage + on_url(unused_port(), ranks=1))
    result = box.watch("python", "train.py")
    assert (result.code, result.errors) == (0, [pytest.approx(0, abs=1e-5)]) and "Traceback" not in result.err


def test_a_huge_binary_line(box):
    script = "ddp-watch --report report.json -- sh -c 'head -c 200M /dev/zero; exit 3' | wc -c"
    result = box.finish(box.spawn(["bash", "-o", "pipefail", "-c", script]))
    assert (result.code, int(result.out)) == (3, 200 << 20)
    assert os.path.getsize(result.report["attempts"][0]["log"]) <= 64 << 20


def test_a_failure_amid_binary_data_is_still_found(box):
    script = f"head -c 3M /dev/urandom; echo; {FAILS[2]}"
    assert box.watch("sh", "-c", script, options=["--no-fix"]).causes == ["no-interface"]


@pytest.mark.parametrize("redirection", [">&-", "2>&-", "<&- >&- 2>&-", "2>/dev/full"])
def test_streams_that_are_closed_or_full(box, redirection):
    script = f"ddp-watch --report report.json -- sh -c 'seq 3; seq 3 >&2; exit 3' {redirection}"
    result = box.finish(box.spawn(["sh", "-c", script]))
    assert result.code == result.report["exit_code"] == 3


def test_a_caller_that_holds_thousands_of_files(box):
    script = """
import os, resource, ddp_watch
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
held = [os.dup(0) for _ in range(1500)]
print(ddp_watch.run(["sh", "-c", "echo hello; exit 3"]).exit_code)"""
    assert box.finish(box.spawn(["python", "-c", script])).out == "hello\n3\n"


def test_a_daemon_keeps_its_output_where_there_is_no_cat(box):
    daemon = "import os, time\nif os.fork(): exit()\nwhile not os.path.exists('go'): time.sleep(0.05)\nprint('late')"
    with open(box.folder / "out", "wb") as out:
        assert box.start("python", "-c", daemon, stdout=out, stderr=out, env={"PATH": BIN}).wait(60) == 0
    box.write("go", "")
    assert box.await_file("out") == "late\n"


@pytest.mark.parametrize("when", ["attempt 1 failed", "relaunching with"])
def test_a_signal_in_the_middle_of_a_relaunch(box, when):
    script = f"echo started; [ -e again ] && exec sleep 600; touch again; {NO_LIBUV}"
    process = box.start("sh", "-c", script)
    while when not in process.stderr.readline().decode():
        assert process.poll() is None
    process.terminate()
    result = box.finish(process)
    assert result.report["outcome"] == "interrupted" and result.code in (3, 143)
    assert len(result.report["attempts"]) <= 2 and not box.leftovers()


@pytest.mark.journal("retry")
def test_a_signal_in_the_pause_before_a_retry(box):
    process = box.start(
        "sh", "-c", "echo started; kill -9 $$", options=["--resumable", "--max-attempts", 99], fast=True
    )
    while b"restarting in 8 s" not in process.stderr.readline():
        assert process.poll() is None
    process.send_signal(signal.SIGINT)
    result = box.finish(process)
    assert (result.report["outcome"], result.out) == ("interrupted", "started\n" * len(result.report["attempts"]))


@pytest.mark.torch
def test_the_inner_of_two_watchers_cures_and_the_outer_does_nothing(box):
    box.write("train.py", curable())
    result = box.watch("ddp-watch", "--", "python", "train.py")
    assert (result.code, result.causes, len(result.errors)) == (0, ["none"], 1)
    assert result.said.count("relaunching") == 1 and "hook" not in result.said


def test_the_outer_of_two_watchers_does_not_overrule_the_inner(box):
    result = box.watch("ddp-watch", "--no-fix", "--", "sh", "-c", NO_LIBUV)
    result.assert_not_relaunched("libuv-missing", "another ddp-watch inside")


@pytest.mark.torch
def test_paths_with_spaces_quotes_and_other_scripts(box):
    odd = box.folder / os.fsdecode("мой 模型 it's $x %s ?#".encode() + b"\xff")
    shutil.copytree(JOBS, odd)
    script = (odd / "plain.py").rename(odd / "обучение 1.py")
    env = {"DDP_WATCH_HOME": odd / "state", "TMPDIR": box.folder / "tmp" / "временная папка"}
    env["TMPDIR"].mkdir()
    result = box.watch("torchrun", "--master-port", box.hold_port(), script, env=env)
    result.assert_recovered("port-in-use", ranks=1)
    history = subprocess.run([BIN / "ddp-watch", "history"], env=box.env | env, capture_output=True, check=True)
    assert "обучение 1.py" in history.stdout.decode()


@pytest.mark.torch
def test_a_pause_longer_than_the_hang_timeout_is_no_hang(box):
    waits = "while step == 2 and not os.path.exists('go'): print(os.getpid(), flush=True); time.sleep(0.2)"
    box.write("train.py", job(f"def wait(step, rank):\n    {waits}\ntrain(wait)"))
    process = box.start("python", "train.py", options=["--hang-timeout", 15], fast=True)
    rank = int(process.stdout.readline())
    os.killpg(process.pid, signal.SIGSTOP)
    time.sleep(3.5)
    # The watcher wakes first, as it may by chance.
    os.kill(process.pid, signal.SIGCONT)
    time.sleep(1)
    box.write("go", "")
    os.kill(rank, signal.SIGCONT)
    os.killpg(process.pid, signal.SIGCONT)
    box.finish(process).assert_trained("ok", ranks=1)
