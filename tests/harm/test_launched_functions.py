"""Programs that hand torch's agent a function, as `elastic_launch` and accelerate's `notebook_launcher` do."""

import pytest
from harness import job, unused_port

pytestmark = pytest.mark.torch

LAUNCH = """
    from torch.distributed.launcher.api import LaunchConfig, elastic_launch
    def launch(function, port, *arguments, restarts=0):
        endpoint = dict(rdzv_backend="static", rdzv_endpoint=f"127.0.0.1:{port}", rdzv_configs={"rank": 0})
        config = LaunchConfig(1, 1, 2, run_id="a", max_restarts=restarts, start_method="fork", **endpoint)
        elastic_launch(config, function)(*arguments)
    def stage(*_):
        dist.init_process_group("gloo")
        train()
"""


def watch(box, body):
    box.write("train.py", job(LAUNCH + body.lstrip("\n")))
    return box.watch("python", "train.py", options=["--debug"])


def test_a_finished_launch_is_not_run_again_for_a_later_one(box):
    result = watch(box, f"    launch(stage, {unused_port()}); launch(stage, {box.hold_port()})")
    result.assert_not_relaunched("port-in-use", "an earlier job in this command has trained")
    assert [one["outcome"] for one in result.report["jobs"]] == ["ok", "failed"]


def test_the_functions_arguments_are_neither_looked_at_nor_kept(box):
    body = f"""
    class Records:
        def __repr__(self):
            print("looked at", flush=True)
    launch(stage, {unused_port()}, Records(), "a private " + "record")"""
    result = watch(box, body)
    result.assert_trained("ok")
    assert "looked at" not in result.out
    assert [b"a private record" in file.read_bytes() for file in box.folder.glob("state/logs/*/*.journal")] == [False]


def test_ranks_that_failed_do_not_vouch_for_those_that_replace_them(box):
    body = f"""
    def fails_once():
        if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
            stage()
            raise KeyError("labels")
        dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=int(os.environ["RANK"]), world_size=2)
    launch(fails_once, {unused_port()}, restarts=1)"""
    result = watch(box, body)
    assert (result.code, result.report["verification"]["status"]) == (0, "unverified"), result.said


def test_the_rank_is_named_where_the_log_lacks_its_error(box):
    body = f"""
    def fails():
        stage()
        assert dist.get_rank() == 0, "bad metric"
    try:
        launch(fails, {unused_port()})
    except Exception:
        sys.exit(1)"""
    quiet = "\n    import logging; logging.disable()"
    watch(box, quiet + body).assert_not_relaunched("user-error", "Rank 1 raised AssertionError")
