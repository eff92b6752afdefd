import random
import sys
import tracemalloc

import pytest
from corpus_cases import CASES

from ddp_watch.analyzer.diagnosing.catalog import Catalog, load_catalog
from ddp_watch.analyzer.reading.anchors import PortableFinder, best_finder
from ddp_watch.analyzer.reading.excerpts import BLOCK_BYTES, ExcerptCollector
from ddp_watch.analyzer.stream import Analyzer, diagnose_bytes
from ddp_watch.signatures.loader import load_rules

FAILURE = b"RuntimeError: Address already in use\n"
FILLER = b"reading the next shard of the data set, please wait a little while\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("seed", range(3))
def test_chunk_boundaries_change_nothing(seed, encoding):
    chance = random.Random(seed)
    logs = [case.log + FILLER.decode() * chance.randrange(3000) for case in chance.sample(CASES, 12)]
    data = "".join(logs).encode(encoding)
    analyzer = Analyzer()
    position = 0
    while position < len(data):
        size = chance.choice([1, 7, 4095, 70_001])
        analyzer.feed(data[position : position + size])
        position += size
    assert analyzer.finish() == diagnose_bytes(data)


@pytest.mark.parametrize("overhang", range(0, len(FAILURE) + 4, 4))
def test_message_across_a_block_boundary_is_found_on_its_line(overhang):
    before = (FILLER * 9000)[: BLOCK_BYTES - overhang - 1] + b"\n"
    diagnosis = diagnose_bytes(before + FAILURE + FILLER * 9000)
    assert (diagnosis.cause, diagnosis.evidence[0].line) == ("port-in-use", before.count(b"\n") + 1)


def test_failure_is_found_in_the_middle_of_endless_warnings():
    warnings = b"".join(b"WARNING sample %d skipped after a DecodeError\n" % number for number in range(40_000))
    assert diagnose_bytes(warnings + FAILURE + warnings).cause == "port-in-use"


@pytest.mark.parametrize("separator", [b"\n", b" "], ids=["every-line-an-error", "one-endless-line"])
def test_memory_stays_flat(separator):
    chunk = (b"gpu3:1:2 [0] NCCL WARN Connection closed by remote peer" + separator) * 4000
    analyzer = Analyzer()
    tracemalloc.start()
    try:
        for _ in range(300):
            analyzer.feed(chunk)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * BLOCK_BYTES < 300 * len(chunk) / 10
    assert analyzer.finish().cause == "peer-died"


def test_feeding_can_go_on_after_a_diagnosis():
    analyzer = Analyzer()
    analyzer.feed(FILLER)
    assert analyzer.finish().cause == "none"
    analyzer.feed(FAILURE)
    assert analyzer.finish() == diagnose_bytes(FILLER + FAILURE)


@pytest.mark.parametrize("exit_code", [1, 137, -6, 0xC0000005])
def test_a_job_known_to_have_failed_is_never_none(exit_code):
    assert Analyzer().finish(exit_code=exit_code).cause != "none"


def test_portable_finder_keeps_the_same_excerpts(cases):
    data = b"".join(case.log.encode() + FILLER * (10 if n % 10 else 300) for n, case in enumerate(cases))
    collectors = [
        ExcerptCollector(catalog.finder) for catalog in (load_catalog(), Catalog(load_rules(), PortableFinder))
    ]
    for collector in collectors:
        collector.feed(data)
    assert collectors[0].excerpts() == collectors[1].excerpts()


def test_portable_finder_is_used_without_hyperscan(monkeypatch):
    monkeypatch.setitem(sys.modules, "hyperscan", None)
    assert best_finder([b"a(b", b"zzzz"]).present(b"x a(b") == [b"a(b"]
