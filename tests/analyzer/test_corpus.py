import re

import pytest
from corpus_cases import CASES

from ddp_watch.signatures.loader import BUILT_IN, load_rules
from ddp_watch.signatures.rule_files import read_rule_file

RULES = {rule.id: rule for rule in load_rules().rules}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_log_gets_its_expected_diagnosis(case):
    diagnosis = case.diagnose()

    assert case.origin in ("captured", "written")
    assert list(case.mismatches(diagnosis)) == []
    if case.cause != "none":
        assert diagnosis.advice
        # A signal that only the caller saw has no line in the log.
        assert diagnosis.evidence or (case.exit_code and not diagnosis.details["exit"].isdigit())
    lines = case.log.split("\n")
    for evidence in diagnosis.evidence:
        assert evidence.text.strip(".").split()[-1] in " ".join(lines[evidence.line - 1 : evidence.line + 3])


def test_every_rule_is_exercised():
    exercised = {case.signature for case in CASES}.union(*(case.harmless for case in CASES))
    assert sorted(RULES.keys() - exercised) == []


@pytest.mark.parametrize("path", sorted(BUILT_IN.rglob("*.toml")), ids=lambda path: path.name)
def test_built_in_file_passes_the_checks_on_users_files(path):
    assert read_rule_file(path, check_patterns=True).rule


NCCL_LOCATION = re.compile(r"(?<=\w:)(\d+) (?=-> \d|NCCL WARN)")


@pytest.mark.parametrize("case", [case for case in CASES if NCCL_LOCATION.search(case.log)], ids=lambda case: case.name)
def test_nccl_may_name_the_function_after_the_line(case):
    """NCCL does so from 2.30, in its warnings and in the stack that follows them."""
    log = NCCL_LOCATION.sub(r"\1 (ncclTransportSetup) ", case.log)

    assert list(case.mismatches(case.diagnose(log.encode()))) == []
