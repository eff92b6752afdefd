"""A cluster's logs and accounting, made to order."""

import json
import re
from datetime import datetime, timedelta
from itertools import dropwhile

from batch.samples import HEALTHY, triage

FINISHED = HEALTHY + "Training completed\n"
ECC = "[rank9]: RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
RETRIES = "NCCL WARN NET/IB : Got completion with error 12, opcode 1, len 0, vendor err 129\n"
TIMED_OUT = (
    "[rank0]:[E ProcessGroupNCCL.cpp:563] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, "
    "OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600010 milliseconds before timing out.\n"
)
HEADINGS = "JobID|User|NodeList|AllocTRES|Start|End|State"


def raised(error, file="/home/kim/train.py", line=38):
    return f'Traceback (most recent call last):\n  File "{file}", line {line}, in <module>\n    main()\n{error}\n'


def days_ago(days):
    return (datetime.now() - timedelta(days=days)).replace(microsecond=0)


class Cluster:
    def __init__(self, box):
        self.box, self.records = box, [HEADINGS]

    def write(self, files):
        for name, text in files.items():
            (self.box.folder / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
            self.box.write(f"logs/{name}", text)

    def run(self, log, state="FAILED", nodes="cn1", user="kim", gpus=8, hours=1, age=1):
        """Adds a job to the accounting, with a log unless that is None."""
        job, end = 1000 + len(self.records), days_ago(age)
        start = end - timedelta(hours=hours)
        self.records.append(f"{job}|{user}|{nodes}|cpu=8,gres/gpu={gpus}|{start.isoformat()}|{end.isoformat()}|{state}")
        self.write({} if log is None else {f"slurm-{job}.out": log})
        return str(job)

    def triage(self, *options):
        if self.records[1:]:
            self.box.write("sacct.txt", "\n".join(self.records))
            options = ("--sacct=sacct.txt", *options)
        result = triage(self.box, *options, "logs")
        assert (result.code, result.err) == (0, "")
        return result.out

    def jobs(self, *options):
        return [json.loads(line) for line in self.triage("--by-job", *options).splitlines()]

    def summary(self, *options):
        """The summary's lines, without the diagnoses of a few logs before it."""
        lines = [" ".join(line.split()) for line in self.triage(*options).splitlines()]
        return list(dropwhile(lambda line: not re.match(r"\d+ of \d+ jobs? failed", line), lines))
