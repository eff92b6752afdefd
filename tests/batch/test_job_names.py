"""Which files are one job's, and what is read from names, logs and the accounting."""

import sqlite3
from datetime import datetime

import click
import pytest

from ddp_watch.analyzer.parsing.job_facts import read_job_facts
from ddp_watch.analyzer.reading.excerpts import Excerpt
from ddp_watch.batch.jobs.accounting import Accounting
from ddp_watch.batch.jobs.hostlists import expand
from ddp_watch.batch.jobs.joining import JobCollector
from ddp_watch.batch.work import LogResult


def jobs_of(names):
    scratch = sqlite3.connect("")
    collector = JobCollector(scratch, Accounting(scratch))
    for name in names.split():
        collector.add(LogResult(f"logs/{name}", "{}", None, None))
    return [job for job, _, _ in collector.jobs()]


@pytest.mark.parametrize(
    ("names", "job"),
    [
        ("slurm-7.out slurm-7.err", "7"),
        ("slurm-4711.out.gz slurm-4711.err", "4711"),
        ("slurm-4711_3.out slurm-4711_3.err", "4711_3"),
        ("out/llama-4711.out err/llama-4711.err", "4711"),
        ("llama-7b-4711.out llama-7b-4711-gpu03.log llama-7b-4711.rank12.log", "4711"),
        ("llama-4711-node-01.log llama-4711-node-02.log", "4711"),
        ("llama-4711-gpu-a100-01.out llama-4711-gpu-a100-02.out", "4711"),
        ("llama_4711_cn1.out llama_4711_cn2.out", "4711"),
        ("4711.out 4711.0.err 4711-cn3.out", "4711"),
        ("job4711.out a/job_4711_node1.log", "4711"),
        ("out.4711 err.4711", "4711"),
        ("train.sh.o4711 train.sh.e4711", "4711"),
        ("4711/node0.log 4711/node1.log 4711/cn3/stderr.log", "4711"),
        ("4711_0_log.out 4711_1_log.err 4711_1_log.out", "4711"),
        ("run/attempt_0/0/stdout.log run/attempt_0/1/stderr.log run/attempt_0/1/error.json", "logs/run/attempt_0"),
        ("a/train.rank0.log a/train.rank1.log", "logs/a/train"),
        ("tr\udcffin.out tr\udcffin.err", "logs/tr\udcffin"),
        ("train.out train.err", "logs/train"),
        ("run.zip::a/stdout.txt run.zip::a/stderr.txt", "logs/run.zip/a"),
    ],
)
def test_the_files_of_one_job(names, job):
    assert jobs_of(names) == [job]


@pytest.mark.parametrize(
    "names",
    [
        "slurm-4711.out slurm-4712.out",
        "slurm-4711_1.out slurm-4711_2.out",
        "train-20260301.log eval-20260301.log",
        "20260301-1.log 20260301-2.log",
        "2026-03-01.log 2026-03-02.log",
        "train_20260301_101500.log train_20260302_101500.log",
        "seed_1234_v1.log seed_1234_v2.log",
        "exp_4096_lr1.log exp_4096_lr2.log",
        "exp_1234_lr1.log exp_1234_lr2.log",
        "exp_1234_small.log exp_1234_large.log",
        "kim/train-1234.log ali/train-1234.log",
        "kim/train.log ali/train.log",
        "2026/a.log 2026/b.log",
        "00001.log 00002.log",
        "run/attempt_0/0/stdout.log run/attempt_1/0/stdout.log",
        "lora_rank8.log lora_rank16.log",
    ],
)
def test_the_files_of_two_jobs(names):
    assert len(jobs_of(names)) == 2


def test_slurms_lists_of_nodes():
    assert expand("gpu[08-10,20],big1.example.org,r[1-2]n[1,3]") == [
        *("gpu08", "gpu09", "gpu10", "gpu20", "big1", "r1n1", "r1n3", "r2n1", "r2n3")
    ]
    assert expand("cn1;reboot,$(id)") == [] and len(expand("cn[1-999999999]")) == 50_000


def facts(text):
    return read_job_facts([Excerpt(0, 1, text.encode())], [], datetime(2026, 2, 1))


@pytest.mark.parametrize(
    ("line", "time"),
    [
        ("2025-11-18 23:07:27,394 - root - INFO - step 5", "2025-11-18T23:07:27"),
        ("2025-11-18T23:07:27.1+0100 step 5", "2025-11-18T23:07:27+01:00"),
        ("11/18/2025 23:07:27 - INFO - step 5", "2025-11-18T23:07:27"),
        ("START TIME: Tue Nov 18 23:07:27 CET 2025", "2025-11-18T23:07:27"),
        ("Tue Nov 18 11:07:27 PM UTC 2025", "2025-11-18T23:07:27+00:00"),
        ("[rank0]:[E1118 23:07:27.747 ProcessGroupNCCL.cpp:741] late", "2025-11-18T23:07:27"),
        ("[W131 23:07:27.747 socket.cpp:209] late", "2026-01-31T23:07:27"),
        ("Thu Dec 31 23:00:00 CET 2020\nW0101 01:00:00.1 7 api.py:1] late", "2021-01-01T01:00:00"),
        ("loading runs/2024-01-01_10:00:00/last.pt", None),
        ("EndTime=2027-01-01T10:00:00", None),
        ("2025-13-45 23:07:27 step 5", None),
    ],
)
def test_the_time_of_a_line(line, time):
    assert facts(line).get("end") == time


def test_what_a_log_says_about_its_job():
    said = "SLURM_JOB_ID=4715\nSLURM_JOB_USER=kim\nSLURM_NODELIST: cn[1-2]\nAllocTRES=cpu=8,gres/gpu=16\n"
    assert facts(said) == {"job": "4715", "user": "kim", "node_list": "cn[1-2]", "gpus": 16}
    assert facts(f"{said}SLURM_ARRAY_JOB_ID=4711\nSLURM_ARRAY_TASK_ID=3")["job"] == "4711_3"
    assert facts("Submitted batch job 4711\nJob ID: 01000000\nReqNodeList=cn9 ExcNodeList=cn8") == {}


def accounting(tmp_path, text, encoding="utf-8"):
    (tmp_path / "sacct.txt").write_bytes(text.encode(encoding))
    read, problems = Accounting(sqlite3.connect("")), []
    read.read(tmp_path / "sacct.txt", problems.append)
    return read, problems


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_sacct_with_its_columns_in_any_order(tmp_path, encoding):
    text = (
        "State|JobName|Elapsed|AllocTRES|JobIDRaw|NodeList|JobID|User|\r\n"
        "FAILED|a|b|1-02:30:00|cpu=8,gres/gpu:a100=4,gres/gpu=4|4715|cn[1-2]|4711_3|kim|\r\n"
        "OUT_OF_MEMORY|batch|1-02:30:00|cpu=8|4715.batch|cn1|4711_3.batch||\r\n"
        "PENDING|a|00:00:00||4711|None assigned|4711_[4-9]|kim|\r\n"
        "CANCELLED by 1000|c|05:00|gres/gpu:a100=1,gres/gpu:h100=2|4720|cn3|4720+0|ali|\r\n"
        "CANCELLED by 1000|c|05:00|gres/gpu=1|4721|cn4|4720+1|ali|\r\n"
    )
    read, problems = accounting(tmp_path, text, encoding)
    seen = [(one.job, one.user, one.nodes, one.gpus, one.seconds, one.state) for one in read.records_without_log()]
    assert seen == [
        ("4711_3", "kim", ["cn1", "cn2"], 4, 95_400, "OUT_OF_MEMORY"),
        ("4720", "ali", ["cn3", "cn4"], 4, 300, "CANCELLED"),
    ]
    assert (read.job_of("4715"), problems) == ("4711_3", [])


def test_a_bad_line_of_sacct_is_named_and_the_others_are_kept(tmp_path):
    read, (problem,) = accounting(tmp_path, "JobID|Start\n1|yesterday\n2|2026-03-01T10:00:00\n3")
    assert [(one.job, one.gpus) for one in read.records_without_log()] == [("2", None)]
    assert "line 2: 'yesterday' is not a time" in problem and "1 more" in problem


@pytest.mark.parametrize("text", ["", "JobID    User\n-----  ----\n", "4711|kim\n"])
def test_other_output_of_sacct_is_refused_with_the_right_command(tmp_path, text):
    with pytest.raises(click.ClickException, match=r"Make it with: sacct .* -P "):
        accounting(tmp_path, text)
