"""The dumps of torch's flight recorder."""

import gzip
import json
import os
import pickle
import shutil

import pytest
from harness import FORKING, job


def dump(*calls, members="[0, 1, 2]"):
    """Each call is a name, with `@GROUP` if it is not the default group's, and with `!` if it is unfinished."""
    entries = []
    for call in calls:
        name, _, group = call.rstrip("!").partition("@")
        described = (group, "undefined") if group else ("0", "default_pg")
        entries.append({
            "process_group": described,
            "collective_seq_id": 1 + sum(one["process_group"] == described for one in entries),
            "profiling_name": f"nccl:{name}",
            "input_sizes": [[8]],
            "retired": not call.endswith("!"),
            "state": "scheduled" if call.endswith("!") else "completed",
            "frames": [{"filename": "train.py", "line": 10 + len(entries)}],
        })  # fmt: skip
    return {"version": "2.10", "pg_config": {"0": {"ranks": members}}, "entries": entries}


def write(box, dumps, encode=pickle.dumps, ending=""):
    (box.folder / "dumps").mkdir()
    for rank, one in enumerate(dumps):
        (box.folder / f"dumps/trace_{rank}{ending}").write_bytes(encode(one))


def triage(box, *arguments):
    return [json.loads(line) for line in box.run("triage", "--json", *arguments).out.splitlines()]


@pytest.mark.torch
def test_the_real_dumps_of_a_deadlock_as_pickles_and_as_json(box):
    body = """
        dist.init_process_group("gloo")
        rank, native = dist.get_rank(), torch._C._distributed_c10d
        dist.all_reduce(torch.ones(3))
        dist.barrier(async_op=True) if rank else dist.all_reduce(torch.ones(3), async_op=True)
        open(f"dumps/trace_{rank}", "wb", 0).write(native._dump_fr_trace())
        open(f"dumps/trace_{rank}.json", "wb", 0).write(native._dump_fr_trace_json())
        while len(os.listdir("dumps")) < 4: time.sleep(0.1)
        os._exit(0)"""
    box.write("train.py", job(body))
    (box.folder / "dumps").mkdir()
    box.finish(box.spawn([*FORKING, "train.py"]))
    rows = triage(box, "dumps")
    found = [(row["path"], row["cause"], row["rank"]) for row in rows]
    assert found == [(f"dumps/trace_*{ending}", "collective-mismatch", 1) for ending in ("", ".json")]
    assert "number 2: rank 1 in barrier at " in rows[0]["summary"] and "train.py:7" in rows[0]["summary"]


@pytest.mark.parametrize(
    ("ranks", "cause", "rank", "words"),
    [
        (["all_reduce"] * 3, "none", None, "no collective is unfinished"),
        (["all_reduce!", "broadcast!", "all_reduce!"], "collective-mismatch", 1, "ranks 0, 2 in all_reduce"),
        (["gather scatter!", "gather scatter!", "gather"], "collective-timeout", 2, "(scatter at train.py:11)"),
        (["gather!", "scatter@1!", "scatter@1 gather!"], "collective-timeout", 1, "Rank 1 was itself waiting"),
        (["gather", "", "gather"], "collective-timeout", 1, "may only have been taken at different times"),
        (["gather!", "scatter@1 scatter@1!", "scatter@1"], "collective-timeout", 2, "Rank 2 had not reached"),
        (["gather!"] * 3, "collective-timeout", None, "All 3 ranks began"),
        (["gather!"] * 2, "collective-timeout", None, "there is no dump of rank 2"),
        ([""] * 3, "unknown", None, "lists no collective"),
    ],
)
def test_what_the_ranks_collectives_show(box, ranks, cause, rank, words):
    write(box, [dump(*calls.split()) for calls in ranks])
    (row,) = triage(box, "dumps")
    assert (row["cause"], row["rank"]) == (cause, rank) and words in row["summary"]


def test_dumps_that_do_not_list_the_members_are_not_taken_for_all(box):
    write(box, [dump("gather!", members="[]")] * 2)
    assert "Look for a rank that has none" in triage(box, "dumps")[0]["summary"]


@pytest.mark.parametrize("archive", [None, "gztar", "zip"])
def test_dumps_are_joined_when_compressed_in_archives_and_from_the_database(box, archive):
    write(box, [dump("gather!"), dump("gather!"), dump()], lambda one: gzip.compress(pickle.dumps(one, 2)), ".gz")
    path = shutil.make_archive(box.folder / "all", archive, box.folder / "dumps") if archive else "dumps"
    (row,) = triage(box, "--db", "results.db", path)
    assert row["path"].endswith("trace_*.gz") and row["rank"] == 2
    assert triage(box, "--db", "results.db", path) == [row]


def test_what_a_pickle_names_is_not_run(box):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    write(box, [{**dump("gather"), "more": MakesAFolder()}])
    result = box.run("triage", "dumps")
    assert result.code == 1 and "trace_0: refused, since this pickle holds more than plain data" in result.err
    assert not (box.folder / "ran").exists()


@pytest.mark.parametrize(
    ("broken", "words"),
    [(pickle.dumps(dump("gather"))[:-20], "truncated or damaged"), (b'{"pg_config": 3}', "a form that is not known")],
    ids=["truncated", "another-form"],
)
def test_a_damaged_dump_is_reported_and_the_others_are_read(box, broken, words):
    write(box, [dump("gather!"), dump("scatter!")])
    (box.folder / "dumps/trace_2").write_bytes(broken)
    result = box.run("triage", "dumps")
    assert result.code == 1 and words in result.err and "collective-mismatch" in result.out
