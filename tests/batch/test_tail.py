import json
import os
import shutil

import pytest
from batch.samples import HEALTHY, NO_NCCL, OUT_OF_MEMORY, PEER_GONE
from harness import eventually

from ddp_watch.tail import live_log, loop


class Follower:
    def __init__(self, box):
        self._box, self._fences, self.folder = box, 0, box.folder / "logs"
        self.folder.mkdir()

    def start(self, *options):
        with open(self._box.folder / "reported", "ab") as reported:
            self.process = self._box.spawn(["ddp-watch", "tail", "--json", *options, "logs"], stdout=reported)

    def append(self, name, text):
        with open(self.folder / name, "a") as file:
            file.write(text)

    def _rows(self):
        return [json.loads(line) for line in (self._box.folder / "reported").read_text().split("\n")[:-1]]

    def reported(self):
        """Returns the failures reported so far. Later failures in other files show that all has been read."""
        for _ in range(3):
            self._fences += 1
            self.append(f"fence{self._fences}", NO_NCCL)
            eventually(lambda: any(row["path"].endswith(f"fence{self._fences}") for row in self._rows()))
        rows = [row for row in self._rows() if "fence" not in row["path"]]
        return [(row["path"].removeprefix("logs/"), row["cause"], row["evidence"][0]["line"]) for row in rows]


@pytest.fixture
def tail(box, monkeypatch):
    """The follower is a fork of this process, so it inherits pauses that are a fifth as long."""
    for module, name in ((loop, "_TICK_SECONDS"), (live_log, "_QUIET_SECONDS"), (live_log, "_MAX_DELAY_SECONDS")):
        monkeypatch.setattr(module, name, getattr(module, name) / 5)
    return Follower(box)


def test_a_failure_is_reported_once_and_a_later_one_too(tail):
    tail.start()
    tail.append("a.log", HEALTHY)
    assert tail.reported() == []
    tail.append("a.log", OUT_OF_MEMORY)
    assert tail.reported() == [("a.log", "gpu-oom", 30)]
    tail.append("a.log", PEER_GONE)
    assert len(tail.reported()) == 1
    tail.append("a.log", HEALTHY + OUT_OF_MEMORY)
    assert tail.reported()[1:] == [("a.log", "gpu-oom", 61)]


@pytest.mark.parametrize("rotate", [shutil.move, shutil.copy], ids=["rename", "copy-and-truncate"])
def test_rotation_repeats_nothing_and_loses_nothing(tail, rotate):
    tail.append("a.log", HEALTHY + OUT_OF_MEMORY)
    tail.start()
    assert len(tail.reported()) == 1
    rotate(tail.folder / "a.log", tail.folder / "a.log.1")
    (tail.folder / "a.log").write_text(NO_NCCL)
    assert tail.reported()[1:] == [("a.log", "backend-unavailable", 1)]


@pytest.mark.parametrize("copied", [0, 200], ids=["empty", "partly-written"])
def test_a_copy_that_is_seen_before_it_is_complete_repeats_nothing(tail, copied):
    text = HEALTHY + OUT_OF_MEMORY
    tail.append("a.log", text)
    tail.start()
    assert len(tail.reported()) == 1
    for part in (text[:copied], text[copied:]):
        tail.append("a.log.1", part)
        assert len(tail.reported()) == 1
    (tail.folder / "a.log").write_text(NO_NCCL)
    assert tail.reported()[1:] == [("a.log", "backend-unavailable", 1)]


def test_a_numbered_log_that_only_begins_like_another_is_its_own(tail):
    tail.append("a.log", HEALTHY * 2)
    tail.start()
    tail.append("a.log.1", HEALTHY)
    assert tail.reported() == []
    tail.append("a.log.1", OUT_OF_MEMORY)
    assert tail.reported() == [("a.log.1", "gpu-oom", 30)]


def test_a_writer_that_goes_on_at_its_old_offset_after_a_truncation(tail):
    with open(tail.folder / "a.log", "wb", buffering=0) as writer:
        writer.write(HEALTHY.encode() * 20)
        tail.start()
        assert tail.reported() == []
        os.truncate(writer.name, 0)
        writer.write(OUT_OF_MEMORY.encode())
    assert tail.reported() == [("a.log", "gpu-oom", 1)]


def test_it_resumes_where_it_was_killed(tail):
    tail.append("a.log", OUT_OF_MEMORY)
    tail.append("b.log", HEALTHY)
    tail.start()
    assert len(tail.reported()) == 1
    tail.process.kill()
    tail.process.wait()
    tail.append("b.log", NO_NCCL)
    tail.start()
    assert tail.reported()[1:] == [("b.log", "backend-unavailable", 30)]


def test_new_only_skips_what_was_there(box, tail):
    tail.append("a.log", OUT_OF_MEMORY)
    tail.start("--new-only")
    eventually(lambda: list((box.folder / "state/tail").glob("*.json")))
    tail.append("a.log", NO_NCCL)
    assert tail.reported() == [("a.log", "backend-unavailable", 2)]
