"""A web UI without its page: each line of input is a press of Train. Arguments go to the training script."""

import subprocess
import sys

while input() == "train":
    subprocess.run([sys.executable, "spawned.py", *sys.argv[1:]], stdin=subprocess.DEVNULL)
