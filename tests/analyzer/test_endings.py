"""How a log ends: what earns `none`, which of several failures ended the job, and which run is answered for."""

import pytest

from ddp_watch.analyzer.stream import Analyzer

TRACEBACK = 'Traceback (most recent call last):\n  File "/srv/fit.py", line 7, in <module>\n'
TIME_LIMIT = "slurmstepd: error: *** JOB 5 ON cn1 CANCELLED AT 2025-02-03T04:00:09 DUE TO TIME LIMIT ***\n"
BANNER = "Setting OMP_NUM_THREADS environment variable for each process to be 1 in default\n"
NOHUP = "nohup: ignoring input\n"
FAILED_RUN = (
    f"{BANNER}{TRACEBACK}KeyError: 'image'\ntorch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n"
)
FATAL = "F0203 04:00:09.000000 71 solver.cc:88] Check failed: plan != nullptr\n"
WARNING = "/srv/fit.py:9: UserWarning: CUDA initialization: Unexpected error. Error 2: out of memory\n"


def steps(first, last, loss="0.5"):
    return "".join(f"step {step} loss {loss}\n" for step in range(first, last + 1))


def diagnose(log, **known):
    analyzer = Analyzer()
    analyzer.feed(log.encode())
    return analyzer.finish(**known)


@pytest.mark.parametrize(
    ("log", "ending"),
    [
        (steps(1, 9) + "Training complete.\n", "finished"),
        (steps(1, 9) + "***** train metrics *****\n  epoch = 3.0\n", "finished"),
        ("100%|##########| 50/50 [00:10<00:00, 5.00it/s]\n", "finished"),
        ("Epoch 7/100 loss 0.4\nEarly stopping triggered\n", "finished"),
        (steps(1, 9), "cut-off"),
        (" 40%|####      | 20/50 [00:04<00:06, 5.00it/s]", "cut-off"),
        ("Epoch 2/10 training finished\n", "cut-off"),
        ("cn1:7:7 [0] NCCL INFO Channel 00/02 : 0 1\n", "cut-off"),
        ("Loading checkpoint shards: 100%|##########| 4/4 [00:10<00:00, 2.5s/it]\n", "unclear"),
        ("Validation: 100%|##########| 50/50 [00:10<00:00, 5.00it/s]\n", "unclear"),
        ("Reading the configuration\n", "unclear"),
        ("", "unclear"),
    ],
)
def test_a_log_without_a_failure_says_how_it_ends(log, ending):
    diagnosis = diagnose(log)

    assert (diagnosis.cause, diagnosis.details["ending"]) == ("none", ending)
    assert ("Nothing failed" in diagnosis.summary) == (ending == "finished")


@pytest.mark.parametrize(
    "line", [FATAL, "LLVM ERROR: Cannot select: intrinsic\n", "2025-02-03 04:00:09 ERROR the solver gave up\n"]
)
def test_a_fatal_last_line_is_a_failure(line):
    diagnosis = diagnose(steps(1, 9) + line)
    assert diagnosis.cause != "none"
    assert diagnosis.evidence[0].line == 10


@pytest.mark.parametrize(
    "log",
    [
        FATAL + steps(1, 9),
        steps(1, 9) + "ERROR upload failed, retrying\n",
        steps(1, 9) + "ERROR no plot was made\nTraining complete.\n",
        "fatal: not a git repository (or any of the parent directories): .git\n",
        "log level: ERROR\n",
        "mean error: 0.031\n",
    ],
)
def test_an_alarming_line_that_the_job_survives_is_no_failure(log):
    assert diagnose(log).cause == "none"


@pytest.mark.parametrize("closing", ["Done\n", "Job finished at Mon Feb  3\n"])
@pytest.mark.parametrize("line", [FATAL, "job.sh: line 4: ./fit.sh: Permission denied\n"])
def test_a_scripts_closing_words_do_not_undo_a_failure_to_start(line, closing):
    diagnosis = diagnose(line + closing)
    assert (diagnosis.cause, diagnosis.evidence[0].line) == ("unknown", 1)


@pytest.mark.parametrize(
    ("log", "line"),
    [
        (steps(1, 9) + "ERROR no plot was made\nJob finished\n", 10),
        (steps(1, 9) + "cp: cannot stat 'a.png': No such file or directory\nDone\n", 10),
        ("CRITICAL the results are below\nDone\n", 1),
        ("srun: error: cn2: task 3: Exited with exit code 1\n" + steps(1, 9) + "Training complete.\n", 1),
    ],
)
def test_an_error_before_a_good_end_is_noted(log, line):
    diagnosis = diagnose(log)
    assert (diagnosis.cause, diagnosis.confidence, diagnosis.details["ending"]) == ("none", "medium", "finished")
    assert diagnosis.harmless[0].startswith(f"Line {line} is an error")


@pytest.mark.parametrize("between", ["", "Epoch: 3\n"])
@pytest.mark.parametrize("last", ["Diverged: at step 9", "Diverged"])
def test_an_exception_named_by_one_word_is_read(between, last):
    diagnosis = diagnose(f"{TRACEBACK}    raise Diverged(reason)\n{between}{last}\n")
    assert (diagnosis.cause, diagnosis.details["exception"]) == ("user-error", last)


@pytest.mark.parametrize("width", [50, 60, 79, 80, 120])
@pytest.mark.parametrize("after", ["", "a.py:9: UserWarning: it is deprecated\n" * 2])
def test_steps_of_one_width_do_not_swallow_the_next_line(width, after):
    lines = "".join(f"step {step} loss 0.5 ".ljust(width - 4, "-") + f" {step}\n" for step in range(100, 112))
    diagnosis = diagnose(f"{lines}Killed\n{after}")
    assert (diagnosis.cause, diagnosis.evidence[0].text) == ("host-oom", "Killed")


def test_a_message_as_wide_as_the_steps_is_not_joined_to_them():
    error = "srun: error: cn2: task 3: Exited with exit code 1\n"
    lines = "".join(f"step {step} loss 0.5 ".ljust(len(error) - 1, "-") + "\n" for step in range(100, 112))
    assert diagnose(f"{error}{lines}Training complete\n").harmless[0].startswith("Line 1 is an error")


def test_an_exception_in_pytests_report_is_read():
    assert diagnose("E       KeyError: 'image'\n").cause == "user-error"


@pytest.mark.parametrize("end", ["", "Training complete.\n", TIME_LIMIT])
def test_a_loss_that_stays_nan_has_diverged(end):
    diagnosis = diagnose(steps(1, 9) + steps(10, 20, "nan") + end)
    assert (diagnosis.cause, diagnosis.details["step"]) == ("diverged", "10")


@pytest.mark.parametrize(
    "log",
    [
        steps(1, 9, "nan") + steps(10, 12),
        steps(1, 9) + steps(10, 10, "nan") * 8,
        "".join(f"step {step} loss 0.5 val_loss nan\n" for step in range(9)),
    ],
)
def test_a_nan_that_does_not_last_in_training_has_not(log):
    assert diagnose(log).cause == "none"


@pytest.mark.parametrize("known", [{"is_growing": True}, {"exit_code": 0}])
@pytest.mark.parametrize("log", [steps(1, 9) + FATAL, steps(1, 9, "nan")])
def test_nothing_is_guessed_about_a_job_that_runs_or_ended_well(log, known):
    assert diagnose(log, **known).cause == "none"


def test_a_warning_alone_is_no_failure():
    diagnosis = diagnose(WARNING)
    assert diagnosis.cause == "none"
    assert "only a warning" in diagnosis.harmless[0]


@pytest.mark.parametrize(("kill", "cause"), [("Killed\n", "host-oom"), (TIME_LIMIT, "terminated")])
def test_a_warning_does_not_beat_the_kill(kill, cause):
    assert diagnose(WARNING + kill).cause == cause


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("cn2:7:9 [0] NCCL WARN NET/IB : Got completion with error 5, opcode 0\n" + "waiting\n" * 500, "infiniband"),
        (TRACEBACK + "RuntimeError: cuDNN error: CUDNN_STATUS_NOT_INITIALIZED\n", "gpu-oom"),
    ],
)
def test_the_error_that_left_the_job_hanging_beats_the_time_limit(error, cause):
    assert diagnose(steps(1, 9) + error + TIME_LIMIT).cause == cause


def test_a_fabric_error_that_the_job_got_past_does_not():
    error = "cn2:7:9 [0] NCCL WARN NET/IB : Got completion with error 12, opcode 0\n"
    assert diagnose(error + steps(1, 9) + TIME_LIMIT).cause == "terminated"


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (FAILED_RUN + BANNER + steps(1, 2), "none"),
        (FAILED_RUN + BANNER + TRACEBACK + "RuntimeError: CUDA error: out of memory\n", "gpu-oom"),
        (NOHUP + TRACEBACK + "KeyError: 'image'\n" + NOHUP + "Reading the configuration\n", "none"),
    ],
)
def test_the_last_of_several_runs_is_answered_for(log, cause):
    diagnosis = diagnose(log)

    assert (diagnosis.cause, diagnosis.details["runs"]) == (cause, "2")
    assert "failed (user-error)" in diagnosis.harmless[0]


def test_the_last_run_keeps_the_files_line_numbers():
    log = FAILED_RUN + BANNER + TRACEBACK + "IndexError: 9\n"
    assert diagnose(log).evidence[0].line == log.count("\n")


@pytest.mark.parametrize("late", ["", TRACEBACK + "RuntimeError: Connection closed by peer [10.0.0.1]:4411\n"])
def test_a_late_node_is_not_another_run(late):
    diagnosis = diagnose(FAILED_RUN + BANNER + late)
    assert diagnosis.cause == "user-error"
    assert "runs" not in diagnosis.details


def test_a_large_log_does_not_claim_to_have_counted_its_runs():
    assert "or more runs" in diagnose((NOHUP + steps(1, 2000)) * 9).summary


def opening(time):
    return f"[W0203 {time}.4881 socket.cpp:207] [c10d] The hostname of the client socket cannot be retrieved. err=-3\n"


def report(time, host="cn1", rank=0):
    return (
        f"torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n{'=' * 60}\nfit.py FAILED\n"
        f"Root Cause (first observed failure):\n[0]:\n  time      : 2025-02-03_{time}\n  host      : {host}\n"
        f"  rank      : {rank} (local_rank: {rank % 2})\n  exitcode  : 1 (pid: 7089)\n{'=' * 60}\n"
    )


FIRST_RUN = opening("04:00:00") + TRACEBACK + "KeyError: 'image'\n" + report("04:00:09")
NO_MEMORY = TRACEBACK + "RuntimeError: CUDA error: out of memory\n"
PEER_LEFT = TRACEBACK + "RuntimeError: Connection closed by peer [10.0.0.1]:4411\n"
SECOND_NODE = PEER_LEFT + report("04:00:30", "cn2", 2)
FAILED = "ddp-watch: attempt 1 failed: The program raised KeyError.\nddp-watch:   line 4: KeyError: 'image'\n"
RESTART = FAILED + "ddp-watch: restarting in 5 s\n"
RECOVERED = "ddp-watch: recovered on attempt 2\nddp-watch:   cause: RuntimeError: CUDA error: out of memory\n"


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (NO_MEMORY + report("04:00:24", rank=1), "gpu-oom"),
        (PEER_LEFT + report("04:09:00"), "peer-died"),
        (SECOND_NODE + NO_MEMORY + report("04:09:00", "cn2", 2) + PEER_LEFT + report("04:09:20"), "gpu-oom"),
        (opening("04:00:20") + "accuracy 0.93\n", "none"),
        (FAILED + "ddp-watch: relaunching with interface lo\naccuracy 0.93\n" + RECOVERED, "none"),
        (RESTART + NO_MEMORY + report("04:00:24"), "gpu-oom"),
        (FAILED + "ddp-watch: restarting\naccuracy 0.93\n" + RECOVERED, "none"),
        (FAILED + "ddp-watch: restarting, adding --resume last.pt\n" + NO_MEMORY, "gpu-oom"),
        (RESTART + SECOND_NODE + RESTART + NO_MEMORY + report("04:01:00"), "gpu-oom"),
    ],
)
def test_a_rerun_needs_no_banner(rest, cause):
    diagnosis = diagnose(FIRST_RUN + rest)
    assert (diagnosis.cause, diagnosis.details["runs"]) == (cause, "2")


@pytest.mark.parametrize(
    "rest",
    [
        SECOND_NODE,
        PEER_LEFT + report("04:10:00", rank=2),
        report("04:00:10"),
        opening("04:00:20"),
        opening("04:00:20") + SECOND_NODE,
        opening("04:00:01") + "Reading the configuration\n",
        RESTART,
    ],
)
def test_other_launchers_of_one_failure_are_no_rerun(rest):
    diagnosis = diagnose(FIRST_RUN + rest)
    assert (diagnosis.cause, diagnosis.details.get("runs")) == ("user-error", None)


def test_a_recovered_job_finished():
    assert diagnose(FIRST_RUN + RESTART + steps(1, 2) + RECOVERED).details["ending"] == "finished"


@pytest.mark.parametrize("code", [-11, 139, -9, 0xC0000005])
def test_a_signal_is_not_shown_by_an_unrelated_last_line(code):
    assert diagnose("Reading the configuration\n", exit_code=code).evidence == ()


def test_a_signal_is_shown_by_the_shells_line():
    diagnosis = diagnose("Segmentation fault (core dumped)\n" + opening("04:00:00"), exit_code=139)
    assert [item.line for item in diagnosis.evidence] == [1]


def test_a_programs_last_words_are_quoted_unless_they_are_harmless():
    assert diagnose("No shards, so stopping\n", exit_code=3).evidence
    assert not diagnose(opening("04:00:00"), exit_code=3).evidence


@pytest.mark.parametrize("line_end", ["\n", " "])
@pytest.mark.parametrize(
    ("source", "exception"),
    [
        ("self.size: int = sizes[name]", "KeyError: 'image'"),
        ("locale.setlocale(locale.LC_ALL, name)", "locale.Error: unsupported locale setting"),
        ("header = unpack(form, data)", "struct.error: unpack requires a buffer of 4 bytes"),
        ("raise EOFError", "EOFError"),
        ("assert shards", "AssertionError"),
    ],
)
def test_an_exception_is_told_from_the_source_before_it(source, exception, line_end):
    diagnosis = diagnose(f"{TRACEBACK}    {source}\n{exception}\n".replace("\n", line_end))
    assert (diagnosis.details["exception"], diagnosis.details["location"]) == (exception, "/srv/fit.py:7")


@pytest.mark.parametrize(("rest", "cause"), [(steps(1, 4), "none"), ("Reading shard\n" * 12, "none"), ("", "unknown")])
def test_a_log_on_one_line_can_go_on_after_an_error(rest, cause):
    assert diagnose(f"ls: cannot access 'old': No such file or directory\n{rest}".replace("\n", " ")).cause == cause


def test_nccls_files_are_not_advised_for_another_librarys_setting():
    diagnosis = diagnose("NCCL WARN HSA_NO_SCRATCH_RECLAIM=1 must be set\n")
    assert diagnosis.cause == "missing-setting"
    assert "nccl.conf" not in " ".join(diagnosis.advice)


FRAME = '  File "/srv/fit.py", line 7, in join\n'
RAISE = 'raise RuntimeError("Distributed package doesn\'t have MPI " "built in")\n'


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (RAISE, "backend-unavailable"),
        (f"```\n{RAISE}```\n", "backend-unavailable"),
        (f"{TRACEBACK}    {RAISE}", "backend-unavailable"),
        (f"{TRACEBACK}    {RAISE}NameError: name 'RuntimeError' is not defined\n", "user-error"),
        (RAISE + steps(1, 5), "none"),
        (f"{FRAME}    connect()\n", "unknown"),
        (f"{FRAME}    connect()\n{steps(1, 5)}", "none"),
        (f"Stack (most recent call last):\n{FRAME}    connect()\n", "none"),
        (f"Thread 0x7f01 (most recent call first):\n{FRAME}", "none"),
    ],
)
def test_a_log_that_ends_in_a_part_of_a_traceback(log, cause):
    assert diagnose(log).cause == cause
