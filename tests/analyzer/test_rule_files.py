import re
import subprocess
import sys

import pytest

from ddp_watch.analyzer.stream import Analyzer, diagnose_bytes
from ddp_watch.signatures.errors import RuleError
from ddp_watch.signatures.loader import load_rules
from ddp_watch.signatures.templates import holds

RULE = """
[[rule]]
id = "site.quota"
cause = "resource-limit"
anchors = ["over quota"]
pattern = 'volume (?P<volume>\\S+) is over quota'
summary = "The volume {volume|in use} is full."
advice = ["Clean {volume}.", { text = "Use scratch", env = { TMPDIR = "/scratch/a b" } }]
"""


@pytest.fixture
def folder_with(tmp_path):
    def write(text):
        (tmp_path / "site.toml").write_text(text, encoding="utf-8")
        return [tmp_path]

    return write


def test_users_rule_needs_no_python(folder_with):
    diagnosis = diagnose_bytes(b"volume /data is over quota\n", folder_with(RULE))
    assert (diagnosis.signature, diagnosis.summary) == ("site.quota", "The volume /data is full.")
    assert diagnosis.advice[:2] == ("Clean /data.", "Use scratch: `export TMPDIR='/scratch/a b'`")


def test_capture_that_a_shell_would_run_reaches_no_advice(folder_with):
    diagnosis = diagnose_bytes(b"volume $(date) is over quota\n", folder_with(RULE))
    assert diagnosis.summary == "The volume in use is full."
    assert "date" not in " ".join([*diagnosis.advice, *diagnosis.details.values()])


def test_users_rule_replaces_the_built_in_one_with_its_id(folder_with):
    folders = folder_with(RULE.replace("site.quota", "c10d.bind-in-use-bare"))
    assert diagnose_bytes(b"RuntimeError: Address already in use\n", folders).cause != "port-in-use"


def test_runaway_pattern_is_given_up(folder_with):
    folders = folder_with(RULE.replace(r"volume (?P<volume>\S+) is over quota", r"(?P<volume>a|aa)+\1 is over quota"))
    log = b"a" * 200 + b"! is over quota\nRuntimeError: Address already in use\n"
    assert diagnose_bytes(log, folders).cause == "port-in-use"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("resource-limit", "quota", "rule[1].cause: 'quota' is not a cause"),
        ("anchors", "ancors", "rule[1].ancors"),
        ('"over quota"', '"ov"', "rule[1].anchors[1]"),
        ('anchors = ["over quota"]', "", "either `anchors` or `exit`"),
        ("resource-limit", "none", "`role` is harmless exactly when"),
        (r"\S+)", r"\S+", "rule site.quota: pattern:"),
        ("{volume|", "{disk|", "summary: nothing supplies {disk}"),
        ("env =", "when = { os = '(' }, env =", "advice: when.os"),
        ("summary =", "values = { kind = '$(date)' }\nsummary =", "rule[1].values.kind"),
        ("[[rule]]", "[[rule]", "line 2"),
        ("\n[[rule]]", RULE + "[[rule]]", "id: already used"),
    ],
)
def test_bad_rule_names_its_file_and_field(folder_with, old, new, complaint):
    with pytest.raises(RuleError, match=rf"site\.toml: .*{re.escape(complaint)}"):
        load_rules(folder_with(RULE.replace(old, new)))


def test_missing_folder_is_named(tmp_path):
    with pytest.raises(RuleError, match="absent: no such folder"):
        load_rules([tmp_path / "absent"])


@pytest.mark.parametrize(
    ("version", "expected"), [("2.7.1", False), ("2.8.0", True), ("2.10.0+cu128", True), ("2.11.0", False), ("", False)]
)
def test_version_range_compares_numbers(version, expected):
    assert holds(">=2.8,<2.11", version) is expected


@pytest.mark.parametrize(
    ("condition", "inside", "outside"),
    [
        ("==2.8", ["2.8", "2.8.1", "2.8.0a0+git5"], ["2.7.9", "2.9", "2.80"]),
        ("<=2.10", ["2.9.1", "2.10.1"], ["2.11.0"]),
        (">2.8", ["2.9.0", "3"], ["2.8.1"]),
        ("< 2.8", ["2.7.1", "2"], ["2.8.0.dev1", "2.8.1"]),
        (">=2.8.1, <=12", ["2.8.1", "12.4"], ["2.8", "13.0", "main"]),
    ],
)
def test_a_bound_stands_for_its_whole_series(condition, inside, outside):
    assert [version for version in inside + outside if holds(condition, version)] == inside


def test_what_a_healthy_run_imports_is_light():
    names = ("signatures.causes", "analyzer.diagnosis", "analyzer.follow", "analyzer.redact", "analyzer.shells")
    modules = ", ".join(f"ddp_watch.{name}" for name in names)
    code = f"import sys, {modules}; print(sorted({{'pydantic', 'regex', 'hyperscan', 'watchdog'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("prompt", "value", "command"),
    [
        ("", "=eth0", "export TMPDIR='=eth0'"),
        ("PS C:\\run> ", "Ann\u2019s", "$env:TMPDIR = 'Ann\u2019\u2019s'"),
        ("C:\\run> ", "a b", 'set "TMPDIR=a b"'),
    ],
)
def test_advice_is_quoted_for_the_shell_that_the_log_shows(folder_with, prompt, value, command):
    folders = folder_with(RULE.replace("/scratch/a b", value))
    diagnosis = diagnose_bytes(f"{prompt}python fit.py\nvolume /data is over quota\n".encode(), folders)
    assert diagnosis.advice[1] == f"Use scratch: `{command}`"


@pytest.mark.parametrize(("log", "volume"), [("volume /data is over quota", "/data"), ("you are over quota", "home")])
def test_constant_values_reach_details_and_templates_unless_captured(folder_with, log, volume):
    rule = RULE.replace("pattern = '", "pattern = 'are over quota|") + 'values = { volume = "home", kind = "disk" }'
    diagnosis = diagnose_bytes(log.encode(), folder_with(rule.replace("is full", "is out of {kind}")))
    assert diagnosis.details == {"volume": volume, "kind": "disk"}
    assert diagnosis.summary == f"The volume {volume} is out of disk."


def test_a_rule_for_an_exit_status_has_values_too(folder_with):
    rule = '[[rule]]\nid = "a"\ncause = "resource-limit"\nexit = ["77"]\nsummary = "Full."\nvalues = { kind = "disk" }'
    assert Analyzer(folder_with(rule)).finish(exit_code=77).details["kind"] == "disk"


@pytest.mark.parametrize(
    ("cause", "line", "resource"),
    [
        ("resource-limit", "", "open-files"),
        ("resource-limit", 'values = { resource = "threads" }', "threads"),
        ("resource-limit", "values = {}", None),
        ("shm-exhausted", "", None),
    ],
)
def test_replacement_with_the_same_cause_inherits_the_values(folder_with, cause, line, resource):
    rule = RULE.replace("site.quota", "limit.open-files").replace("resource-limit", cause) + line
    assert diagnose_bytes(b"volume /data is over quota\n", folder_with(rule)).details.get("resource") == resource


@pytest.mark.parametrize(
    ("log", "flag"),
    [
        ("fit.py: error: unrecognized arguments: --local-rank=0", "--local-rank"),
        ("fit.py: error: unrecognized arguments: --local_rank=0", "--local_rank"),
        ("FATAL Flags parsing error: Unknown command line flag 'local-rank'", "--local-rank"),
    ],
)
def test_the_refused_spelling_of_the_local_rank_is_a_value(log, flag):
    assert diagnose_bytes(log.encode()).details["flag"] == flag
