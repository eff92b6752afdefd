"""Writes a resource limit as a shell command."""

FLAGS = {"RLIMIT_NOFILE": "-n", "RLIMIT_NPROC": "-u", "RLIMIT_MEMLOCK": "-l"}


def ulimit_command(name: str, soft: int) -> str:
    """Returns the command that sets this soft limit. -1 is unlimited."""
    amount = "unlimited" if soft < 0 else soft // 1024 if name == "RLIMIT_MEMLOCK" else soft
    return f"ulimit -S {FLAGS[name]} {amount}"
