"""Spreads batches of inputs over this machine's cores, or over a Dask cluster."""

import contextlib
import gc
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from ddp_watch.analyzer.diagnosing.catalog import load_catalog
from ddp_watch.analyzer.redact import redact
from ddp_watch.batch.inputs import LogInput
from ddp_watch.batch.work import Outcome, TriageSettings, diagnose_batch, fingerprint
from ddp_watch.extras import how_to_install

Batch = Sequence[LogInput]
Results = Iterator[tuple[Batch, list[Outcome]]]

_MAX_FILES, _MAX_BYTES = 100, 16 << 20
_CONNECT_SECONDS = 15
_LOADED: dict[tuple[Path, ...], str] = {}  # On a Dask worker, the fingerprint that its rules were loaded under.


def usable_cores() -> int:
    """Returns how many cores this process may use. Under Slurm or taskset, that is fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def make_batches(logs: Sequence[LogInput]) -> list[Batch]:
    batches: list[list[LogInput]] = []
    size = 0
    for log in logs:
        if not batches or len(batches[-1]) == _MAX_FILES or size + log.size > _MAX_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(log)
        size += log.size
    return list(batches)


def in_this_process(batches: Sequence[Batch], settings: TriageSettings) -> Results:
    return ((batch, diagnose_batch(batch, settings)) for batch in batches)


@contextlib.contextmanager
def on_cores(batches: Sequence[Batch], settings: TriageSettings, cores: int) -> Iterator[Results]:
    if min(cores, len(batches)) <= 1:
        yield in_this_process(batches, settings)
        return
    # These are slow to import, and one log does not need them.
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor, as_completed
    from concurrent.futures.process import BrokenProcessPool

    pool = ProcessPoolExecutor(min(cores, len(batches)), initializer=_start_worker)
    futures = {pool.submit(diagnose_batch, batch, settings): batch for batch in batches}

    def results() -> Results:
        for future in as_completed(futures):
            batch = futures.pop(future)
            is_lost = isinstance(future.exception(), BrokenProcessPool)
            yield batch, _not_read(batch, "a worker process was killed") if is_lost else future.result()

    try:
        yield results()
    finally:
        if futures:
            for worker in multiprocessing.active_children():
                worker.kill()  # It may be gigabytes from the end of its file.
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    gc.freeze()  # The rules stay, so the collector need not look at them again and again.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _not_read(batch: Batch, reason: str) -> list[Outcome]:
    return [Outcome(problems=[f"{log.path}: not read, since {reason}"], is_final=False) for log in batch]


@contextlib.contextmanager
def on_dask(batches: Sequence[Batch], settings: TriageSettings, address: str) -> Iterator[Results]:
    """Runs the batches on a Dask cluster. Dask itself repeats the batches of a worker that is lost."""
    try:
        import distributed
    except ImportError:
        raise click.ClickException(f"--scheduler needs Dask: {how_to_install('dask')}") from None
    try:
        # A client that fails on its address takes half a minute to clean up.
        distributed.comm.get_address_host_port(address)
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise click.ClickException(redact(f"cannot reach the scheduler at {address}: {error}")) from None
    with client:
        if not client.nthreads():
            click.echo("ddp-watch: waiting for a Dask worker", err=True)
        expected = fingerprint(settings)
        futures = {
            client.submit(_on_worker, _OpaqueBatch(batch), settings, expected, pure=False): batch for batch in batches
        }

        def results() -> Results:
            for future in distributed.as_completed(list(futures), loop=client.loop):
                batch = futures.pop(future)
                try:
                    outcomes = future.result()
                except Exception as error:
                    outcomes = _not_read(batch, f"its worker failed: {error}")
                yield batch, outcomes

        yield results()


class _OpaqueBatch:
    """Keeps Dask from searching every input for tasks of its own."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch


def _on_worker(opaque: _OpaqueBatch, settings: TriageSettings, expected: str) -> list[Outcome]:
    fingerprint.cache_clear()  # The worker outlives the rule files.
    if fingerprint(settings) != expected:
        return _not_read(opaque.batch, "its worker has other rules, or another version of ddp-watch")
    if _LOADED.setdefault(settings.rules, expected) != expected:
        load_catalog.cache_clear()
        _LOADED[settings.rules] = expected
    return diagnose_batch(opaque.batch, settings)
