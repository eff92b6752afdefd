"""`triage --by-job`: one diagnosis for all of a job's files and its accounting."""

import csv
import json
import os

import pytest
from batch.cluster import ECC, FINISHED, RETRIES, TIMED_OUT, Cluster, days_ago, raised
from batch.samples import HEALTHY, NO_NCCL, OUT_OF_MEMORY, PEER_GONE

TIME_LIMIT = "slurmstepd: error: *** JOB 4711 ON cn1 CANCELLED AT 2026-03-01T12:00:00 DUE TO TIME LIMIT ***\n"
KILLED = "srun: error: cn2: task 1: Killed\n"
NOHUP = "nohup: ignoring input\n"


@pytest.fixture
def cluster(box):
    return Cluster(box)


def test_one_ecc_fault_in_four_nodes_files_is_one_job_on_one_host(cluster):
    ends = {"cn1": TIMED_OUT, "cn2": RETRIES, "cn3": ECC, "cn4": PEER_GONE}
    cluster.write({f"llama-4711-{node}.log": HEALTHY + end for node, end in ends.items()})
    (job,) = cluster.jobs()
    assert (job["job"], job["cause"], job["host"], job["owner"]) == ("4711", "gpu-hardware", "cn3", "cluster")
    assert (job["nodes"], job["user"], job["gpu_hours"]) == (list(ends), None, None)
    assert (job["evidence"][0]["file"], job["evidence"][0]["line"]) == ("logs/llama-4711-cn3.log", 30)
    assert len(cluster.triage("--json").splitlines()) == len(job["files"]) == 4


PAIRS = {
    "the .err holds the failure": (FINISHED, OUT_OF_MEMORY, "gpu-oom", "user"),
    "an exception breaks a link": (RETRIES, raised("KeyError: 'label'"), "user-error", "user"),
    "a hang ends at the time limit": (TIME_LIMIT, TIMED_OUT, "collective-timeout", None),
    "the time limit kills a slow rank": (KILLED, TIME_LIMIT, "terminated", "user"),
    "a kill leaves a peer waiting": (TIMED_OUT, KILLED, "host-oom", "user"),
    "ctrl-c reaches one node first": (PEER_GONE, raised("KeyboardInterrupt"), "terminated", "nobody"),
    "the earlier error": (f"2026-03-01 10:05:00 {NO_NCCL}", f"2026-03-01 10:00:00 {OUT_OF_MEMORY}", "gpu-oom", "user"),
    "training ends long after": (
        f"2026-03-01 10:00:00 {OUT_OF_MEMORY}",
        "2026-03-01 12:00:00 Training completed\n",
        "none",
        None,
    ),
}


def test_the_failure_that_explains_the_others_is_chosen_in_either_order(cluster):
    for number, (one, other, _, _) in enumerate(PAIRS.values()):
        cluster.write({f"slurm-{number + 10}.out": one, f"slurm-{number + 10}.err": other})
        cluster.write({f"slurm-{number + 50}.err": one, f"slurm-{number + 50}.out": other})
    found = [(job["cause"], job["owner"]) for job in cluster.jobs()]
    assert found == 2 * [(cause, owner) for _, _, cause, owner in PAIRS.values()]


def test_files_are_joined_by_the_id_in_them_unless_they_lie_months_apart(cluster):
    cluster.write({"a/train.out": f"2026-03-01 11:00:00 SLURM_JOB_ID=4711\n{HEALTHY}", "a/train.err": ""})
    cluster.write({"b/errors.txt": TIME_LIMIT, "old/slurm-4711.out": f"2024-03-01 11:00:00 {OUT_OF_MEMORY}"})
    found = {job["cause"]: (job["job"], len(job["files"])) for job in cluster.jobs()}
    assert found == {"terminated": ("4711", 3), "gpu-oom": ("4711", 1)}


def test_every_run_in_a_file_is_a_job(cluster):
    training = "".join(f"step {step} loss 0.5\n" for step in range(2000))
    ends = [OUT_OF_MEMORY, FINISHED, raised("KeyboardInterrupt"), OUT_OF_MEMORY] * 3
    cluster.write({"nohup.out": "".join(NOHUP + training + end for end in ends)})
    jobs = cluster.jobs()
    assert [job["cause"] for job in jobs] == ["gpu-oom", "none", "terminated", "gpu-oom"] * 3
    assert [job["run"] for job in jobs] == list(range(1, 13))
    lines = (cluster.box.folder / "logs/nohup.out").read_text().splitlines(keepends=True)
    assert [lines[job["evidence"][0]["line"] - 1] for job in jobs if job["cause"] == "gpu-oom"] == [OUT_OF_MEMORY] * 6


REQUEUE = TIME_LIMIT.replace("2026-03-01T12:00:00", days_ago(2).isoformat()).replace("TIME LIMIT", "JOB REQUEUE")


@pytest.mark.parametrize(
    "streams",
    [
        {"out": NOHUP + HEALTHY + ECC + NOHUP + FINISHED},
        {"out": f"{HEALTHY}{ECC}{REQUEUE}{days_ago(1.1)} resuming\n{FINISHED}"},
        {"out": f"loading data\n{HEALTHY}{ECC}{REQUEUE}loading data\n{FINISHED}"},
        {"out": HEALTHY + FINISHED, "err": ECC + REQUEUE},
        {"out": HEALTHY + FINISHED, "err": ECC},
    ],
    ids=["announced", "dated", "reopened", "dated-err", "undated-err"],
)
def test_a_requeued_jobs_fault_stays_on_the_node_that_it_had_then(cluster, streams):
    job = cluster.run(None, "REQUEUED", "cn7", hours=2, age=2)
    cluster.run(None, "COMPLETED", "cn8", hours=5)
    cluster.records[-1] = job + cluster.records[-1][len(job) :]
    cluster.write({f"slurm-{job}.{stream}": text for stream, text in streams.items()})
    found = [(one["job"], one["cause"], one["host"], one["nodes"], one["gpu_hours"]) for one in cluster.jobs()]
    assert found == [(job, "gpu-hardware", "cn7", ["cn7"], 16), (job, "none", None, ["cn8"], 40)]


def test_a_number_that_is_an_id_by_chance_joins_nothing(cluster):
    cluster.records = ["JobID|JobIDRaw|NodeList", "8100_1|8101|cn1", "8100_2|8100|cn2", "5000|5000|cn3"]
    cluster.write({"fit-8100-1.out": ECC, "fit-8100-2.out": FINISHED, "slurm-5000.out": FINISHED, "eval-5000.log": ECC})
    cluster.write({"train.out": f"SLURM_JOB_ID=7003\n{FINISHED}", "train.err": TIME_LIMIT})
    assert {job["job"]: (job["cause"], job["host"]) for job in cluster.jobs()} == {
        "8100_1": ("gpu-hardware", "cn1"),
        "8100_2": ("none", None),
        "5000": ("none", None),
        "logs/eval-5000.log": ("gpu-hardware", None),
        "7003": ("none", None),
        "4711": ("terminated", None),
    }


def test_a_time_limit_after_long_silence_is_not_blamed_on_the_user(cluster):
    for last_step in (1.9, 1.01):
        cluster.run(f"{days_ago(last_step)} step 50 loss 1.9\n", "TIMEOUT", hours=24)
    hung, busy = cluster.jobs()
    assert (hung["owner"], hung["details"]["silent_hours"], busy["owner"]) == (None, "21.6", "user")
    assert "may have hung. Do not just ask for more time" in cluster.triage()


def test_nccls_line_gives_the_host_of_an_exception(cluster):
    warning = "cn2:42:43 [0] enqueue.cc:1451 NCCL WARN Cuda failure 'uncorrectable ECC error encountered'\n"
    cluster.run(warning + raised(ECC.removeprefix("[rank9]: ")), nodes="cn[1-2]")
    assert cluster.jobs()[0]["host"] == "cn2"


def test_the_accounting_says_what_a_log_that_is_cut_off_cannot(cluster):
    states = {
        "TIMEOUT": ("terminated", "user"),
        "CANCELLED by 1000": ("terminated", "nobody"),
        "PREEMPTED": ("terminated", "nobody"),
        "NODE_FAIL": ("terminated", "cluster"),
        "OUT_OF_MEMORY": ("host-oom", "user"),
        "FAILED": ("unknown", None),
        "COMPLETED": ("none", None),
        "RUNNING": ("none", None),
    }
    for state in states:
        cluster.run(HEALTHY, state, gpus=4, hours=1.5)
    cluster.run(OUT_OF_MEMORY, "COMPLETED")  # The batch script's last command succeeded.
    *jobs, hidden = cluster.jobs()
    assert [(job["cause"], job["owner"]) for job in jobs] == list(states.values())
    assert {(job["user"], job["gpu_hours"]) for job in jobs} == {("kim", 6)} and hidden["cause"] == "gpu-oom"


def test_a_log_is_quoted_for_a_stop_unless_the_accounting_says_more(cluster):
    for state in ("CANCELLED by 1000", "TIMEOUT"):
        cluster.run(TIME_LIMIT.replace(" DUE TO TIME LIMIT", ""), state)
    assert [(job["owner"], job["evidence"][0]["line"]) for job in cluster.jobs()] == [("nobody", 1), ("user", 0)]
    assert "job 1002: terminated" in cluster.triage()


def test_times_come_from_the_log_before_the_files_date(cluster):
    nccl = "cn1:7:7 [0] NCCL INFO comm 0x1 rank 0 nranks 16 cudaDev 0 busId 1000 - Init COMPLETE\n"
    cluster.write({"a.log": f"2025-03-01 10:00:00 start\n{nccl}2025-03-01 12:30:00 {OUT_OF_MEMORY}", "b.log": NO_NCCL})
    os.utime(cluster.box.folder / "logs/b.log", (86_400 * 400,) * 2)
    stamped, plain = cluster.jobs()
    assert (stamped["time"][:19], stamped["gpu_hours"]) == ("2025-03-01T12:30:00", 40)
    assert (plain["time"][:7], plain["end"]) == ("1971-02", None)


def test_the_database_and_the_other_forms_give_the_same_jobs(cluster):
    cluster.run(NOHUP + OUT_OF_MEMORY + NOHUP + NO_NCCL)
    cluster.run(ECC, nodes="cn[1-2]")
    jobs = cluster.jobs()
    cluster.triage("--json", "--db=r.db")
    assert cluster.jobs("--db=r.db") == cluster.jobs("--json") == jobs
    rows = list(csv.DictReader(cluster.triage("--by-job", "--csv").splitlines()))
    assert [(row["job"], row["cause"]) for row in rows] == [(job["job"], job["cause"]) for job in jobs]
    assert rows[-1]["nodes"] == "cn1 | cn2"
    assert "job 1001, run 2: backend-unavailable" in cluster.triage("--by-job", "--each")


def test_a_job_has_the_fields_of_a_diagnosis(cluster):
    cluster.run(ECC)
    (job,), (log,) = cluster.jobs(), map(json.loads, cluster.triage("--json").splitlines())
    assert set(log) - set(job) == {"path", "modified"}
