import os
import time

import pytest

from ddp_watch.analyzer.follow import Follower, LogFile


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "job.log"
    path.write_bytes(b"old\n")
    return path


@pytest.fixture
def follower(log):
    follower = Follower([str(log.parent / "*.log")])
    yield follower
    follower.close()


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def read(follower, **options):
    return b"".join(follower.read(**options))


def test_only_new_whole_lines_are_read(log, follower):
    append(log, b"one\ntw")
    assert read(follower) == b"one\n"
    append(log, b"o\nthr")
    assert read(follower, partial_lines=True) == b"two\nthr\n"
    assert read(follower, partial_lines=True) == b""


@pytest.mark.parametrize("content", [b"a\n", b"longer than before\n", b"old\n"], ids=["shorter", "longer", "the-same"])
def test_a_file_that_is_written_again_is_read_from_its_start(log, follower, content):
    log.write_bytes(content)
    os.utime(log, (1, 2))  # As after a write, however coarse the clock is.
    assert read(follower) == content


def test_a_file_that_takes_the_place_of_another_is_read_from_its_start(log, follower):
    log.with_suffix(".new").write_bytes(b"the next run\n")
    log.with_suffix(".new").replace(log)
    assert read(follower) == b"the next run\n"


def test_an_added_file_is_read_from_its_offset_with_its_label(log, follower):
    log.with_suffix(".txt").write_bytes(b"skipped\nkept\n")
    follower.add(LogFile(log.with_suffix(".txt"), 8, "[rank1]:"))
    assert read(follower) == b"[rank1]:kept\n"


@pytest.mark.parametrize("partial_lines", [False, True])
def test_no_line_is_cut_between_blocks(log, follower, partial_lines):
    lines = b"step 1 loss 0.5000\n" * 150_000
    append(log, lines)
    assert read(follower, partial_lines=partial_lines) == lines


def test_a_change_ends_the_wait(log, follower):
    follower.wait(0)
    append(log, b"new\n")
    started = time.monotonic()
    follower.wait(30)
    assert time.monotonic() - started < 20
