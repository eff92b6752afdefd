import pytest
from harness import FORKING_TORCHRUN, job, on_url, spawned, unused_port

pytestmark = pytest.mark.torch


def test_a_missing_interface_is_replaced(box):
    result = box.watch_isolated("", *FORKING_TORCHRUN, "plain.py", env={"GLOO_SOCKET_IFNAME": "absent0"})
    result.assert_recovered("no-interface")
    assert result.report["permanent"] == [
        "GLOO_SOCKET_IFNAME=lo NCCL_SOCKET_IFNAME=lo " + " ".join(FORKING_TORCHRUN) + " plain.py"
    ]


def test_an_interface_that_the_script_assigns_is_overridden(box):
    setup = """
        os.environ["GLOO_SOCKET_IFNAME"] = "absent0"
        dist.init_process_group("gloo", "tcp://127.0.0.1:23000", rank=rank, world_size=2)"""
    box.write("train.py", spawned(setup))
    result = box.watch_isolated("", "python", "train.py")
    result.assert_recovered("no-interface")
    assert "in train.py:5, set GLOO_SOCKET_IFNAME to lo" in result.report["permanent"]


def test_an_address_that_cannot_be_dialled_is_avoided(box):
    box.write("train.py", on_url(23000))
    network = "adapter eth1 169.254.9.9/16; own_name_is 169.254.9.9; refuse 169.254.9.9"
    box.watch_isolated(network, "python", "train.py").assert_recovered("wrong-interface")


def test_ranks_on_different_address_families_settle_on_ipv4(box):
    setup = """
        os.environ["GLOO_SOCKET_IFNAME"] = ["lo", "six"][rank]
        dist.init_process_group("gloo", "tcp://127.0.0.1:23000", rank=rank, world_size=2)"""
    box.write("train.py", spawned(setup))
    network = "ip link add six type veth peer name end; ip address add fd00::1/64 dev six nodad; ip link set six up"
    box.watch_isolated(network, "python", "train.py").assert_recovered("address-family")


@pytest.mark.parametrize("fault", ["blank_host_name", "own_name_is"])
def test_a_host_name_that_is_blank_or_does_not_resolve_is_replaced(box, fault):
    setup = """
        import socket
        store = dist.TCPStore(socket.gethostname(), 23000, 2, rank == 0)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=2)"""
    box.write("train.py", spawned(setup))
    box.watch_isolated(fault, "python", "train.py").assert_recovered("bad-hostname")


def test_a_wrong_transport_is_unset_though_the_command_exits_0(box):
    body = f"""
        def worker():
            dist.init_process_group("gloo", "tcp://127.0.0.1:{unused_port()}", rank=0, world_size=1)
            train()
        child = forking.Process(target=worker)
        child.start()
        child.join()"""
    box.write("train.py", job(body))
    result = box.watch("python", "train.py", env={"GLOO_DEVICE_TRANSPORT": "uv"})
    result.assert_recovered("no-interface", ranks=1)
    assert result.report["attempts"][0]["exit_code"] == 0
    assert result.report["permanent"] == ["env -u GLOO_DEVICE_TRANSPORT python train.py"]
