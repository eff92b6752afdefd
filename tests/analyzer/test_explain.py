"""What a diagnosis says beyond its cause."""

import pytest

from ddp_watch.analyzer.stream import diagnose_bytes

TRACEBACK = 'Traceback (most recent call last):\n  File "/srv/fit.py", line 7, in <module>\n'


def labelled(label, text):
    return "".join(f"{label}{line}\n" for line in text.splitlines())


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("RuntimeError: Connection closed by peer [10.0.0.1]:4411", "lost its connection to a peer"),
        ("RuntimeError: NCCL Error 1: unhandled cuda error", "failed too, without saying why"),
        ("RuntimeError: Timed out waiting 900ms for recv operation to complete", "timed out in a collective"),
        ("KeyError: 'label'", "failed the same way"),
    ],
)
def test_consequences_are_plain_sentences(error, words):
    log = labelled("[rank0]: ", TRACEBACK + "KeyError: 'image'") + labelled("[rank1]: ", error)
    assert diagnose_bytes(log.encode()).consequences == (f"Rank 1 {words} (line 4).",)


@pytest.mark.parametrize(
    ("label", "rank", "host"),
    [
        ("gpu-03: [rank9]: ", 9, "gpu-03"),
        ("(Trainer pid=41, ip=10.0.0.2) [rank5]: ", 5, "10.0.0.2"),
        ("(VllmWorker rank=2 pid=77) ", 2, None),
    ],
)
def test_prefixes_name_the_rank_and_host_that_failed(label, rank, host):
    diagnosis = diagnose_bytes(labelled(label, TRACEBACK + "KeyError: 'image'").encode())
    assert (diagnosis.rank, diagnosis.host) == (rank, host)


@pytest.mark.parametrize(
    "error",
    [
        "TimeoutError: the parameter server did not answer",
        "ConnectionResetError: [Errno 104] Connection reset by peer",
        "OSError: [Errno 71] Protocol error",
        "RuntimeError: worker 3 died",
    ],
)
def test_an_error_that_the_machine_can_cause_is_not_blamed_on_the_user_with_certainty(error):
    assert diagnose_bytes((TRACEBACK + error).encode()).confidence != "high"


def test_none_is_sure_only_where_the_log_shows_that_the_job_finished():
    trained = b"Loading the data set\nstep 1 loss 0.5\n"
    assert diagnose_bytes(trained).confidence == "medium"
    assert diagnose_bytes(trained + b"Training finished\n").confidence == "high"


def frame(path):
    return f'  File "{path}", line 90, in forward\n'


@pytest.mark.parametrize(
    "library",
    ["/venv/lib/python3.11/site-packages/torch/nn/functional.py", "/opt/transformers/src/transformers/trainer.py"],
)
def test_the_location_is_in_the_users_code(library):
    diagnosis = diagnose_bytes((TRACEBACK + frame(library) + "IndexError: 12").encode())
    assert diagnosis.details["location"] == "/srv/fit.py:7"


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("KeyError: 'timeout'", "the program's own exception"),
        (frame("/venv/site-packages/torch/nn/functional.py") + "IndexError: 12", "the program's own exception"),
        (frame("/venv/site-packages/peft/config.py") + "KeyError: 'rank'", "inside peft"),
        ("ImportError: cannot import name 'Cache' from 'tables'", "pip list"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'a.csv'", "the path is right"),
        ("OSError: [Errno 71] Protocol error", "a library or the machine"),
    ],
)
def test_only_an_exception_that_points_nowhere_else_is_called_the_programs_own(error, words):
    advice = diagnose_bytes((TRACEBACK + error).encode()).advice

    assert words in advice[0]
    assert "/srv/fit.py:7" in " ".join(advice)
    assert ("own exception" in " ".join(advice)) == ("own exception" in words)


def test_an_exception_that_several_ranks_wrote_at_once_is_named_once():
    diagnosis = diagnose_bytes((TRACEBACK + "KeyErrorKeyErrorKeyError: : : 'image'").encode())
    assert diagnosis.details["exception"] == "KeyError: 'image'"


def failed(rank):
    return labelled(f"[rank{rank}]: ", TRACEBACK + "KeyError: 'image'")


def report(host, rank, local_rank):
    return f"  host      : {host}\n  rank      : {rank} (local_rank: {local_rank})\n  exitcode  : 1 (pid: 7)\n"


@pytest.mark.parametrize(("ending", "rank"), [("", 1), (report("cn2", 9, 1), 9), (report("cn2", 8, 0), 1)])
def test_the_number_of_a_spawned_process_gives_way_to_its_rank_in_the_job(ending, rank):
    log = f"-- Process 1 terminated with the following error:\n{TRACEBACK}KeyError: 'image'\n\n{ending}"
    assert diagnose_bytes(log.encode()).rank == rank


def srun(host, tasks):
    return f"srun: error: {host}: tasks {tasks}: Exited with exit code 1\n"


@pytest.mark.parametrize(
    ("log", "host"),
    [
        (failed(5) + srun("cn1", "0-3") + srun("cn2", "4-7"), "cn2"),
        (labelled("1: ", failed(9)) + srun("cn1", "0") + srun("cn2", "1"), "cn2"),
        (failed(3) + report("cn1", 0, 0), "cn1"),
        (failed(7) + report("cn2", 4, 0) + report("cn1", 0, 0) + srun("cn2", "1") + srun("cn1", "0"), "cn2"),
        (failed(5) + report("cn3", 8, 0) + report("cn1", 0, 0) + srun("cn3", "2") + srun("cn1", "0"), None),
        ("cn2:7:9 [1] NCCL INFO comm 0x55 rank 5 nranks 8 cudaDev 1 busId 1000 - Init COMPLETE\n" + failed(5), "cn2"),
        ("cn2:7:9 [1] include/alloc.h:124 NCCL WARN Cuda failure 2 'out of memory'\n", "cn2"),
        ("Feb  3 04:00:09 cn2 kernel: Out of memory: Killed process 71 (python)\n", "cn2"),
        ("slurmstepd-cn2: error: Detected 1 oom_kill event in StepId=5.0.\n", "cn2"),
        ("slurmstepd: error: *** JOB 5 ON cn1 CANCELLED AT 2025-02-03T04:00:09 DUE TO TIME LIMIT ***\n", None),
    ],
)
def test_the_failing_host_is_taken_only_from_a_line_that_shows_it(log, host):
    assert diagnose_bytes(log.encode()).host == host


@pytest.mark.parametrize(("lines_between", "rank"), [(2, 3), (40, None)])
def test_a_ranks_label_reaches_only_the_lines_soon_after_it(lines_between, rank):
    output = "".join(f"reading {'x' * number}\n" for number in range(lines_between))
    log = f"[rank3]: starting\n{output}rocBLAS error: Cannot read /opt/TensileLibrary.dat: No such file or directory\n"
    assert diagnose_bytes(log.encode()).rank == rank


def test_progress_bars_of_one_width_are_not_taken_for_wrapped_lines():
    bars = "".join(f"{step}%|###       | {step}/99 [00:{step}<00:31,  2.81it/s]\n" for step in range(30, 40))
    (evidence,) = diagnose_bytes(f"{bars}Training completed\n".encode()).evidence
    assert (evidence.line, evidence.text) == (11, "Training completed")
