import shlex

import pytest

from ddp_watch.analyzer.diagnosing.facts import JobEnvironment
from ddp_watch.remediate.command.launchers import find_launcher

WITHOUT = [
    "python -m train --strategy deepspeed",
    "python -um train torchrun",
    "python -mtrain --launcher srun",
    "python train --launcher torchrun",
    "python train.py --launcher torchrun",
    "python runs/torchrun/train.py",
    "python -c 'import train' deepspeed",
    "python -c torchrun",
    "python - torchrun",
    "python -X deepspeed train.py",
    "python -m docker",
    "conda run -n deepspeed python x.py",
    "conda run --prefix /envs/deepspeed python x.py",
    "conda install deepspeed",
    "uv run mytool --backend ssh",
    "uv run --with deepspeed --extra docker train",
    "uv pip install deepspeed",
    "pixi run -e deepspeed train",
    "sudo -Eu docker python x.py",
    "env -u ssh TOOL=/bin/torchrun train",
    "time -o torchrun train",
    "mytool --backend mpirun",
    "accelerate config",
    "timeout",
    "python -m",
]
WITH = [
    ("python -X dev -m torch.distributed.run", "torchrun"),
    ("python3.11 -W ignore -um torch.distributed.launch", "torchrun"),
    ("python -mtorch.distributed.run", "torchrun"),
    ("python /env/bin/torchrun", "torchrun"),
    ("py -3.11 -m torch.distributed.run", "torchrun"),
    ("python -m coverage run -m torch.distributed.run", "torchrun"),
    ("timeout 5h env A=1 torchrun", "torchrun"),
    ("timeout -s INT -k5 5h nice -n 5 nohup torchrun", "torchrun"),
    ("env -i SETUP=a.sh -- torchrun", "torchrun"),
    ("taskset -c 0-3 numactl -N 0 --localalloc stdbuf -oL torchrun", "torchrun"),
    ("conda run --no-capture-output -n deepspeed torchrun", "torchrun"),
    ("micromamba -r /envs run -n a deepspeed", "deepspeed"),
    ("uv run --with deepspeed --no-sync accelerate launch", "accelerate"),
    ("uv run -m torch.distributed.run", "torchrun"),
    ("poetry run python -m trainer.distribute", "coqui"),
    ("time -p srun", "srun"),
]


def analyzers_launcher(command):
    return JobEnvironment("", shlex.split(command)).lookup({"launcher"}).get("launcher")


@pytest.mark.parametrize("command", WITHOUT)
def test_a_launchers_name_among_the_arguments_is_no_launcher(command):
    assert find_launcher(shlex.split(command)) is None
    assert analyzers_launcher(command) is None


@pytest.mark.parametrize(("start", "name"), WITH)
def test_a_launcher_is_found_behind_wrappers(start, name):
    command = f"{start} train.py --launcher accelerate launch"
    call = find_launcher(shlex.split(command))
    assert (call.launcher.name, call.start) == (name, len(start.split()))
    assert analyzers_launcher(command) == name


@pytest.mark.parametrize("command", ["sudo -E docker run image", "sudo -u root docker run image"])
def test_a_job_out_of_reach_is_found_behind_a_wrapper(command):
    assert find_launcher(command.split()).launcher.name == "docker"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("srun -N2 torchrun train.py", "torchrun"),
        ("srun python -m torch.distributed.run train.py", "torchrun"),
        ("srun python -m train --launcher torchrun", "srun"),
        ("bash -c 'cd run && accelerate launch train.py'", "accelerate"),
        ("bash run.sh torchrun", None),
    ],
)
def test_advice_is_worded_for_the_launcher_that_another_program_starts(command, name):
    assert analyzers_launcher(command) == name
