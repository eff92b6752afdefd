import ast
import json
import os
import re
import sys

import pytest
from harness import job, on_url, unused_port

from ddp_watch.remediate.tracking.channel import HOOK_FOLDER

TYPES_ONLY = {"typing_extensions"}
SOURCES = sorted(HOOK_FOLDER.rglob("*.py"))


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)
def test_the_hook_is_python_3_7_and_standard_library(source):
    tree = ast.parse(source.read_text(), feature_version=(3, 7))
    imported = {alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and not node.level}
    assert {name.split(".")[0] for name in imported} <= {
        *sys.stdlib_module_names,
        "torch",
        "_ddp_watch_hook",
    } | TYPES_ONLY


def run_hooked(box, body, settings=None):
    """Runs a script under the hook alone, and returns its result and reports."""
    channel = box.folder / "channel"
    channel.mkdir()
    if settings is not None:
        (channel / "settings.json").write_text(settings)
    box.write("hooked.py", body)
    env = {"PYTHONPATH": f"{HOOK_FOLDER}{os.pathsep}{box.env['PYTHONPATH']}", "DDP_WATCH_CHANNEL": channel}
    result = box.finish(box.spawn(["python", "hooked.py"], env))
    assert result.code == 0, result.err
    return result, [json.loads(line) for line in (channel / "events.jsonl").read_text().splitlines()]


def test_the_sitecustomize_that_it_shadows_still_runs(box):
    (box.folder / "theirs").mkdir()
    box.write("theirs/sitecustomize.py", "MARK = 'theirs'")
    script = "import sitecustomize; print(sitecustomize.MARK)"
    assert box.watch("python", "-c", script, env={"PYTHONPATH": "theirs"}).out == "theirs\n"


@pytest.mark.parametrize("settings", ["{not json", '{"ports": 7, "env": [1], "backend": {}}'])
@pytest.mark.torch
def test_broken_settings_do_not_break_the_job(box, settings):
    result, _ = run_hooked(box, on_url(unused_port(), ranks=1), settings)
    assert result.errors == [pytest.approx(0, abs=1e-5)]


@pytest.mark.torch
def test_a_lost_channel_does_not_break_the_job(box):
    box.write("train.py", "import os, shutil; shutil.rmtree(os.environ['DDP_WATCH_CHANNEL'])\n" + job("train()"))
    result = box.watch("python", "train.py")
    assert (result.code, len(result.errors), result.report["verification"]["status"]) == (0, 1, "unverified")


@pytest.mark.torch
def test_a_traceback_reads_as_it_does_without_the_hook(box):
    box.write("train.py", job("dist.init_process_group('gloo', 'nowhere://')"))
    bare = box.finish(box.spawn(["python", "train.py"])).err
    assert "Traceback" in bare
    watched = box.watch("python", "train.py", options=["--no-fix"]).err.partition("ddp-watch:")[0]
    if sys.version_info < (3, 11):  # There, a frame cannot take itself out of a traceback.
        watched = re.sub(r".*_ddp_watch_hook.*\n.*\n", "", watched)
    assert watched == bare


@pytest.mark.torch
def test_compiled_code_neither_breaks_nor_recompiles(box):
    body = """
        import warnings
        graphs = []
        def backend(graph, inputs):
            graphs.append(graph)
            return graph.forward
        model = new_model()
        compiled = torch.compile(model, backend=backend, fullgraph=True)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            for step in range(3):
                loss_of(compiled, step, 0).backward()
                optimizer.step()
        assert len(graphs) == 1
        compiled_step = torch.compile(lambda: optimizer.step(), backend=backend)
        for step in range(4):
            compiled_step()
        assert len(graphs) == 2, len(graphs)"""
    _, events = run_hooked(box, job(body))
    assert [event["is_step"] for event in events if event["event"] == "Computing"] == [False, True]
    assert not [event for event in events if event["event"] == "HookFailed"]


@pytest.mark.torch
def test_compiling_a_function_does_not_end_the_search_for_forward_passes(box):
    _, events = run_hooked(box, job("torch.compile(torch.sin)\nnew_model()(torch.ones(3))"))
    assert [event["device"] for event in events if event["event"] == "Computing"] == ["cpu"]


@pytest.mark.torch
def test_loader_workers_and_pickled_tensors_are_not_reported(box):
    body = """
        import pickle
        model = new_model()
        score = lambda rows: model(rows[0]).item()
        workers = dict(num_workers=2, multiprocessing_context=forking)
        list(torch.utils.data.DataLoader(torch.ones(4, 3), collate_fn=score, **workers))
        train()
        pickle.dumps(torch.ones(2))"""
    _, events = run_hooked(box, job(body))
    assert len({event["pid"] for event in events}) == 1
    assert "Saved" not in [event["event"] for event in events]


@pytest.mark.torch
def test_torchs_own_graph_switches_keep_compilation_and_the_callables(box):
    body = """
        for given in ({"mode": "reduce-overhead"}, {"mode": "max-autotune"}, {"options": {"triton.cudagraphs": True}}):
            config = torch.compile(new_model(), **given).get_compiler_config()
            assert not config["triton.cudagraphs"] and config["max_autotune"] == ("max" in str(given)), given
        assert torch.compile(lambda x: x + 1, backend="cudagraphs")(torch.ones(1)).item() == 2
        model = new_model()
        assert torch.cuda.make_graphed_callables(model, (torch.ones(3),)) is model"""
    _, events = run_hooked(box, job(body), '{"compile_without_graphs": true, "eager_callables": true}')
    assert [event["value"] for event in events if event["event"] == "SettingApplied"] == [
        *["False"] * 3,
        "aot_eager",
        "False",
    ]


@pytest.mark.torch
def test_a_job_whose_only_step_is_compiled_is_seen_to_compute(box):
    body = """
        model = new_model()
        optimizer = torch.optim.Adam(model.parameters())
        update = torch.compile(lambda: optimizer.step(), backend="eager")
        loss_of(model, 0, 0).backward()
        update()"""
    _, events = run_hooked(box, job(body))
    assert [event["device"] for event in events if event["event"] == "Computing"] == ["cpu"]
