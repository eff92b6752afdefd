import os
import signal
import time

import pytest
from harness import eventually

COUNTER = """
import os, signal, sys, time
def note(number, frame):
    with open("signals", "a") as file:
        file.write(signal.Signals(number).name + " ")
for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU"):
    if signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
        signal.signal(getattr(signal, name), note)
open("up", "w").write("yes")
while not os.path.exists("go"):
    time.sleep(0.01)
sys.exit(int(sys.argv[1]))
"""


def signals_seen(box, process):
    """The watcher passes signals on in order, so a second delivery of the first would come before a later one."""
    later = "SIGUSR1" if "SIGUSR2" in box.await_file("signals") else "SIGUSR2"
    process.send_signal(getattr(signal, later))
    eventually(lambda: later in box.await_file("signals"))
    box.write("go", "")
    return box.finish(process), [name for name in box.await_file("signals").split() if name != later]


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to-us", "to-the-group"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_stop_signal_arrives_once_and_the_job_is_awaited(box, send, name):
    process = box.start("python", "-c", COUNTER, 7)
    box.await_file("up")
    send(process.pid, getattr(signal, name))
    result, seen = signals_seen(box, process)
    assert seen == [name]
    assert (result.code, result.report["outcome"]) == (7, "interrupted")


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGUSR2", "SIGXCPU"])
def test_user_signals_are_passed_on(box, name):
    process = box.start("python", "-c", COUNTER, 0)
    box.await_file("up")
    process.send_signal(getattr(signal, name))
    result, seen = signals_seen(box, process)
    assert seen == [name]
    assert (result.code, result.report["outcome"]) == (0, "ok")


def test_a_job_that_dies_of_the_signal_gives_128_plus_its_number(box):
    process = box.start("sh", "-c", "echo yes >up; exec sleep 600")
    box.await_file("up")
    process.terminate()
    result = box.finish(process)
    assert (result.code, result.report["outcome"]) == (143, "interrupted")


def test_a_job_under_a_shell_that_the_signal_kills_still_gets_it(box):
    box.write("counter.py", COUNTER)
    process = box.start("sh", "-c", "python counter.py 0; echo never")
    box.await_file("up")
    process.terminate()
    box.await_file("signals")
    time.sleep(0.5)  # Room for a second delivery. No later signal can mark its end, as orphans get only stops.
    box.write("go", "")
    result = box.finish(process)
    assert (box.await_file("signals"), result.out, result.code) == ("SIGTERM ", "", 143)


def test_only_insisting_kills_the_job(box):
    process = box.start("python", "-c", COUNTER, 0)
    box.await_file("up")
    for count in (1, 2):
        process.terminate()
        eventually(lambda count=count: len(box.await_file("signals").split()) == count)
    assert process.poll() is None
    process.terminate()
    assert box.finish(process).code == 137


def test_what_nohup_ignores_stays_ignored(box):
    process = box.spawn(["nohup", "ddp-watch", "--report", "report.json", "--", "python", "-c", COUNTER, 0])
    box.await_file("up")
    os.killpg(process.pid, signal.SIGHUP)
    process.send_signal(signal.SIGUSR1)
    result, seen = signals_seen(box, process)
    assert (seen, result.report["outcome"]) == (["SIGUSR1"], "ok")
