"""Shared memory, and soft limits."""

from collections.abc import Iterator

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..fix import Fix, Launch, NoFix
from ..probes.facts import Facts

# The limit behind each signature, and what to call it.
_LIMITS = {"limit.open-files": ("RLIMIT_NOFILE", "open files"), "limit.threads": ("RLIMIT_NPROC", "threads")}
_MOST_OPEN_FILES = 65_536  # Some programs loop over every possible descriptor.


def spare_shared_memory(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Iterator[Fix]:
    signature = diagnosis.signature or ""
    if signature.startswith("nccl."):
        warning = "GPUs without peer access now talk through the network stack; a larger /dev/shm is the real cure"
        yield Fix.of_variables("nccl-shm-off", diagnosis.cause, "slower", {"NCCL_SHM_DISABLE": "1"}, warning)
    elif signature.startswith("dataloader."):
        yield Fix(
            "no-loader-workers",
            diagnosis.cause,
            "ask",
            "no DataLoader workers",
            hook={"no_loader_workers": True},
            edits={"no_loader_workers": f"enlarge /dev/shm, or {facts.where('loader')}, pass num_workers=0"},
            warning="data now loads in the main process, which is slower and changes random augmentation",
        )


def raise_limit(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Iterator[Fix | NoFix]:
    for prefix, (name, what) in _LIMITS.items():
        if (diagnosis.signature or "").startswith(prefix) and name in facts.limits:
            yield raised_limit(name, what, diagnosis, facts) or NoFix(f"the limit on {what} cannot be raised further")


def raised_limit(name: str, what: str, diagnosis: Diagnosis, facts: Facts) -> Fix | None:
    soft, hard = facts.limits.get(name, (-1, -1))
    wanted = hard
    if name == "RLIMIT_NOFILE":
        enough = max(_MOST_OPEN_FILES, 4 * soft)
        wanted = enough if hard < 0 else min(hard, enough)
    if soft < 0 or 0 <= wanted <= soft:
        return None
    change = f"the soft limit on {what} raised from {soft} to {'unlimited' if wanted < 0 else wanted}"
    conditions = (("soft-limit-is", name, str(soft)),)
    return Fix(f"limit:{name}", diagnosis.cause, "safe", change, hook={"limits": {name: wanted}}, conditions=conditions)
