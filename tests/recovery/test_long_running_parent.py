import pytest
from harness import eventually, job, on_url

pytestmark = pytest.mark.torch

# A web UI: each file named `press-N` starts the training once, and `close` ends it.
UI = """
import os, socket, subprocess, sys, time
server = socket.create_server(("127.0.0.1", 0))
print("ui up", flush=True)
presses = 0
while not os.path.exists("close"):
    if os.path.exists(f"press-{presses + 1}"):
        presses += 1
        subprocess.run([sys.executable, "train.py"])
        open(f"done-{presses}", "w").write("yes")
    time.sleep(0.05)
"""
CAPTURES = """
    import argparse
    new_model()(torch.ones(3))
    parser = argparse.ArgumentParser()
    parser.add_argument("--no-cuda-graph", action="store_true")
    assert parser.parse_args().no_cuda_graph, "CUDA error: operation not permitted when stream is capturing"
    train()"""


def press_and_fail(box):
    box.write("ui.py", UI)
    with open(box.folder / "said", "wb") as said:
        process = box.start("python", "ui.py", stderr=said)
    box.write("press-1", "")
    eventually(lambda: "press Train" in (box.folder / "said").read_text())
    return process


@pytest.mark.parametrize(
    "cause", [pytest.param("port-in-use", marks=pytest.mark.journal("web-ui")), "cuda-graph", "rendezvous-env"]
)
def test_the_fix_is_deferred_to_the_next_press(box, cause):
    scripts = {
        "port-in-use": on_url(box.hold_port()),
        "cuda-graph": job(CAPTURES),
        "rendezvous-env": job("dist.init_process_group('gloo')\ntrain()"),
    }
    box.write("train.py", scripts[cause])
    process = press_and_fail(box)
    box.write("press-2", "")
    box.await_file("done-2")
    box.write("close", "")
    result = box.finish(process)
    result.assert_recovered(cause, ranks=2 if cause == "port-in-use" else 1)
    assert result.out.count("ui up") == 1


def test_a_ui_that_is_closed_is_not_started_again(box):
    box.write("train.py", on_url(box.hold_port()))
    process = press_and_fail(box)
    box.write("close", "")
    result = box.finish(process)
    assert (result.code, result.causes, result.out.count("ui up")) == (1, ["port-in-use"], 1)
    assert (box.folder / "said").read_text().count("attempt 1 failed") == 1
