"""Provokes faults of CUDA and NCCL without ddp-watch, and prints what each log says and which cause it gets.

Run it on a real GPU and on the mock, and compare the two outputs. It uses one GPU and the loopback interface.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from ddp_watch.analyzer.stream import Analyzer

TIMEOUT_SECONDS = 90
IMPORTS = "import datetime, os, time, torch, torch.distributed as dist\nrank = int(os.environ['RANK'])\n"
JOIN = "dist.init_process_group('nccl', timeout=datetime.timedelta(seconds=20))\n"
REDUCE = "dist.all_reduce(x := torch.ones(4).cuda()); x.cpu()\n"
# NCCL lets two ranks share a GPU if each says that it is on another host.
TWO_HOSTS = "os.environ['NCCL_HOSTID'] = f'host{rank}'\n" + JOIN + REDUCE
CAPTURE = "x = torch.ones(4).cuda()\nwith torch.cuda.graph(torch.cuda.CUDAGraph()):\n    "


@dataclass(frozen=True)
class Fault:
    program: str
    ranks: int = 1
    env: dict[str, str] = field(default_factory=dict)


FAULTS = {
    "missing-interface": Fault(JOIN + REDUCE, env={"NCCL_SOCKET_IFNAME": "absent0"}),
    "two-ranks-one-gpu": Fault(JOIN + REDUCE, 2),
    "missing-network": Fault(TWO_HOSTS, 2, {"NCCL_NET": "absent"}),
    "unknown-protocol": Fault(TWO_HOSTS, 2, {"NCCL_PROTO": "fastest"}),
    "unusable-algorithm": Fault(TWO_HOSTS, 2, {"NCCL_ALGO": "NVLS"}),
    "cpu-tensor": Fault(JOIN + "dist.all_reduce(torch.ones(1))"),
    "unsupported-type": Fault(JOIN + "dist.all_reduce(torch.ones(1, dtype=torch.int16).cuda())"),
    "hidden-gpu": Fault(JOIN + REDUCE, env={"CUDA_VISIBLE_DEVICES": "77"}),
    "missing-ordinal": Fault("torch.cuda.set_device(5)"),
    "out-of-memory": Fault("torch.empty(1 << 40, device='cuda')"),
    "cuda-after-fork": Fault("torch.ones(1).cuda()\nif not os.fork(): torch.ones(1).cuda()\nexit(os.wait()[1] > 0)"),
    "item-in-capture": Fault(CAPTURE + "x.sum().item()"),
    "synchronize-in-capture": Fault(CAPTURE + "torch.cuda.synchronize()"),
    "copy-in-capture": Fault(CAPTURE + "x.cpu()"),
    "default-stream-in-capture": Fault(
        CAPTURE + "torch.cuda.default_stream().wait_stream(torch.cuda.current_stream())"
    ),
    "first-collective-in-capture": Fault(JOIN + CAPTURE + "dist.all_reduce(x)"),
    "later-collective-in-capture": Fault(JOIN + REDUCE + CAPTURE + "dist.all_reduce(x)"),
    "index-out-of-range": Fault("torch.nn.Embedding(4, 2).cuda()(torch.tensor([9]).cuda()).cpu()"),
    "absent-peer": Fault(TWO_HOSTS + "if rank: time.sleep(600)\n" + REDUCE, 2),
    "peer-that-left": Fault(TWO_HOSTS + "if rank: os._exit(0)\ntime.sleep(2)\n" + REDUCE, 2),
    "unequal-sizes": Fault(TWO_HOSTS + "dist.all_reduce(x := torch.ones(4 << 20 * rank).cuda()); x.cpu()", 2),
}


def provoke(name: str, folder: Path) -> str:
    """Runs one fault, keeps its log, and returns its line of the table."""
    fault, log, script = FAULTS[name], folder / f"{name}.log", folder / f"{name}.py"
    script.write_text(f"{IMPORTS}{fault.program}\nif dist.is_initialized(): time.sleep(1)\n")
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    env = {**os.environ, "NCCL_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": gpu, **fault.env}
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={fault.ranks}"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    with log.open("wb") as output:
        command = ["timeout", str(TIMEOUT_SECONDS), *launcher, *rendezvous, str(script)]
        code = subprocess.run(command, env=env, stdout=output, stderr=output).returncode
    analyzer = Analyzer()
    analyzer.feed(log.read_bytes())
    diagnosis = analyzer.finish()
    quoted = diagnosis.evidence[0].text[:200] if diagnosis.evidence else ""
    return f"{name}\texit {code}\t{diagnosis.cause}\t{diagnosis.signature}\t{quoted}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the programs and their logs are kept")
    parser.add_argument("--jobs", type=int, default=2, help="how many faults run at once")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for line in pool.map(lambda name: provoke(name, arguments.folder), FAULTS):
            print(line, flush=True)


if __name__ == "__main__":
    main()
