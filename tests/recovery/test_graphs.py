"""Capture needs a GPU, so these jobs raise CUDA's message themselves. All else is real."""

from harness import job

CAPTURE = """
import argparse
parser = argparse.ArgumentParser()
{option}
if {captures}:
    raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
train()
"""


def test_the_scripts_own_switch_is_used(box):
    option = "parser.add_argument('--disable-cuda-graph', action='store_true')"
    box.write("train.py", job(CAPTURE.format(option=option, captures="not parser.parse_args().disable_cuda_graph")))
    result = box.watch("python", "train.py")
    result.assert_recovered("cuda-graph", ranks=1)
    assert result.report["permanent"] == ["python train.py --disable-cuda-graph"]


def test_without_a_switch_there_is_no_relaunch(box):
    box.write("train.py", job(CAPTURE.format(option="", captures="True")))
    box.watch("python", "train.py").assert_not_relaunched("cuda-graph", "no command-line switch")


def test_a_switch_that_does_nothing_is_tried_once(box):
    option = "parser.add_argument('--no-cuda-graph', action='store_true')"
    box.write("train.py", job(CAPTURE.format(option=option, captures="True")))
    result = box.watch("python", "train.py")
    assert result.causes == ["cuda-graph", "cuda-graph"]
    assert "did not stop the capture" in result.said
