"""Generates logs like those that people commit to public repositories, for the triage benchmark.

Of 1,187 such logs, the median is 9 KB and 1% are over 2 MB. A third end in a failure: two in five of those are the
program's own exception, three in ten Ctrl-C, and one in seven GPU memory. The other failures come from the corpus.
"""

import math
import random
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from statistics import NormalDist
from typing import Literal

Stream = Literal["out", "err", "both"]

PROJECTS, RANKS_PER_NODE = 40, 4
MEDIAN_BYTES, LARGE_BYTES = 9_000, 2_000_000
FAILURES = {"exception": 40, "interrupt": 30, "memory": 14, "corpus": 16}

_WORDS = """adapter align attention audio batch block buffer cache caption checkpoint cluster config context corpus data
decoder depth device embedding encoder expert feature filter frame fusion gate graph head hidden image index input label
latent layer length loader mask merge metric model module noise norm optimizer output patch policy pool prompt query
reward router sample scale scheduler seed sequence shard source split state target teacher text token tokenizer vision
vocabulary warmup weight window worker""".split()  # noqa: SIM905
_VERBS = ("Loading", "Building", "Using", "Setting up", "Found", "Saving", "Preparing", "Initialized", "Wrapping")
_METRICS = ("lr", "grad_norm", "acc", "ppl", "tokens/s", "MFU (%)", "mem", "time", "data_time", "kl", "reward")
_RECORDS = (
    "{text}",
    "{time:%Y-%m-%d %H:%M:%S},{ms:03} - root - INFO - {text}",
    "{time:%m/%d/%Y %H:%M:%S} - INFO - __main__ - {text}",
    "[{time:%Y-%m-%d %H:%M:%S},{ms:03}] [INFO] [{word}.py:{line}:{word}] {text}",
    "[INFO|{word}.py:{line}] {time:%Y-%m-%d %H:%M:%S},{ms:03} >> {text}",
    "[Rank {rank}] {text}",
)
_WARNINGS = (
    "{glog} torch/distributed/run.py:792] Setting OMP_NUM_THREADS environment variable for each process to be 1 in "
    "default, to avoid your system being overloaded, please further tune the variable for optimal performance in your "
    "application as needed.",
    "[rank{rank}]:[W{time:%m%d %H:%M:%S}.{pid} ProcessGroupNCCL.cpp:4454] [PG ID 0 PG GUID 0 Rank {rank}]  using GPU "
    "{rank} to perform barrier as devices used by this process are currently unknown. This can potentially cause a "
    "hang if this rank to GPU mapping is incorrect.",
    "slurmstepd: error: couldn't chdir to `/{word}': No such file or directory: going to /tmp instead",
    "{site}/torch/utils/checkpoint.py:{line}: FutureWarning: `torch.cpu.amp.autocast(args...)` is deprecated. Please "
    "use `torch.amp.autocast('cpu', args...)` instead.\n  with torch.enable_grad(), device_autocast_ctx:",
    "{site}/transformers/{word}.py:{line}: UserWarning: `{word}` is set, but is not used in this mode.\n"
    "  warnings.warn(",
    "{host}:{pid}:{pid} [{rank}] NCCL INFO Bootstrap : Using hsn0:10.1.{rank}.7<0>\nNCCL version 2.21.5+cuda12.4\n"
    "{host}:{pid}:{pid} [{rank}] NCCL INFO NET/IB : No device found.",
    "\x1b[34m\x1b[1mwandb\x1b[0m: Run data is saved locally in \x1b[35m{home}/wandb/run-{pid}-{word}\x1b[0m",
)
_EXCEPTIONS = (
    "KeyError: '{word}'",
    "AttributeError: 'NoneType' object has no attribute '{word}'",
    "TypeError: forward() got an unexpected keyword argument '{word}'",
    "ValueError: too many values to unpack (expected {rank})",
    "FileNotFoundError: [Errno 2] No such file or directory: '{home}/{word}.json'",
    "ModuleNotFoundError: No module named '{word}'",
    "RuntimeError: mat1 and mat2 shapes cannot be multiplied ({line}x768 and 1024x{ms})",
)
_OUT_OF_MEMORY = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {line}.00 MiB. GPU {rank} has a total capacity of "
    "79.15 GiB of which 3.{ms} MiB is free. Including non-PyTorch memory, this process has 79.10 GiB memory in use. Of "
    "the allocated memory 76.{ms} GiB is allocated by PyTorch, and {line}.50 MiB is reserved by PyTorch but "
    "unallocated. If reserved but unallocated memory is large try setting "
    "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to avoid fragmentation."
)
_TORCHRUN_REPORT = """\
{glog} torch/distributed/elastic/multiprocessing/api.py:897] Sending process {pid} closing signal SIGTERM
{glog} torch/distributed/elastic/multiprocessing/api.py:869] failed (exitcode: 1) local_rank: 0 (pid: {pid}) of binary
Traceback (most recent call last):
  File "{home}/env/bin/torchrun", line 8, in <module>
    sys.exit(main())
  File "{site}/torch/distributed/run.py", line 918, in main
    run(args)
  File "{site}/torch/distributed/run.py", line 909, in run
    elastic_launch(
  File "{site}/torch/distributed/launcher/api.py", line 269, in launch_agent
    raise ChildFailedError(
torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
============================================================
train.py FAILED
------------------------------------------------------------
Failures:
  <NO_OTHER_FAILURES>
------------------------------------------------------------
Root Cause (first observed failure):
[0]:
  time      : {time:%Y-%m-%d_%H:%M:%S}
  host      : {host}
  rank      : 0 (local_rank: 0)
  exitcode  : 1 (pid: {pid})
  error_file: <N/A>
  traceback : To enable traceback see: https://pytorch.org/docs/stable/elastic/errors.html
============================================================
srun: error: {host}: task 0: Exited with exit code 1
"""


class Project:
    """One code base, whose jobs share their wording, paths and formats."""

    def __init__(self, seed: int) -> None:
        self._draw = draw = random.Random(seed)
        self.home = f"/scratch/{self._name()}/{self._name()}"
        self.site = f"{self.home}/env/lib/python3.{draw.randint(9, 12)}/site-packages"
        self.record = draw.choice(_RECORDS)
        self.counter = draw.choice(
            ("Step: {step}", "epoch {epoch} iter {step}/{total}", "{{'epoch': {epoch}.{ms}", "Epoch [{epoch}][{step}]")
        )
        self.metrics = {name: draw.randint(2, 9) for name in ("loss", *draw.sample(_METRICS, draw.randint(1, 6)))}
        self.has_bars = draw.random() < 0.5
        self.warnings = draw.sample(_WARNINGS, draw.randint(2, 5))
        self.options = [self._name() for _ in range(draw.randint(15, 80))]
        self.messages = [f"{draw.choice(_VERBS)} {self._name(' ', 6)}" for _ in range(60)]
        self.frames = [self._frame() for _ in range(60)]

    def _name(self, joint: str = "_", most: int = 3) -> str:
        return joint.join(self._draw.sample(_WORDS, self._draw.randint(1, most)))

    def _frame(self) -> str:
        folder = self._draw.choice((self.home, self.home, f"{self.site}/torch/nn", f"{self.site}/transformers"))
        call = f"self.{self._name()}({self._name(', ')})"
        code = f"    {self._name()} = {call}"
        marks = "" if self.site.endswith(("9/site-packages", "10/site-packages")) else "^" * len(call)
        place = f'  File "{folder}/{self._name()}.py", line {self._draw.randint(9, 1900)}, in {self._name()}'
        return "\n".join(filter(str.strip, [place, code, marks.rjust(len(code))]))


class Job:
    """One run of a project."""

    def __init__(self, project: Project, draw: random.Random) -> None:
        self._project, self._draw = project, draw
        self._time = datetime(2026, 1, 1) + timedelta(seconds=draw.randrange(9_000_000))
        self._host = f"nid{draw.randrange(7000):06}"

    def log(self, size: int, stream: Stream, failure: str | None, corpus: Sequence[str]) -> bytes:
        """Returns a log of about this size. It is larger if its failure alone needs more."""
        ranks = self._draw.choice([count for count in (1, 2, 4, 8, 16, 32) if count == 1 or count * 2000 < size])
        finished = "Training completed\n" if self._draw.random() < 0.6 else ""
        ending = (self._failure(failure, ranks, corpus) if failure else finished).encode()
        parts, room = [], size - len(ending)
        for text in self._output(stream, ranks):
            if (room := room - len(part := text.encode())) < 0:
                break
            parts.append(part)
        return b"".join([*parts, b"\n", ending])

    def _fill(self, template: str, rank: int = 0, **more: object) -> str:
        draw, project = self._draw, self._project
        self._time += timedelta(seconds=draw.randrange(4))
        pid, ms, line, word = (
            draw.randrange(999, 299_999),
            draw.randrange(999),
            draw.randrange(999),
            draw.choice(_WORDS),
        )
        glog = f"W{self._time:%m%d %H:%M:%S}.{ms:03}000 {pid}" if "{glog}" in template else ""
        places = {"home": project.home, "site": project.site, "host": self._host}
        values = {"time": self._time, "pid": pid, "ms": ms, "line": line, "word": word, "glog": glog, **places, **more}
        return template.format(rank=rank, **values)

    def _record(self, text: str, rank: int = 0) -> str:
        return self._fill(self._project.record, rank, text=text, word="trainer", line=len(text[:9]) * 37) + "\n"

    def _value(self) -> object:
        draw = self._draw
        path = f"{self._project.home}/{draw.choice(_WORDS)}-{draw.getrandbits(24):x}"
        return draw.choice(
            (True, False, None, draw.randrange(5000), round(draw.random(), 4), draw.choice(_WORDS), path)
        )

    def _output(self, stream: Stream, ranks: int) -> Iterator[str]:
        draw, project = self._draw, self._project
        if stream != "out":
            yield from (self._fill(warning, rank) + "\n" for warning in project.warnings for rank in range(ranks))
        if stream != "err":
            yield self._fill("START TIME: {time:%c}\nrunning on {host}, in {home}\n")
            yield from (f"[Rank {rank}] World size: {ranks}, device: cuda:{rank % 4}\n" for rank in range(ranks))
            options = [f"{name}={self._value()!r}" for name in project.options]
            if len(options) % 2:
                yield from (self._record(f"Namespace({', '.join(options)})", rank) for rank in range(ranks))
            else:
                yield from (f"  {option},\n" for option in options)
            for message in draw.sample(project.messages, draw.randint(8, 30)):
                text = f"{message}: {self._value()}" if len(message) % 2 else f"{message}..."
                yield from (self._record(text, rank) for rank in range(draw.choice((1, ranks))))
        yield from self._training(stream, ranks)

    def _training(self, stream: Stream, ranks: int) -> Iterator[str]:
        draw, project = self._draw, self._project
        total = draw.randrange(200, 5000)
        for count in range(10**9):
            epoch, step = divmod(count, total)
            if stream == "err" or (stream == "both" and project.has_bars):
                bar = f"{100 * step // total:3}%|{'█' * (10 * step // total):10}| {step}/{total}"
                clock = f"{step // 60:02}:{step % 60:02}<{(total - step) // 60:02}:{(total - step) % 60:02}"
                yield f"\r{bar} [{clock}, {draw.uniform(1, 12):5.2f}it/s]" + ("\n" if step % 10 == 9 else "")
                if stream == "err" or step % 10 != 9:
                    continue
            figures = (f"{name}: {round(draw.uniform(0, 12), places)}" for name, places in project.metrics.items())
            counter = project.counter.format(step=step, epoch=epoch, total=total, ms=step % 100)
            yield self._record(" | ".join([counter, *figures]))
            if draw.random() < 0.02:
                yield self._record(f"{draw.choice(project.messages)}: {self._value()}")
            if stream == "both" and draw.random() < 0.002:
                yield from (self._fill(project.warnings[-1], rank) + "\n" for rank in range(ranks))

    def _failure(self, kind: str, ranks: int, corpus: Sequence[str]) -> str:
        draw, project = self._draw, self._project
        if kind == "corpus":
            return draw.choice(corpus)
        message = {"exception": draw.choice(_EXCEPTIONS), "interrupt": "KeyboardInterrupt", "memory": _OUT_OF_MEMORY}
        top = f'Traceback (most recent call last):\n  File "{project.home}/train.py", line 311, in <module>\n    main()'
        stack = "\n".join([top, *draw.sample(project.frames, draw.randint(2, 14)), ""])
        if ranks == 1:
            return stack + self._fill(message[kind]) + "\n"
        word = draw.choice(_WORDS)
        tracebacks = "".join(
            f"[rank{rank}]: {line}\n"
            for rank in draw.sample(range(ranks), min(ranks, RANKS_PER_NODE))
            for line in (stack + self._fill(message[kind], rank, word=word)).splitlines()
        )
        return tracebacks if kind == "interrupt" else tracebacks + self._fill(_TORCHRUN_REPORT)


def _jobs(draw: random.Random) -> Iterator[Job]:
    projects = [Project(seed) for seed in range(PROJECTS)]
    while True:
        yield Job(draw.choice(projects), draw)


def _failure(draw: random.Random) -> str:
    return draw.choices(list(FAILURES), list(FAILURES.values()))[0]


def write_mixed(folder: Path, count: int, corpus: Sequence[str]) -> None:
    """Writes logs of every size, a third of them failed. Two in three belong to a job's pair of .out and .err."""
    draw = random.Random(1)
    spread = math.log(LARGE_BYTES / MEDIAN_BYTES) / NormalDist().inv_cdf(0.99)
    sizes = [int(MEDIAN_BYTES * math.exp(spread * NormalDist().inv_cdf((n + 0.5) / count))) for n in range(count)]
    draw.shuffle(sizes)
    jobs = _jobs(draw)
    for number in range(count // 3):
        pair, single = next(jobs), next(jobs)
        files: tuple[tuple[str, Job, Stream, bool], ...] = (
            (f"slurm-{2 * number}.out", pair, "out", False),
            (f"slurm-{2 * number}.err", pair, "err", number % 2 == 0),
            (f"slurm-{2 * number + 1}.out", single, "both", number % 2 == 1),
        )
        for name, job, stream, fails in files:
            (folder / name).write_bytes(job.log(sizes.pop(), stream, _failure(draw) if fails else None, corpus))


def write_failed(folder: Path, count: int, size: int, corpus: Sequence[str]) -> None:
    draw = random.Random(2)
    for number, job in zip(range(count), _jobs(draw), strict=False):
        (folder / f"slurm-{number}.out").write_bytes(job.log(size, "both", _failure(draw), corpus))


def training_log(size: int) -> bytes:
    """Returns the output of healthy jobs, one from each project."""
    draw = random.Random(3)
    return b"".join(Job(Project(seed), draw).log(size // PROJECTS, "both", None, ()) for seed in range(PROJECTS))
