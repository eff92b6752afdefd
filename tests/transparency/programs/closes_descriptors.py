"""A worker tidies up as a service does: it closes what it inherited, moves, and checks that it leaks nothing."""

import os
import tempfile
from pathlib import Path
from shutil import rmtree

import psutil
import torch
from common import codes, dist, join, start, train


def descriptors():
    """Leaves out the one that the hook is documented to keep in a rank, for its stack."""
    process = psutil.Process()
    return process.num_fds() - sum(file.path.endswith(f"stack-{process.pid}") for file in process.open_files())


def service(rank, port):
    os.closerange(3, 256)
    os.mkdir("service")
    os.chdir("service")
    logs = [os.open(f"log-{number}.txt", os.O_WRONLY | os.O_CREAT) for number in range(8)]
    before = descriptors()
    join(rank, 1, port)
    for log in logs:
        os.write(log, f"{train()}\n".encode())
    dist.destroy_process_group()
    print("leaked:", descriptors() - before, "children:", psutil.Process().children(), flush=True)


torch.save(train(), "warm.pt")
print(codes(start(service, 1)))
for entry in Path(tempfile.gettempdir()).iterdir():  # The scratch folder is this job's own.
    rmtree(entry) if entry.is_dir() else entry.unlink()
torch.save(train(), "final.pt")
