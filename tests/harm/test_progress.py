"""--hang-timeout stops only a job that nothing shows to be moving."""

import re

import pytest
from harness import job, unused_port

pytestmark = pytest.mark.torch

# On the fast clock, each phase lasts twice the time-out.
PRELUDE = """
    model = new_model()
    optimizer = Descent(model.parameters(), {"lr": 0.01})
    def step():
        model.zero_grad()
        model(torch.ones(3)).square().sum().backward()
        optimizer.step()
    def phase(work, pause=0.02):
        count, end = 0, time.monotonic() + 4
        while time.monotonic() < end:
            work()
            time.sleep(pause)
            count += 1
        return count"""
JOIN = 'dist.init_process_group("gloo", "tcp://127.0.0.1:{}", rank=0, world_size=1)'


def watch(box, *lines):
    box.write("train.py", job(PRELUDE) + "\n" + "\n".join(lines))
    result = box.watch("python", "train.py", options=["--hang-timeout=10"], fast=True)
    assert (result.code, result.report["outcome"]) == (0, "ok"), result.err
    return result


def test_a_compiled_step_is_progress(box):
    stock = "optimizer = torch.optim.SGD(model.parameters(), lr=0.01)"
    compile_step = "compiled = torch.compile(step, backend='eager'); compiled(); compiled()"
    # The pause is short, because the fast clock makes the job's share of a core look five times smaller.
    watch(box, stock, compile_step, JOIN.format(unused_port()), "phase(compiled, 0.002)")


def test_an_evaluation_is_progress_and_the_count_of_steps_is_honest(box):
    evaluate = "with torch.no_grad(): phase(lambda: print('batch', model(torch.ones(3)).item(), flush=True), 0.2)"
    steps = "for _ in range(137): step()"
    result = watch(box, JOIN.format(unused_port()), steps, evaluate)
    counts = re.findall(r"(about )?(\d+) optimizer steps?", "\n".join(result.report["verification"]["evidence"]))
    assert counts and all(about or count == "137" for about, count in counts), counts


def test_collectives_and_a_busy_program_that_a_rank_waits_for_are_progress(box):
    """The hook keeps to the real clock."""
    body = f"""
        import subprocess
        def worker(rank):
            dist.init_process_group("gloo", "tcp://127.0.0.1:{unused_port()}", rank=rank, world_size=2)
            for _ in range(10):
                dist.all_reduce(torch.ones(1)), time.sleep(0.5)
            if rank == 0:
                subprocess.run([sys.executable, "-c", "import signal; signal.alarm(5); all(iter(lambda: 1, 0))"])
            dist.barrier()
        spawn(worker)"""
    box.write("train.py", job(body))
    result = box.watch("python", "train.py", options=["--hang-timeout=3"])
    assert (result.code, result.report["outcome"]) == (0, "ok"), result.err


def test_a_job_whose_reports_have_vanished_is_not_taken_for_stalled(box):
    clean = "import shutil; time.sleep(0.5); shutil.rmtree(os.environ['DDP_WATCH_CHANNEL'])"
    result = watch(box, JOIN.format(unused_port()), "step()", clean, "phase(step)")
    assert "stopping" not in result.said
