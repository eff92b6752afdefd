"""The programs that start a job. All that the watcher knows of one is its entry here."""

from dataclasses import dataclass
from enum import Enum


class Reach(Enum):
    """Where a launcher starts the job, when it is the command itself."""

    THIS_HOST = "this-host"
    OTHER_HOSTS = "other-hosts"
    OTHER_HOSTS_IF_NAMED = "other-hosts-if-named"  # In its options, or by the scheduler's allocation.
    OUT_OF_REACH = "out-of-reach"


@dataclass(frozen=True)
class Launcher:
    """`names` are programs or `-m` modules. An option matches with hyphens and with underscores."""

    name: str
    names: tuple[str, ...]
    subcommand: str | None = None
    reach: Reach = Reach.THIS_HOST
    # Where ddp-watch belongs instead. Set for the programs whose job we cannot reach when a script starts them.
    wrapper_hint: str | None = None
    is_torchrun: bool = False
    is_slurm: bool = False
    # It is a Python program, so the hook can be put back into it where a script has dropped PYTHONPATH.
    takes_hook: bool = False
    port_option: str | None = None
    port_format: str = "{port}"
    ranks_options: tuple[str, ...] = ()
    nodes_option: str | None = None
    host_options: tuple[str, ...] = ()
    # Set for a launcher that can fail on its port before it calls torchrun. The nodes' watchers then meet by these.
    node_rank_option: str | None = None
    address_option: str | None = None
    switches: tuple[str, ...] = ()  # These take no value.
    pair_options: tuple[str, ...] = ()  # These take two.


def _out_of_reach(name: str, hint: str | None = None) -> Launcher:
    return Launcher(name, (name,), reach=Reach.OUT_OF_REACH, wrapper_hint=hint or f"{name} ... ddp-watch -- COMMAND")


# The port options are spelt with underscores because every version accepts those.
LAUNCHERS = (
    Launcher(
        "torchrun",
        ("torchrun", "torch.distributed.run", "torch.distributed.launch"),
        is_torchrun=True,
        takes_hook=True,
        port_option="--master_port",
        ranks_options=("--nproc_per_node",),
        nodes_option="--nnodes",
        switches=("--standalone", "-m", "--module", "--no-python", "--run-path", "--use-env", "--virtual-local-rank"),
    ),
    Launcher(
        "accelerate",
        ("accelerate",),
        subcommand="launch",
        takes_hook=True,
        port_option="--main_process_port",
        ranks_options=("--num_processes",),
        nodes_option="--num-machines",
        node_rank_option="--machine-rank",
        address_option="--main-process-ip",
        switches=("-m", "--module", "--cpu", "--multi-gpu", "--no-python", "--debug", "--use-deepspeed", "--use-fsdp"),
    ),
    Launcher(
        "deepspeed",
        ("deepspeed", "deepspeed.launcher.runner"),
        takes_hook=True,
        port_option="--master_port",
        ranks_options=("--num_gpus",),
        nodes_option="--num-nodes",
        host_options=("--hostfile", "-H"),
        switches=("--module", "--no-python", "--no-local-rank", "--no-ssh", "--bind-cores-to-rank", "--force-multi"),
    ),
    Launcher(
        "coqui",
        ("trainer.distribute", "TTS.bin.distribute"),
        port_option="--coqpit.distributed_url",
        port_format="tcp://localhost:{port}",
    ),
    Launcher(
        "mpirun",
        ("mpirun", "mpiexec"),
        reach=Reach.OTHER_HOSTS_IF_NAMED,
        ranks_options=("-n", "-np", "--np"),
        host_options=(
            *("-H", "-host", "--host", "-hosts", "-hostfile", "--hostfile"),
            *("-machinefile", "--machinefile", "-f", "--app", "--rankfile"),
        ),
        switches=("--allow-run-as-root", "--oversubscribe"),
        pair_options=("--mca", "-mca", "--gmca", "-gmca", "--prtemca", "--pmixmca", "-genv", "-env"),
    ),
    Launcher(
        "srun",
        ("srun",),
        reach=Reach.OTHER_HOSTS,
        wrapper_hint="put `ddp-watch --` directly before srun",
        is_slurm=True,
    ),
    _out_of_reach("docker", "docker run ... IMAGE ddp-watch -- COMMAND"),
    _out_of_reach("ssh", "ssh HOST ddp-watch -- COMMAND"),
    _out_of_reach("kubectl", "start the container's command with `ddp-watch --`"),
    _out_of_reach("sbatch", "put `ddp-watch --` before the training command in the batch script"),
    *map(_out_of_reach, ("docker-compose", "podman", "qsub", "bsub", "pdsh")),
)
BY_PROGRAM = {name: launcher for launcher in LAUNCHERS for name in launcher.names}
