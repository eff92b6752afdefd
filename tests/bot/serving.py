SECRET = "a secret of the test's"


def serve(box, **env):
    """The server's process, and its address."""
    process = box.spawn(["ddp-watch", "bot", "serve", "--port", "0"], {"DDP_WATCH_WEBHOOK_SECRET": SECRET, **env})
    line = process.stderr.readline().decode()
    assert "listening on http://127.0.0.1:" in line, line
    return process, line.split()[-1]


def said(process):
    """What the server made of its next delivery."""
    return process.stderr.readline().decode().rstrip().split(": ", 2)[2]
