"""How many GPUs the job would see. Only its own torch knows, whichever vendor made them."""

import subprocess
from collections.abc import Mapping

_SECONDS = 120


def count_gpus(python: str, env: Mapping[str, str]) -> int | None:
    script = "import torch; print(torch.cuda.device_count())"
    try:
        done = subprocess.run(
            [python, "-c", script], env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS, check=True
        )
        return int(done.stdout.split()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return None
