import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
import tarfile
import zipfile

import pytest
from batch.samples import HEALTHY, NO_NCCL, OUT_OF_MEMORY, causes, triage

from ddp_watch.analyzer.reading import unpacking

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}
MEMBERS = {
    "a/one.log": NO_NCCL.encode(),
    "two.log.gz": gzip.compress(OUT_OF_MEMORY.encode()),
    "w.bin": bytes(range(256)),
}


def tar_of(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(content), 86_400
            archive.addfile(info, io.BytesIO(content))
    return packed.getvalue()


def zip_of(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.fixture
def logs(box):
    (box.folder / "logs").mkdir()
    return box.folder / "logs"


def test_every_compression_is_read_and_a_truncated_file_stops_nothing(box, logs):
    for suffix, pack in PACKERS.items():
        packed = pack((HEALTHY + NO_NCCL).encode())
        (logs / f"whole.{suffix}").write_bytes(packed)
        (logs / f"cut.{suffix}").write_bytes(packed[:-20])
    result = triage(box, "--json", "logs")
    assert causes(result) == {f"logs/whole.{suffix}": "backend-unavailable" for suffix in PACKERS}
    assert (result.code, result.err.count("truncated or damaged")) == (1, 4)


@pytest.mark.parametrize("name", ["all.tar", "all.tar.zst", "all.zip"])
def test_archives_are_opened_one_level_deep(box, logs, name):
    members = {**MEMBERS, "inner.tar.gz": gzip.compress(tar_of(MEMBERS)), "inner.zip": zip_of(MEMBERS)}
    packed = zip_of(members) if "zip" in name else tar_of(members)
    (logs / name).write_bytes(zstd.compress(packed) if "zst" in name else packed)
    result = triage(box, "--json", "logs")
    assert causes(result) == {f"logs/{name}::a/one.log": "backend-unavailable", f"logs/{name}::two.log.gz": "gpu-oom"}
    assert (result.code, result.err) == (0, "ddp-watch: skipped 3 binary files\n")


def test_a_tar_streams_from_a_pipe(box):
    process = box.spawn(["ddp-watch", "triage", "--json", "-"], stdin=subprocess.PIPE)
    row = json.loads(box.finish(process, gzip.compress(tar_of(MEMBERS))).out.splitlines()[0])
    assert (row["path"], row["modified"]) == ("-::a/one.log", "1970-01-02T00:00:00+00:00")


@pytest.mark.torch
def test_a_checkpoint_is_no_archive(box, logs):
    import torch

    torch.save(torch.ones(3), logs / "last.pth.tar")
    assert triage(box, "logs").err.splitlines()[0] == "ddp-watch: skipped 1 binary file"


def test_a_bomb_is_refused_and_a_repetitive_log_is_not(box, logs, monkeypatch):
    monkeypatch.setattr(unpacking, "_ALWAYS_ALLOWED_BYTES", 1 << 20)  # The forked ddp-watch inherits this.
    (logs / "bomb.xz").write_bytes(lzma.compress(b"a" * (4 << 20), preset=1) * 2000)
    repeated = gzip.compress(b"[W101 09:00:00.0 reducer.cpp:1] Warning: a line that never changes\n" * 50_000)
    (logs / "stuck.gz").write_bytes(repeated * 9 + gzip.compress(NO_NCCL.encode()))
    result = triage(box, "--json", "logs")
    assert causes(result) == {"logs/stuck.gz": "backend-unavailable"}
    assert (result.code, "bomb.xz: refused, since it expands more than 1000 times" in result.err) == (1, True)


def test_a_runs_journal_is_not_taken_for_a_second_failure(box, logs):
    for name in ("attempt-1.log", "attempt-1.journal"):
        (logs / name).write_text(NO_NCCL)
    assert list(causes(triage(box, "--json", "logs"))) == ["logs/attempt-1.log"]
    assert list(causes(triage(box, "--json", "logs/attempt-1.journal"))) == ["logs/attempt-1.journal"]


def test_only_a_runs_own_debug_log_is_left_out(box, logs):
    for folder in ("20260101-120000-ab_12xyz", "wandb"):
        (logs / folder).mkdir()
        (logs / folder / "debug.log").write_text(NO_NCCL)
    assert list(causes(triage(box, "--json", "logs"))) == ["logs/wandb/debug.log"]


def test_globs_choose_files_folders_and_members(box, logs):
    for name in ("a.log", "a.txt", "run/b.log", "run/wandb/c.log", ".cache/d.log"):
        (logs / name).parent.mkdir(exist_ok=True)
        (logs / name).write_text(HEALTHY)
    (logs / "old.tar").write_bytes(tar_of(MEMBERS))
    found = causes(triage(box, "--json", "--include", "*.log", "--exclude", "wandb", "logs"))
    assert list(found) == ["logs/a.log", "logs/old.tar::a/one.log", "logs/run/b.log"]


def test_urls_are_inputs(box, logs):
    (logs / "a.log").write_text(NO_NCCL)
    (box.folder / "all.zip").write_bytes(zip_of({"run/b.log": OUT_OF_MEMORY}))
    result = triage(box, "--json", logs.as_uri(), "zip://run::all.zip", "nowhere://logs")
    assert causes(result) == {f"{logs.as_uri()}/a.log": "backend-unavailable", "zip://run/b.log::all.zip": "gpu-oom"}
    assert (result.code, result.err.startswith("ddp-watch: nowhere://logs: ")) == (1, True)
