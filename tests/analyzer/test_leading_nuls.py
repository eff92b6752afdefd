"""A log that starts with NULs, as after logrotate's copytruncate, reads like the clean one."""

import os
import random
import struct

import pytest

from ddp_watch.analyzer.follow import Follower, LogFile
from ddp_watch.analyzer.reading.decoding import BinaryLogError
from ddp_watch.analyzer.stream import diagnose_bytes
from ddp_watch.tail.live_log import LiveLog, Position

STEPS = b"".join(b"step %d | loss 0.5\n" % step for step in range(300))
FAILURE = "starting\nKeyError: 'größe'\n"
NO_MEMORY = b"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
BINARY = [random.Random(0).randbytes(9000), b"\x89PNG\r\n and text", struct.pack("<f", 1) * 3000]


@pytest.fixture
def writer(tmp_path):
    with open(tmp_path / "job.log", "wb", buffering=0) as file:
        yield file


@pytest.fixture
def live(writer):
    log = LiveLog(writer.name, (), Position())
    yield log
    log.close()


def reported(live):
    live.read()
    diagnosis = live.new_failure(without_delay=True)
    return diagnosis and (diagnosis.cause, diagnosis.evidence[0].line)


@pytest.mark.parametrize("nuls", [1, 5, 4095, 4096, (1 << 18) - 3, 3_000_001])
def test_a_saved_log(nuls):
    assert diagnose_bytes(bytes(nuls) + FAILURE.encode()) == diagnose_bytes(FAILURE.encode())


@pytest.mark.parametrize("nuls", [8, 5002])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_a_saved_log_in_a_wide_encoding(encoding, nuls):
    log = (STEPS + NO_MEMORY).decode().encode(encoding)
    assert diagnose_bytes(bytes(nuls) + log).evidence == diagnose_bytes(STEPS + NO_MEMORY).evidence


@pytest.mark.parametrize("data", [b"", *BINARY], ids=range(4))
def test_nuls_and_binary_data_are_binary(data):
    with pytest.raises(BinaryLogError):
        diagnose_bytes(bytes(1_000_000) + data)


@pytest.mark.parametrize("is_sparse", [True, False])
def test_a_live_log(writer, live, is_sparse):
    if is_sparse:
        writer.seek(70_000_001)
    else:
        writer.write(bytes(3_000_001))
    writer.write(STEPS + NO_MEMORY)
    assert reported(live) == ("gpu-oom", 301)


def test_a_live_log_that_holds_only_nuls_at_first(writer, live):
    writer.write(bytes(9000))
    assert reported(live) is None
    writer.write(NO_MEMORY)
    assert reported(live) == ("gpu-oom", 1)


def test_live_binary_data_after_nuls_is_skipped(writer, live):
    writer.write(bytes(9000))
    live.read()
    writer.write(BINARY[0] + b"\n" + NO_MEMORY)
    assert reported(live) is None


@pytest.mark.parametrize("is_seen_empty", [True, False])
def test_a_traceback_is_read_across_a_truncation(writer, live, is_seen_empty):
    writer.write(STEPS + b'Traceback (most recent call last):\n  File "fit.py", line 7, in <module>\n')
    live.read()
    os.truncate(writer.name, 0)
    if is_seen_empty:
        live.read()
    writer.write(b"    main()\nKeyError: 3\n")
    live.read()
    diagnosis = live.new_failure(without_delay=True)
    assert (diagnosis.details["location"], diagnosis.evidence[0].line) == ("fit.py:7", 2)


def test_a_truncation_does_not_repeat_a_failure(writer, live):
    writer.write(STEPS + NO_MEMORY)
    assert reported(live) == ("gpu-oom", 301)
    os.truncate(writer.name, 0)
    writer.write(NO_MEMORY)
    assert reported(live) is None
    os.truncate(writer.name, 0)
    writer.write(STEPS + NO_MEMORY)
    assert reported(live) == ("gpu-oom", 301)


def test_a_watched_jobs_file(writer, tmp_path):
    follower = Follower()
    follower.add(LogFile(tmp_path / "job.log", label="0: "))
    writer.write(STEPS)
    list(follower.read())
    os.truncate(writer.name, 0)
    writer.write(b"next\n")
    assert list(follower.read()) == [b"0: next\n"]
    follower.close()
