PORT_TAKEN = """\
Traceback (most recent call last):
  File "/home/grace/voice/train.py", line 12, in <module>
    dist.init_process_group("gloo")
  File "/home/grace/env/lib/python3.11/site-packages/torch/distributed/rendezvous.py", line 198, in _create_c10d_store
    return TCPStore(
torch.distributed.DistNetworkError: The server socket has failed to listen on any local network address. \
port: 29500, useIpv6: false, code: -98, name: EADDRINUSE, message: address already in use"""
NO_LIBUV = "RuntimeError: use_libuv was requested but PyTorch was build without libuv support"
OWN_BUG = """\
Traceback (most recent call last):
  File "/home/grace/voice/train.py", line 40, in <module>
    batch["labels"]
KeyError: 'labels'"""


def fenced(log):
    return f"Training stops at once.\n\n```\n{log}\n```\n"
