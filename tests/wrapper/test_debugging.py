"""What a run leaves behind for a bug report."""

from itertools import pairwise
from pathlib import Path

from ddp_watch.remediate.model.actions import Action, Relaunch
from ddp_watch.remediate.model.journal import read_entries
from ddp_watch.remediate.policy.replay import replay

NO_LIBUV = "echo 'RuntimeError: use_libuv was requested but PyTorch was build without libuv support'; exit 3"
CURED = ["sh", "-c", f'[ "$USE_LIBUV" = 0 ] || {{ {NO_LIBUV}; }}']


def kept(result):
    return {path.name: path for path in Path(result.report["attempts"][0]["log"]).parent.iterdir()}


def test_only_a_failed_attempt_keeps_its_journal_and_it_replays(box):
    files = kept(box.watch(*CURED))
    assert sorted(files) == ["attempt-1.journal", "attempt-1.log", "attempt-2.log"]
    events = list(read_entries(files["attempt-1.journal"].read_text().splitlines()))
    decided = replay(events).actions
    assert [vars(action) for action in decided] == [vars(event) for event in events if isinstance(event, Action)]
    assert isinstance(decided[-1], Relaunch)


def test_debug_writes_what_was_seen_and_why_it_was_decided(box):
    result = box.watch(*CURED, options=["--debug"])
    files = kept(result)
    assert f"writing the debug log to {files['debug.log']}" in result.err and "attempt-2.journal" in files
    text = files["debug.log"].read_text()
    assert (
        "saw CommandExited(code=3" in text and "decided PrepareRelaunch (there is a fix, and nothing blocks it)" in text
    )


def test_no_secret_reaches_the_journal_or_the_debug_log(box):
    arguments = ["sh", "--hub-token", "hunter1", "--password=hunter2hunter2"]
    result = box.watch(*CURED, *arguments, options=["--debug"], env={"HF_TOKEN": "hunter3hunter3"}, umask=0)
    for name in ("attempt-1.journal", "debug.log"):
        path = kept(result)[name]
        assert "--hub-token" in path.read_text() and "hunter" not in path.read_text()
        assert path.stat().st_mode & 0o077 == 0


def test_a_job_that_prints_for_a_long_time_keeps_a_short_journal(box):
    result = box.watch("sh", "-c", "for n in $(seq 20); do echo $n; sleep 0.06; done; exit 3")
    entries = kept(result)["attempt-1.journal"].read_text().splitlines()
    is_output = ["OutputSeen" in entry for entry in entries]
    assert any(is_output) and (True, True) not in pairwise(is_output)
