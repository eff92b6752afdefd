"""What a release has stored opens in every later one. The files in stored/ are never edited; a new format adds one."""

import hashlib
import json
import sqlite3
from pathlib import Path

import msgspec
import pytest
from harness import on_url, unused_port

from ddp_watch.batch.inputs import Selection
from ddp_watch.bot.events import IssueTask
from ddp_watch.bot.inbox import Inbox
from ddp_watch.bot.markers import marker_of
from ddp_watch.remediate.hook._ddp_watch_hook.settings import HookSettings
from ddp_watch.store.history import recent_runs
from ddp_watch.store.memory import recall, run_key
from ddp_watch.tail.loop import Tail


def restored(name, path):
    connection = sqlite3.connect(path)
    connection.executescript(Path(__file__).with_name("stored").joinpath(f"{name}.sql").read_text())
    return connection


def test_history_and_remembered_fixes_of_format_1(tmp_path, monkeypatch):
    ((key,),) = restored("history-1", tmp_path / "history.db").execute("SELECT run_key FROM fixes").fetchall()
    (run,) = recent_runs(tmp_path, 9)
    assert (run["command"], run["outcome"]) == (["python", "plain.py"], "recovered")
    assert [attempt["cause"] for attempt in run["attempts"]] == ["no-interface", "none"]
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "absent0")
    assert [fix.env["GLOO_SOCKET_IFNAME"] for fix in recall(tmp_path, key)] == ["lo"]


@pytest.mark.parametrize("name", ["triage-1", "triage-2"])
def test_triage_results_keep_their_rows_whole_beside_new_ones(box, name):
    def stored(connection):
        connection.row_factory = sqlite3.Row
        return [dict(connection.execute(f"SELECT * FROM {table}").fetchone()) for table in ("inputs", "logs")]

    input_before, log_before = stored(restored(name, box.folder / "triage.db"))
    box.write("slurm-7.out", "RuntimeError: unsupported gloo device\n")
    for _ in range(2):
        assert json.loads(box.run("triage", "--by-job", "--db=triage.db", "slurm-7.out").out)["job"] == "7"
    connection = sqlite3.connect(box.folder / "triage.db")
    assert stored(connection) == [input_before, {"runs": None, **log_before}]
    assert [row["cause"] for row in connection.execute("SELECT cause FROM logs")] == ["no-interface"] * 2


def test_deliveries_and_comments_of_format_1(tmp_path):
    restored("bot-1", tmp_path / "bot.db").close()
    assert Inbox(tmp_path / "bot.db", lambda: 2000).next_due().task == IssueTask("acme/voice", 7)
    assert marker_of("<!-- ddp-watch port-in-use 636491333ada -->\n**Cause:**")["cause"] == "port-in-use"
    linked = marker_of("<!-- ddp-watch port-in-use 636491333ada -->\n<!-- fingerprint 0a1b2c3d4e5f first 7 -->\n")
    assert (linked["fingerprint"], linked["first"]) == ("0a1b2c3d4e5f", "7")


def test_tail_positions_of_format_1(tmp_path):
    log = tmp_path / "a.log"
    reported = b"step 1 loss 0.5\ntorch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
    log.write_bytes(reported + b"RuntimeError: Address already in use\n")
    # The file's name stands for the followed paths, and its key for the log's device and inode.
    sample = Path(__file__).with_name("stored").joinpath("tail-1.json").read_text()
    (identity,) = json.loads(sample)["files"]
    name = hashlib.sha256(json.dumps([str(log)]).encode()).hexdigest()[:16]
    (tmp_path / "tail").mkdir()
    (tmp_path / "tail" / f"{name}.json").write_text(
        sample.replace(identity, f"{log.stat().st_dev}:{log.stat().st_ino}")
    )
    _, diagnosis = next(Tail([str(log)], Selection(), (), tmp_path, print).follow(new_only=False))
    assert (diagnosis.cause, diagnosis.evidence[0].line) == ("port-in-use", 3)


def test_the_hooks_settings_of_format_1():
    stored = json.loads(Path(__file__).with_name("stored").joinpath("hook-settings-1.json").read_text())
    assert msgspec.convert(stored, HookSettings) == stored


@pytest.mark.torch
def test_a_fix_remembered_in_format_1_is_applied_by_the_hook(box, monkeypatch):
    """The script assigns the missing interface itself, so only the stored hook setting can cure it."""
    box.write("train.py", "import os; os.environ['GLOO_SOCKET_IFNAME'] = 'absent0'\n" + on_url(unused_port(), ranks=1))
    (box.folder / "state").mkdir()
    monkeypatch.chdir(box.folder)
    with restored("history-1", box.folder / "state/history.db") as connection:
        connection.execute("UPDATE fixes SET run_key = ?", [run_key(["python", "train.py"])])
    result = box.watch("python", "train.py", env={"GLOO_SOCKET_IFNAME": "absent0"})
    result.assert_trained("ok", ranks=1)
    assert [fix["id"] for fix in result.report["attempts"][0]["fixes"]] == ["interface:lo"]
