"""The job runs on, and is still cured, whatever has become of the state folder."""

import json
import os
import shutil
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import job, on_url

from ddp_watch.remediate.probes import ports
from ddp_watch.remediate.process.log_writer import LogWriter
from ddp_watch.store.history import recent_runs

SPEAKS = ["sh", "-c", "seq 20000; echo warning >&2; exit 3"]
SPOKEN = "".join(f"{n}\n" for n in range(1, 20001))
NO_LOCKS = """
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>
int fcntl64(int descriptor, int command, void *argument) {
    if (command >= 5 && command <= 7) return errno = ENOLCK, -1; /* F_GETLK, F_SETLK, F_SETLKW */
    return syscall(SYS_fcntl, descriptor, command, argument);
}
int fcntl(int descriptor, int command, void *argument) { return fcntl64(descriptor, command, argument); }
"""


def watch_impatiently(box, env=None):
    """SQLite waits for a lock by its own clock, so its time-outs are shortened instead."""
    script = (
        "from ddp_watch.store import database, memory; database._LOCK_SECONDS = memory._LOCK_SECONDS = 0.1\n"
        "from ddp_watch.cli import main; main()"
    )
    return box.finish(box.spawn(["python", "-c", script, "--report", "report.json", "--", *SPEAKS], env))


def assert_intact(result):
    assert (result.code, result.out, result.report["exit_code"]) == (3, SPOKEN, 3)
    assert result.err.startswith("warning\n") and "Traceback" not in result.err


@pytest.mark.parametrize("folder", ["state", "tmp"])
@pytest.mark.parametrize("options", ["size=4k", "ro", "nr_inodes=1"], ids=["full", "read-only", "no inodes"])
def test_a_full_or_read_only_folder(box, folder, options):
    assert_intact(box.watch_isolated(f"mkdir -p {folder}; mount -t tmpfs -o {options} tmpfs {folder}", *SPEAKS))


@pytest.mark.torch
def test_a_job_is_cured_with_no_room_for_its_log(box):
    box.write(
        "train.py", job("dist.init_process_group('nccl', 'tcp://127.0.0.1:29500', rank=0, world_size=1)\ntrain()")
    )
    setup = "mkdir state; mount -t tmpfs -o size=4k tmpfs state; head -c 4096 /dev/zero >state/filler"
    box.watch_isolated(setup, "python", "train.py").assert_recovered("backend-unavailable", ranks=1)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_file_system_without_locks(box):
    # No such file system can be mounted here, so the C library refuses as one does.
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", box.folder / "no.so"], input=NO_LOCKS.encode(), check=True
    )
    result = watch_impatiently(box, {"LD_PRELOAD": box.folder / "no.so"})
    assert_intact(result)
    assert "not in the history" in result.said


def test_a_locked_database(box):
    box.watch("false")
    holder = sqlite3.connect(box.folder / "state/history.db", isolation_level=None)
    holder.execute("BEGIN EXCLUSIVE")
    result = watch_impatiently(box)
    holder.close()
    assert_intact(result)
    assert "database is locked" in result.said


def test_a_disk_that_hangs_holds_up_no_output(tmp_path):
    os.mkfifo(path := tmp_path / "log")  # Nobody reads it, so a write never returns.
    writer = LogWriter(str(path))
    copying = threading.Thread(target=lambda: [writer.write(bytes(1 << 20)) for _ in range(500)], daemon=True)
    copying.start()
    copying.join(120)
    assert not copying.is_alive()


def test_a_deleted_working_folder(box):
    script = f'mkdir gone; cd gone; rmdir ../gone; ddp-watch --report {box.folder}/report.json -- "$@"'
    result = box.finish(box.spawn(["sh", "-c", script, "sh", "python", "-c", "print('hello'); exit(3)"]))
    assert (result.code, result.out, result.report["exit_code"]) == (3, "hello\n", 3)


@pytest.mark.torch
def test_three_watchers_lose_one_port_and_share_one_folder(box):
    box.write("train.py", on_url(box.hold_port(), ranks=1))
    command = ["--", "python", "train.py"]
    watchers = [box.spawn(["ddp-watch", "--report", f"{n}.json", *command, f"--seed={n}"]) for n in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert [(result.code, len(result.errors)) for result in pool.map(box.finish, watchers)] == [(0, 1)] * 3
    runs = recent_runs(box.folder / "state", 99)
    assert [[attempt["cause"] for attempt in run["attempts"]] for run in runs] == [["port-in-use", "none"]] * 3
    assert len({run["attempts"][1]["fixes"][0]["change"] for run in runs}) == 3


def test_a_port_that_one_watcher_chose_is_no_others():
    port = ports.free_port()
    assert ports.can_bind(port) and not ports.claim(port)


def test_state_is_private_and_no_secret_reaches_it_or_the_report(box):
    secrets = [f"hunter{n}hunter" for n in range(4)]
    raising = "raise ValueError(f'refused: {os.environ[\"WANDB_API_KEY\"]} {sys.argv[2]} {sys.argv[3][11:]}'"
    box.write("train.py", f"import os, sys\n{raising} + ' https://me:' + 'hunter3' + 'hunter@example.org')")
    command = ["python", "train.py", "--hub-token", secrets[1], f"--password={secrets[2]}"]
    result = box.watch(*command, env={"WANDB_API_KEY": secrets[0]}, umask=0)
    assert all(secret in result.err for secret in secrets) and "refused" in result.said
    kept = result.said + json.dumps(result.report) + (box.folder / "state/history.db").read_text("latin-1")
    assert "hunter" not in kept
    state = [box.folder / "state", *(box.folder / "state").rglob("*")]
    assert [path.name for path in state if path.stat().st_mode & 0o077] == []
