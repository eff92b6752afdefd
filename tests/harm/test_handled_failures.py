"""A failure that the program deals with changes neither its exit code nor what it leaves running."""

import pytest
from harness import job, unused_port

pytestmark = pytest.mark.torch


def assert_left_alone(result, last_words):
    assert (result.code, result.report["outcome"], len(result.causes)) == (0, "ok", 1), result.err
    assert result.out.count(last_words) == 1, result.out
    assert "stopping" not in result.said


def test_an_evaluation_that_crashes_fails_neither_the_training_nor_its_upload(box):
    body = """
        import subprocess
        train()
        upload = "until [ -e go ]; do sleep 0.1; done; echo whole > uploaded"
        subprocess.Popen(upload, shell=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        print("evaluation exited", subprocess.run([sys.executable, "evaluate.py"]).returncode)"""
    box.write("train.py", job(body))
    box.write("evaluate.py", job("new_model()(torch.ones(3))\nraise KeyError('accuracy')"))
    assert_left_alone(box.watch("python", "train.py"), "evaluation exited 1")
    box.write("go", "")
    assert box.await_file("uploaded") == "whole\n"


def test_a_probe_that_raises_the_batch_size_until_it_fails(box):
    body = """
        def trial(size):
            new_model()(torch.ones(size, 3)).sum().backward()
            if size > 16:
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        for size in (8, 16, 32, 64):
            child = forking.Process(target=trial, args=(size,))
            child.start()
            child.join()
            if child.exitcode:
                break
        print("the largest batch is", size // 2)"""
    box.write("probe.py", job(body))
    assert_left_alone(box.watch("python", "probe.py"), "the largest batch is 16")


def test_a_passing_suite_that_expects_a_taken_port(box):
    body = """
        import socket, unittest
        def serve(port):
            dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=0, world_size=1)
        class Ports(unittest.TestCase):
            def test_a_taken_port_is_refused(self):
                with socket.create_server(("127.0.0.1", 0)) as taken:
                    child = forking.Process(target=serve, args=(taken.getsockname()[1],))
                    child.start()
                    child.join()
                print("the server exited", child.exitcode)
                self.assertEqual(child.exitcode, 1)
        unittest.main()"""
    box.write("suite.py", job(body))
    assert_left_alone(box.watch("python", "suite.py"), "the server exited")


def test_a_parent_that_kills_one_worker_and_so_breaks_the_other(box):
    body = f"""
        at_work = forking.Barrier(3)
        def worker(rank):
            dist.init_process_group("gloo", "tcp://127.0.0.1:{unused_port()}", rank=rank, world_size=2)
            model = new_model()
            dist.all_reduce(model(torch.ones(3)).detach())
            at_work.wait()
            while True:
                dist.all_reduce(model(torch.ones(3)).detach())
                time.sleep(0.05)
        workers = [forking.Process(target=worker, args=(rank,)) for rank in range(2)]
        [one.start() for one in workers]
        at_work.wait()
        workers[1].kill()
        [one.join() for one in workers]
        print("the budget is spent")"""
    box.write("train.py", job(body))
    assert_left_alone(box.watch("python", "train.py"), "the budget is spent")


def test_a_job_without_the_hook_that_prints_a_port_error_and_moves_on(box):
    script = f"""if True:
        import traceback, torch.distributed as dist
        for port in ({box.hold_port()}, {unused_port()}):
            try:
                dist.init_process_group("gloo", f"tcp://127.0.0.1:{{port}}", rank=0, world_size=1)
                break
            except RuntimeError:
                traceback.print_exc()
        dist.barrier()
        print("all done")"""
    box.write("train.py", script)
    result = box.watch("sh", "-c", "PYTHONPATH= python -I train.py")
    assert_left_alone(result, "all done")
    assert result.report["verification"]["status"] == "unverified"


def test_a_parent_that_pauses_before_it_restarts_a_rank_finds_the_other_still_waiting(box):
    body = f"""
        def worker(rank, is_ready):
            assert is_ready, "the data is not there yet"
            dist.init_process_group("gloo", "tcp://127.0.0.1:{unused_port()}", rank=rank, world_size=2)
            dist.all_reduce(new_model()(torch.ones(3)).detach())
            dist.barrier()
        def start(*args):
            child = forking.Process(target=worker, args=args)
            child.start()
            return child
        first = start(0, True)
        start(1, False).join()
        time.sleep(5)
        assert first.is_alive()
        second = start(1, True)
        first.join(), second.join()
        print("exit codes", first.exitcode, second.exitcode)"""
    box.write("train.py", job(body))
    assert_left_alone(box.watch("python", "train.py", fast=True), "exit codes 0 0")


CARELESS_LAUNCHERS = {
    "joins": """
from train import forking, worker
children = [forking.Process(target=worker, args=(rank,)) for rank in range(2)]
[child.start() for child in children]
[child.join() for child in children]""",
    "waits": """
import subprocess, sys
[child.wait() for child in [subprocess.Popen([sys.executable, "train.py", rank]) for rank in "01"]]""",
}


@pytest.mark.parametrize("launcher", CARELESS_LAUNCHERS)
def test_a_launcher_that_only_waits_and_ignores_exit_codes_is_still_cured(box, launcher):
    """RVC joins its children, and Coqui's trainer waits for its subprocesses. Neither looks at how they ended."""
    body = f"""
        def worker(rank):
            dist.init_process_group("gloo", "tcp://127.0.0.1:{box.hold_port()}", rank=rank, world_size=2)
            train()
        if __name__ == "__main__":
            worker(int(sys.argv[1]))"""
    box.write("train.py", job(body))
    box.write("launch.py", CARELESS_LAUNCHERS[launcher])
    result = box.watch("python", "launch.py")
    result.assert_recovered("port-in-use")
    assert [one["outcome"] for one in result.report["jobs"]] == ["ok"]


def test_a_command_that_writes_a_result_of_its_own_has_dealt_with_the_failure(box):
    url = f"tcp://127.0.0.1:{box.hold_port()}"
    box.write("train.py", job(f"dist.init_process_group('gloo', {url!r}, rank=0, world_size=1)\ntrain()"))
    result = box.watch("sh", "-c", "python train.py || echo baseline >> results.txt")
    assert (result.code, (box.folder / "results.txt").read_text()) == (0, "baseline\n"), result.said
    box.watch("sh", "-c", "python train.py 2>&1 | tee output.txt").assert_recovered("port-in-use", ranks=1)


def test_a_job_whose_output_the_command_cuts_off(box):
    box.write("train.py", job("train()\nwhile True: print('step', flush=True)"))
    assert box.watch("sh", "-c", "python train.py | head -2").code == 0
