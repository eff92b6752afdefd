"""The summary's answers: groups, their owners and fixes, what is new, and suspect nodes."""

import csv
import json

import pytest
from batch.cluster import ECC, FINISHED, RETRIES, Cluster, days_ago, raised
from batch.samples import NO_NCCL, OUT_OF_MEMORY, triage


@pytest.fixture
def cluster(box):
    return Cluster(box)


def section(lines, heading):
    rest = lines[lines.index(heading) + 1 :] if heading in lines else [""]
    return rest[: [*rest, ""].index("")]


def test_the_costliest_group_comes_first_and_a_deliberate_stop_is_no_failure(cluster):
    for line in (38, 40, 41):
        cluster.run(raised("KeyError: 'label'", f"/home/kim/{line}/model.py", line), hours=0.5)
    cluster.run(OUT_OF_MEMORY, user="ali", gpus=64, hours=10, age=3)
    cluster.run(OUT_OF_MEMORY.replace("2.00", "7.50"), user="sam", hours=5)
    cluster.run(raised("KeyboardInterrupt"), "CANCELLED", gpus=512)
    cluster.run(FINISHED, "COMPLETED")
    lines = cluster.summary()
    assert lines[0] == "5 of 7 jobs failed, and 1 more was stopped on purpose." and "692 GPU-hours" in lines[1]
    memory, label = section(lines, "Do first:")
    assert memory.startswith("1. Tell 2 users (2 jobs, 680 GPU-hours)")
    assert label.startswith("2. Tell kim (3 jobs, 12 GPU-hours): KeyError: 'label'.") and "model.py" not in label
    assert f"jobs: 2 jobs, 680 GPU-hours, {days_ago(3).date()} to {days_ago(1).date()}" in lines
    assert section(lines, "Users with failed jobs:")[::2] == [
        "ali: 1 of 1 job, 640 GPU-hours",
        "kim: 3 of 5 jobs, 12 GPU-hours",
    ]


def test_a_fingerprint_ignores_numbers_hosts_and_folders_but_not_the_error(cluster):
    def crash(what, number):
        return f"FATAL: {what} {number} is wedged\nsrun: error: cn{number}: task 0: Exited with exit code 1\n"

    alike = [
        [crash("Frobnicator", 4), crash("Frobnicator", 57)],
        [crash("Widget", 4)],
        [
            raised("IndexError: index 7 is out of range"),
            raised("IndexError: index 9 is out of range", "/x/train.py", 2),
        ],
        [raised("IndexError: index 7 is out of range", "/home/kim/data.py")],
        [raised("KeyError: 'label'")],
    ]
    cluster.write({f"{group}/{number}.log": log for group, logs in enumerate(alike) for number, log in enumerate(logs)})
    found = {(job["files"][0].split("/")[1], job["fingerprint"]) for job in cluster.jobs()}
    assert len(found) == len({fingerprint for _, fingerprint in found}) == len(alike)


def test_a_rule_of_the_site_names_the_owner(cluster, box):
    (box.folder / "mine").mkdir()
    rule = "[[rule]]\nid = 'a'\ncause = 'resource-limit'\nowner = 'cluster'\nanchors = ['no licence']\nsummary = 'A.'"
    box.write("mine/a.toml", rule)
    box.env["DDP_WATCH_RULES"] = "mine"
    cluster.run("RuntimeError: no licence\n")
    assert cluster.jobs()[0]["owner"] == "cluster"


def test_since_limits_the_period_and_marks_what_is_new_or_growing(cluster):
    ages = {OUT_OF_MEMORY: [1, 2, 3, 9], NO_NCCL: [1, 8, 9], ECC: [2, 30], raised("KeyError: 'old'"): [10]}
    for log, days in ages.items():
        for age in days:
            cluster.run(log, age=age)
    lines = cluster.summary("--since=7d")
    assert lines[0] == "5 of 5 jobs failed." and "leaves out 5 jobs" in lines[1]
    marks = {line.partition(":")[0] for line in lines if line.startswith(("gpu-", "backend-", "user-"))}
    assert marks == {"gpu-oom [growing, from 1]", "backend-unavailable", "gpu-hardware [new]"}
    logs = [json.loads(line)["path"] for line in cluster.triage("--json", f"--since={days_ago(7).date()}").splitlines()]
    assert logs == [job["files"][0] for job in cluster.jobs("--since=1w")] and len(logs) == 5
    without_before = cluster.summary("--since=40d")
    assert "nothing is marked as new" in without_before[1] and not any("[new]" in line for line in without_before)


@pytest.mark.parametrize("when", ["soon", "2999-01-01", "0d"])
def test_a_period_that_cannot_be_read_is_a_usage_error(box, when):
    result = triage(box, f"--since={when}", ".")
    assert result.code == 2 and f"'{when}' is not a" in result.err


def test_only_faults_of_the_infrastructure_count_against_a_node_and_its_jobs(cluster):
    for _ in range(6):
        cluster.run(
            "train.sh: line 3: pyhton: command not found\nsrun: error: cn1: task 0: Exited with exit code 127\n"
        )
    for node, healthy, age in (("cn2", 9, 5), ("cn3", 1, 5), ("cn4", 20, 1)):
        cluster.run(ECC, nodes=node, age=3)
        for _ in range(healthy):
            cluster.run(None, "COMPLETED", node, age=age)
    cluster.run(None, "NODE_FAIL", "cn3", age=4)
    cluster.run(ECC, nodes="cn5", age=3)
    for _ in range(25):
        cluster.run(None, "FAILED", "cn5")
    lines = cluster.summary()
    assert section(lines, "Do first:")[0].endswith("`--exclude=cn3,cn2,cn5`")
    nodes = section(lines, "Suspect nodes:")
    assert [line for line in nodes if line.startswith("cn")] == [
        "cn3: 2 faults in 3 jobs",
        "cn2: 1 fault in 10 jobs",
        "cn5: 1 fault in 26 jobs",
        "cn4: 1 fault in 21 jobs, and 20 ran well there after the last",
    ]
    assert "uncorrectable ECC" in nodes[1] and "NODE_FAIL" in nodes[2]


@pytest.mark.parametrize(("shared", "suspects"), [(True, ["cn7: 5 faults in 5 jobs"]), (False, [])])
def test_faults_that_name_no_host_point_to_the_node_that_their_jobs_share(cluster, shared, suspects):
    for number in range(5):
        cluster.run(RETRIES, nodes=f"cn[{7 if shared else 20 + number},{10 + number % 2}]")
    for number in range(60):
        cluster.run(None, "COMPLETED", f"cn[{10 + number % 2},{20 + number % 5}]")
    assert section(cluster.summary(), "Suspect nodes:")[:1] == suspects


def test_the_page_does_not_replace_an_input(cluster, box):
    cluster.run(ECC)
    cluster.triage()
    result = triage(box, "--sacct=sacct.txt", "--html=./sacct.txt", "logs")
    assert result.code == 2 and (box.folder / "sacct.txt").read_text().startswith("JobID")


def test_log_text_stays_text_in_the_csv_and_the_summary(cluster, box):
    log = raised('ValueError: "a",\x1b]0;x\x07')
    box.write("=cmd().log", log)
    out = triage(box, "--csv", "=cmd().log").out
    (row,) = csv.DictReader(out.splitlines())
    assert (row["path"], row["cause"], "\x1b" in out) == ("'=cmd().log", "user-error", False)
    cluster.run(log, user="\x1b[2Jkim")
    assert "\\x1b[2Jkim: 1 of 1 job, 8.0 GPU-hours" in cluster.summary()
