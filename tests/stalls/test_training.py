"""Waits after the join."""

import pytest
from harness import job, unused_port

from ddp_watch.remediate.jobs import Job, Member
from ddp_watch.remediate.stalls import training

JOB = """
    def pause(step, rank):
        if (step, rank) == (2, 1):
            {pause}
    def worker(rank):
        dist.init_process_group("gloo", "tcp://127.0.0.1:{port}", rank=rank, world_size=2)
        {before}
        train(pause)
    children = [forking.Process(target=worker, args=(rank,)) for rank in range(2)]
    [child.start() for child in children]
    [child.join() for child in children]"""
HEARTBEAT = "__import__('threading').Thread(target=lambda: [(print('alive', flush=True), time.sleep(0.2)) for _ in range(9999)], daemon=True).start()"  # noqa: E501


def watch(box, pause, before="", options=()):
    box.write("train.py", job(JOB.format(pause=pause, before=before, port=unused_port())))
    return box.watch("python", "train.py", options=options)


@pytest.mark.parametrize("before", ["", HEARTBEAT], ids=["silent", "with-a-heartbeat"])
def test_the_rank_outside_the_collective_is_named_with_its_line(box, before):
    result = watch(box, "time.sleep(600)", before, ["--hang-timeout=4"])
    result.assert_not_relaunched("collective-timeout", "rank 1 is not in the collective; it stands at train.py:6")
    assert not box.leftovers()


def test_without_the_option_silence_stops_nothing(box):
    watch(box, "time.sleep(5)").assert_trained("ok")


def test_a_long_stall_is_mentioned_once(monkeypatch):
    notes = []
    watch = training.TrainingWatch(channel=None, note=notes.append)
    stalled = Job(("port", 1), 0.0, ranks=[Member(1, initialised_at=1.0, steps=3)])
    for now in (0, 300, 700, 1400):
        monkeypatch.setattr(training.time, "time", lambda now=now: now)
        assert watch.check(stalled, None, silent_for=now) is None
    assert notes == ["no step and no output for 12 min; --hang-timeout would stop such a job"]


def test_a_rank_stranded_in_a_collective_by_a_failed_peer_is_stopped(box):
    """NCCL does not notice a dead peer. Here a thread keeps the failed rank's sockets open, to the same effect."""
    body = f"""
        import threading
        def fault(step, rank):
            if (step, rank) == (2, 1):
                threading.Thread(target=time.sleep, args=(600,)).start()
                raise ValueError("bad batch")
        dist.init_process_group("gloo", "tcp://127.0.0.1:{unused_port()}", rank=int(sys.argv[1]), world_size=2)
        train(fault)"""
    box.write("train.py", job(body))
    result = box.watch("sh", "-c", "python train.py 1 & python train.py 0")
    result.assert_not_relaunched("user-error", "bad batch")
    assert not box.leftovers()


def test_a_peer_that_still_works_after_a_failure_may_finish(box):
    body = f"""
        dist.init_process_group("gloo", "tcp://127.0.0.1:{unused_port()}", rank=int(sys.argv[1]), world_size=2)
        train()
        assert dist.get_rank() == 0, "bad metric"
        time.sleep(24)
        print("saved")"""
    box.write("train.py", job(body))
    result = box.watch("sh", "-c", "python train.py 1 & python train.py 0")
    result.assert_not_relaunched("user-error")
    assert "saved" in result.out
