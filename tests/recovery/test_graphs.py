"""Capture needs a GPU, so these jobs raise CUDA's message themselves. All else is real."""

from textwrap import dedent

import pytest
from harness import job

pytestmark = pytest.mark.torch

CAPTURE = """
import argparse
parser = argparse.ArgumentParser()
{option}
if {captures}:
    raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
"""


def test_the_scripts_own_switch_is_used(box):
    option = "parser.add_argument('--disable-cuda-graph', action='store_true')"
    box.write(
        "train.py",
        CAPTURE.format(option=option, captures="not parser.parse_args().disable_cuda_graph") + job("train()"),
    )
    result = box.watch("python", "train.py")
    result.assert_recovered("cuda-graph", ranks=1)
    assert result.report["permanent"] == ["python train.py --disable-cuda-graph"]


def test_a_switch_that_does_nothing_is_tried_once(box):
    option = "parser.add_argument('--no-cuda-graph', action='store_true')"
    box.write("train.py", CAPTURE.format(option=option, captures="True") + job("train()"))
    result = box.watch("python", "train.py")
    assert result.causes == ["cuda-graph", "cuda-graph"]
    assert "did not stop the capture" in result.said


def library(box, module, source):
    """A stand-in with the real library's module, class and keyword."""
    path = box.folder / f"{module.replace('.', '/')}.py"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"import dataclasses\nfrom capturing import *\n{dedent(source)}")


def test_a_keyword_switch_is_set_even_where_the_script_passes_it(box):
    source = """
        class DistriConfig:
            def __init__(self, height=1024, use_cuda_graph=True):
                use_cuda_graph and fail_in_capture()"""
    library(box, "distrifuser.utils", source)
    box.write("train.py", job("from distrifuser.utils import DistriConfig\nDistriConfig(512, True)\ntrain()"))
    result = box.watch("python", "train.py")
    result.assert_recovered("cuda-graph", ranks=1)
    assert "pass use_cuda_graph=False to distrifuser's DistriConfig" in result.report["permanent"][0]
    assert result.report["verification"]["warnings"] == []


def test_a_dataclass_switch_reaches_its_subclasses(box):
    source = """
        @dataclasses.dataclass
        class EngineArgs:
            enforce_eager: bool = False
            def __post_init__(self):
                self.enforce_eager or fail_in_capture()
        @dataclasses.dataclass
        class AsyncEngineArgs(EngineArgs):
            log: bool = False"""
    library(box, "vllm.engine.arg_utils", source)
    box.write("train.py", job("from vllm.engine.arg_utils import AsyncEngineArgs\nAsyncEngineArgs()\ntrain()"))
    box.watch("python", "train.py").assert_recovered("cuda-graph", ranks=1)


def test_a_librarys_flags_are_dropped_inside_a_shell_script(box):
    library(
        box,
        "megatron.training",
        "def pretrain(words):\n    words == ['--depth', '1', '--seed', '1'] or fail_in_capture()",
    )
    box.write("train.py", job("from megatron.training import pretrain\npretrain(sys.argv[1:])\ntrain()"))
    scopes = "--cuda-graph-scope attn mlp --optimizer-cuda-graph --inference-cuda-graph-scope=layer"
    script = f"python train.py --depth 1 --cuda-graph-impl local {scopes} --seed 1 --enable-cuda-graph; exit"
    box.watch("sh", "-c", script).assert_recovered("cuda-graph", ranks=1)


def test_a_users_own_switch_is_thrown_and_its_lack_of_effect_noticed(box):
    source = """
        class Runner:
            graphs = True
            def start(self):
                fail_in_capture() if self.graphs else begin_capture()"""
    library(box, "house.engine", source)
    table = "[[graph-switches]]\nmodule = 'house.engine'\ncallable = 'Runner.start'\nkeywords = { graphs = false }"
    box.write("ddp-watch.toml", table)
    box.write("train.py", job("from house.engine import Runner\nRunner().start()\ntrain()"))
    result = box.watch("python", "train.py")
    result.assert_recovered("cuda-graph", ranks=1)
    assert "warning: CUDA graphs are still captured at capturing.py:10" in result.said


def test_without_a_switch_there_is_no_relaunch_and_the_capture_is_named(box):
    body = """
        try:
            torch.cuda.CUDAGraph.capture_begin(None)
        except Exception:
            pass
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing")"""
    box.write("train.py", job(body))
    result = box.watch("python", "train.py")
    result.assert_not_relaunched("cuda-graph", "no switch was found")
    assert "turns off the capture at train.py:5" in result.said
