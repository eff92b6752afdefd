"""Shares stdin with a child, writes bytes and progress bars, opens /dev/stdout, and closes its streams early."""

import os
import subprocess
import sys

from common import dist, join, train

join()
with open(0, "rb", buffering=0, closefd=False) as requests:
    while line := requests.readline().strip():
        print(train(int(line)), flush=True)
subprocess.run(["cat"], check=True)
os.write(1, b"\xff\xfe not text \r\n" + b"x" * 100_000 + b"\n")
with open("/dev/stdout", "a") as again:
    again.write("through /dev/stdout\n")
sys.stderr.write("yesterday's log said: RuntimeError: Address already in use\n")
for percent in (0, 50, 100):
    sys.stderr.write(f"\r{percent}%")
sys.stderr.flush()
for descriptor in (0, 1, 2):
    os.close(descriptor)
with open("first.txt", "w") as first, open("second.txt", "w") as second, open("third.txt", "w") as third:
    for file in (first, second, third):
        print(file.fileno(), train(), file=file)
dist.destroy_process_group()
