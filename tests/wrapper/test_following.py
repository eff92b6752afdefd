"""`ddp-watch status`, --on-event, --notify and --metrics."""

import json
import os
import platform
import signal
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest
from batch.samples import OUT_OF_MEMORY
from hangs.unwell import BACKWARD, PAUSED, forked
from harness import curable, eventually, job, on_url
from prometheus_client.parser import text_string_to_metric_families

TOKEN = "hf_" + "aB3dE6gH9j" * 4
RECORDING = ["--on-event", "cat >>events.log"]


def events_in(box):
    return [json.loads(line) for line in (box.folder / "events.log").read_text().splitlines()]


def metrics_in(box):
    families = text_string_to_metric_families((box.folder / "job.prom").read_text())
    samples = (sample for family in families for sample in family.samples)
    return {
        (one.name.removeprefix("ddp_watch_"), *(one.labels[key] for key in one.labels.keys() - {"run"})): one.value
        for one in samples
    }


def statuses(box, *flags):
    return [json.loads(line) for line in box.run("status", "--json", *flags).out.splitlines()]


@pytest.mark.torch
def test_the_status_and_the_metrics_show_each_rank_while_the_job_runs(box):
    watcher = box.start(*forked("pause"), options=["--metrics", "job.prom"])
    eventually(lambda: [rank["steps"] for run in statuses(box) for rank in run["ranks"]] == [20, 20])
    (run,) = statuses(box, "--stacks")
    assert (run["attempt"], run["pid"], run["checkpoint"]) == (1, watcher.pid, None)
    assert [(rank["rank"], rank["device"]) for rank in run["ranks"]] == [(0, "cpu"), (1, "cpu")]
    assert all(rank["memory"] > 50e6 for rank in run["ranks"])
    assert BACKWARD in run["ranks"][0]["stands"] and PAUSED in run["ranks"][1]["stands"]
    assert f"rank 1 stands at {PAUSED}" in box.run("status", "--stacks").out
    assert (metrics_in(box)["running",], metrics_in(box)["steps", "1"]) == (1, 20)
    box.write("release", "")
    box.write("enough", "")
    assert box.finish(watcher).code == 0
    assert (metrics_in(box)["running",], metrics_in(box)["exit_code",]) == (0, 0)
    assert statuses(box) == []


@pytest.mark.torch
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only there does Linux show the wait")
def test_asking_for_stacks_does_not_wake_a_job_that_waits_for_a_signal(box):
    body = """
        import signal
        dist.init_process_group("gloo", "file://" + os.path.abspath("store"), rank=0, world_size=1)
        train()
        came = []
        signal.signal(signal.SIGUSR1, lambda *_: came.append(True))
        print(os.getpid(), file=open("pid", "w"), flush=True)
        signal.pause()
        assert came"""
    box.write("train.py", job(body))
    watcher = box.start("python", "train.py")
    pid = int(box.await_file("pid"))
    eventually(lambda: psutil.Process(pid).status() == "sleeping" and any(run["ranks"] for run in statuses(box)))
    (run,) = statuses(box, "--stacks")
    assert [rank["pid"] for rank in run["ranks"]] == [pid]
    os.kill(pid, signal.SIGUSR1)
    result = box.finish(watcher)
    assert result.code == 0, result.err


def test_a_killed_watcher_is_not_listed_and_a_secret_is_not_shown(box):
    watcher = box.start("sh", "-c", "sleep 600", f"--token={TOKEN}")
    (run,) = eventually(lambda: statuses(box))
    assert run["state"] == "starting" and TOKEN not in json.dumps(run)
    watcher.kill()
    watcher.wait()
    assert box.run("status").out == "No job is running under ddp-watch.\n"


@pytest.mark.torch
def test_a_recovery_is_told_in_order(box):
    box.write("train.py", on_url(box.hold_port()))
    result = box.watch("python", "train.py", options=[*RECORDING, "--metrics", "job.prom"])
    events = events_in(box)
    told = [(event["event"], event["attempt"]) for event in events]
    assert told == [("failed", 1), ("relaunched", 2), ("verified", 2), ("finished", 2)]
    assert events[0]["cause"] == events[1]["fix"]["cause"] == "port-in-use" and events[3]["report"] == result.report
    assert metrics_in(box)["failures_total", "port-in-use"] == 1


def test_text_from_the_log_arrives_only_as_redacted_json(box):
    box.write("train.py", f"raise ValueError('$(touch ran) {TOKEN}')")
    box.watch("python", "train.py", options=["--on-event", "cat >>events.log; env >>env.log"])
    text = (box.folder / "events.log").read_text()
    assert "$(touch ran)" in text and TOKEN not in text
    assert "touch ran" not in (box.folder / "env.log").read_text() and not (box.folder / "ran").exists()


@pytest.mark.parametrize(("receiver", "warning"), [("exit 3", "exited with 3"), ("no-such-program", "exited with 127")])
def test_a_broken_receiver_changes_nothing(box, receiver, warning):
    result = box.watch("sh", "-c", "echo trained; exit 7", options=["--on-event", receiver])
    assert (result.code, result.out) == (7, "trained\n")
    assert result.said.count(f"--on-event {warning}") == 1


@pytest.mark.torch
def test_a_receiver_that_hangs_does_not_hold_up_the_relaunch(box):
    box.write("train.py", curable())
    result = box.watch("python", "train.py", options=["--on-event", "sleep 600"])
    result.assert_recovered("missing-setting", ranks=1)
    assert "--on-event was too slow" in result.said and not box.leftovers()


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_apprise_delivers_each_event_and_its_url_is_kept_nowhere(box, webhook):
    box.write("train.py", "raise ValueError('@everyone')")
    options = ["--notify", f"json://127.0.0.1:{webhook.server_port}/unguessable", "--debug"]
    box.watch("python", "train.py", options=options, env={"NO_PROXY": "127.0.0.1"})
    failed, finished = webhook.messages
    assert failed["title"].endswith(": failed") and "ValueError" in failed["message"] and finished["type"] == "failure"
    assert "@everyone" not in failed["message"]
    assert not [file for file in box.folder.glob("state/**/*.*") if b"unguessable" in file.read_bytes()]


def test_an_unusable_url_is_refused_before_the_job_starts(box):
    result = box.watch("touch", "ran", options=["--notify", "nonsense://secret"])
    assert result.code == 2 and "Apprise" in result.err and "secret" not in result.err
    assert not (box.folder / "ran").exists()


@pytest.mark.parametrize("flags", [RECORDING, []], ids=["from-a-flag", "from-nowhere-else"])
def test_tail_sends_failures_but_takes_no_receiver_from_the_folder(box, flags):
    box.write("ddp-watch.toml", 'on-event = "touch ran"\nmetrics = "ran"\n')
    box.write("a.out", OUT_OF_MEMORY)
    follower = box.spawn(["ddp-watch", "tail", "--json", *flags, "a.out"])
    follower.stdout.readline()
    if flags:
        box.await_file("events.log")
        assert [(one["event"], one["cause"], one["path"]) for one in events_in(box)] == [("failed", "gpu-oom", "a.out")]
    follower.terminate()
    assert "ignoring on-event" in box.finish(follower).err and not (box.folder / "ran").exists()
