"""Runs a line of shell on each of several nodes, which are network namespaces."""

import json
import re

from harness import Result

WATCH = "DDP_WATCH_HOME=state$NODE ddp-watch --report report$NODE.json"
FAST_WATCH = WATCH.replace("ddp-watch", "python fast_watcher.py")
STATIC = "--node-rank=$NODE --master-addr=10.88.0.1 --master-port=29500"


def run_nodes(box, lines, setup="", adapters=None, env=None):
    """Each node's result. All hold the output of every rank."""
    starts = []
    for node, line in enumerate(lines):
        box.write(f"node{node}.sh", f"{{ {line}\n}} 2>err{node}; echo $? >code{node}")
        starts.append(f"on {node} '. ./node{node}.sh' & started+=($!)")
    layout = f"nodes {adapters or 'eth0 ' * len(lines)}\n{setup}"
    whole = box.isolated(layout, "bash", "-c", "\n".join([*starts, 'wait "${started[@]}"']), env=env)

    def read(name):
        return (box.folder / name).read_text() if (box.folder / name).exists() else "null"

    reports = [json.loads(read(f"report{node}.json")) for node in range(len(lines))]
    return [Result(int(read(f"code{n}")), whole.out, read(f"err{n}"), report) for n, report in enumerate(reports)]


def torchrun(script="plain.py", nodes=2, rendezvous=STATIC, watch=f"{WATCH} --"):
    return f"{watch} torchrun --nnodes={nodes} {rendezvous} {script}"


def forking(script="plain.py", nodes=2, rendezvous=STATIC, watch=f"{WATCH} --"):
    """torchrun forks its rank, which then need not import torch."""
    launcher = "python -m torch.distributed.run --start-method=fork --run-path"
    return f"{watch} {launcher} --nnodes={nodes} {rendezvous} {script}"


def changed(result, pattern):
    return re.search(pattern, result.report["attempts"][-1]["fixes"][-1]["change"])[1]
