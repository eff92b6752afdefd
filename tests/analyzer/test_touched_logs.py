import os

import pytest

from ddp_watch.analyzer.follow import Follower

OLD = b"run 1\n" + b"RuntimeError: Address already in use\n" * 5


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "job.log"
    path.write_bytes(OLD)
    os.utime(path, (1, 2))
    return path


@pytest.fixture
def read(log):
    follower = Follower([str(log)])
    os.utime(log, (1, 2))  # Reading it has moved the access time, perhaps to within a tick of the test's write.
    yield lambda: b"".join(follower.read())
    follower.close()


@pytest.mark.skipif(os.name == "nt", reason="the times do not tell a touch from a write there")
@pytest.mark.parametrize("is_read_by_another", [False, True])
def test_a_touched_file_gives_only_what_is_added(log, read, is_read_by_another):
    log.touch()
    if is_read_by_another:
        log.read_bytes()
    assert read() == b""
    with log.open("ab") as file:
        file.write(b"new\n")
    assert read() == b"new\n"
    log.touch()
    assert read() == b""


def test_the_same_bytes_written_again_are_read_once(log, read):
    log.write_bytes(OLD)
    assert read() == OLD
    assert read() == b""


def test_a_file_with_another_beginning_is_read_even_if_it_was_touched(log, read):
    log.write_bytes(OLD.replace(b"run 1", b"run 2"))
    log.touch()
    assert read() == OLD.replace(b"run 1", b"run 2")


def test_an_equal_file_that_takes_its_place_is_read(log, read):
    log.with_suffix(".new").write_bytes(OLD)
    log.with_suffix(".new").replace(log)
    log.touch()
    assert read() == OLD
