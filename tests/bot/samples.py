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
BARE_LAUNCHER = """\
Traceback (most recent call last):
  File "/env/bin/torchrun", line 8, in <module>
    sys.exit(main())
  File "/env/lib/python3.11/site-packages/torch/distributed/launcher/api.py", line 264, in launch_agent
    raise ChildFailedError(
torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
train.py FAILED"""
SCREENSHOT = "![image](https://example.org/user-attachments/assets/0a1b)"


def fenced(log):
    return f"Training stops at once.\n\n```\n{log}\n```\n"
