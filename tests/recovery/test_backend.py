import pytest
from harness import FORKING_TORCHRUN, job, spawned, unused_port

pytestmark = pytest.mark.torch

# Linux builds always have a transport. Set behind os.environ's back, this makes the real gloo raise what a Windows
# build without one raises, and no variable that ddp-watch can see will cure it.
NO_TRANSPORT = "import ctypes, os; ctypes.CDLL(None).setenv(b'GLOO_DEVICE_TRANSPORT', b'none', 1)\n"


def test_gloo_stands_in_for_nccl_in_side_groups_and_averages(box):
    if pytest.importorskip("torch.distributed").is_nccl_available():
        pytest.skip("needs a torch without NCCL")
    body = """
        from torch.distributed import init_process_group
        init_process_group("nccl")
        side = dist.new_group([0, 1], None, "nccl")
        value = torch.tensor([1.0 + dist.get_rank()])
        dist.all_reduce(value, op=dist.ReduceOp.AVG, group=side)
        assert value.item() == 1.5
        train(stock=True)"""
    box.write("train.py", job(body))
    result = box.watch(*FORKING_TORCHRUN, "train.py")
    result.assert_recovered("backend-unavailable")
    assert result.report["verification"]["warnings"] == []
    assert "warning: gloo can be much slower" in result.said
    assert result.report["attempts"][1]["fixes"][0]["risk"] == "slower"
    assert result.report["permanent"] == ["in train.py:5, change the backend to 'gloo'"]


def test_one_rank_trains_with_no_transport_and_no_socket(box):
    setup = f"""
        dist.init_process_group("gloo", "tcp://127.0.0.1:{unused_port()}", rank=0, world_size=1)
        one, got, objects = torch.ones(2), [torch.zeros(2)], [None]
        dist.all_reduce(one, group=dist.new_group(backend="gloo"))
        dist.broadcast(one, 0)
        dist.reduce(one, 0)
        dist.all_gather(got, one)
        dist.all_gather_object(objects, "word")
        assert got[0].tolist() == [1, 1] and objects == ["word"]
        for collective in (dist.all_gather_into_tensor, dist.reduce_scatter_tensor, dist.all_to_all_single):
            out = torch.zeros(2)
            collective(out, one)
            assert out.tolist() == [1, 1], collective
        import psutil
        assert not psutil.Process().net_connections()"""
    box.write("train.py", NO_TRANSPORT + spawned(setup, ranks=1))
    result = box.watch("python", "train.py")
    result.assert_recovered("no-interface", ranks=1)
    assert result.report["attempts"][1]["fixes"][0]["id"] == "socket-free-group"


def test_the_collectives_of_two_ranks_are_never_skipped(box):
    setup = f"dist.init_process_group('gloo', 'tcp://127.0.0.1:{unused_port()}', rank=rank, world_size=2)"
    box.write("train.py", NO_TRANSPORT + spawned(setup))
    box.watch("python", "train.py").assert_not_relaunched("no-interface", "only a job of one rank")
