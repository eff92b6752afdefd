"""For a launcher, which provides the environment."""

import torch.distributed as dist
from training import train

dist.init_process_group("gloo")
train()
dist.destroy_process_group()
