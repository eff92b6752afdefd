"""Phrases that several messages share."""

from ddp_watch.analyzer.shells import shell_line


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms" if seconds else "0 s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 3 * 3600 else f"{seconds / 3600:.1f} hours"


def hook_install_hint(python: str | None) -> str:
    command = shell_line(["ddp-watch", "hook", "install", "--python", python or "PATH"], {})
    if python is None:
        return f"the start-up hook saw no process load torch. If one did, let the hook into its Python: {command}"
    return f"the start-up hook did not load. To let it in, run: {command}"
