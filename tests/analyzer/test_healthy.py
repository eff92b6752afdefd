"""Reading only a few lines of a long log gives the answer that reading all its excerpts does."""

import pytest

from ddp_watch.analyzer import stream
from ddp_watch.analyzer.diagnosing import healthy
from ddp_watch.analyzer.stream import diagnose_bytes

STEPS = "".join(f"step {step} | loss {9 / step:.4f}\n" for step in range(1, 700))
SETTINGS = "".join(f"  option_{'x' * (number % 30)} = {number}\n" for number in range(400))
HARMLESS = "cn1:7:7 [0] NCCL INFO NET/IB : No device found.\n"
RULE = '[[rule]]\nid = "site.quota"\ncause = "resource-limit"\nanchors = ["over quota"]\nsummary = "Full."\n'


@pytest.fixture
def parsed_bytes(monkeypatch):
    sizes, parse = [], stream.ParsedExcerpt
    monkeypatch.setattr(stream, "ParsedExcerpt", lambda excerpt: sizes.append(len(excerpt.data)) or parse(excerpt))
    return sizes


@pytest.mark.parametrize("after", ["", SETTINGS, STEPS], ids=["at-the-end", "before-text", "before-steps"])
def test_every_case_gets_the_same_answer(cases, after, monkeypatch):
    logs = {case.name: (STEPS + case.log + after).encode() for case in cases}
    # A log with one of these is never read in part.
    logs = {name: log for name, log in logs.items() if not any(map(log.__contains__, healthy.SIGNS_OF_TROUBLE))}
    in_part = {name: diagnose_bytes(log) for name, log in logs.items()}
    monkeypatch.setattr(stream, "telling_lines", lambda *_: None)
    assert len(logs) > 20 and in_part == {name: diagnose_bytes(log) for name, log in logs.items()}


@pytest.mark.parametrize("repeats", [1, 100], ids=["one-block", "several-blocks"])
def test_little_of_a_healthy_log_is_parsed(parsed_bytes, repeats):
    diagnosis = diagnose_bytes((STEPS * repeats + HARMLESS + STEPS + "Training completed\n").encode())
    assert diagnosis.harmless[0].startswith(f"Line {699 * repeats + 1} is harmless")
    assert diagnosis.evidence[0].line == 699 * (repeats + 1) + 2 and sum(parsed_bytes) < 6000


def test_a_rule_finds_its_context_beyond_those_lines(tmp_path):
    (tmp_path / "site.toml").write_text(RULE + 'near = ["lustre"]\n')
    log = f"{STEPS}mounted lustre\n{SETTINGS[:2000]}\nover quota\n{SETTINGS}"
    assert diagnose_bytes(log.encode(), [tmp_path]).signature == "site.quota"


@pytest.mark.parametrize(("before", "after"), [(STEPS, ""), ("", SETTINGS)], ids=["end", "start"])
@pytest.mark.parametrize(
    "failure",
    [
        "RuntimeEr\x1b[0mror: Address alre\x1b[1mady in u\x1b[0mse\n",
        '{"log": "RuntimeEr\\u0072or: Address alre\\u0061dy in u\\u0073e"}\n',
    ],
    ids=["colours", "json"],
)
def test_a_failure_at_either_end_is_found_though_its_anchors_are_split(before, after, failure):
    assert diagnose_bytes((before + failure + after).encode()).cause == "port-in-use"
