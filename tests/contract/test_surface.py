"""The public surface: what is in surface.txt stays, and whatever is added goes there and into the docs."""

import dataclasses
import inspect
import re
from importlib.metadata import version
from pathlib import Path

import click
import pytest

import ddp_watch
from ddp_watch.batch.jobs.job import Job
from ddp_watch.cli import _cli
from ddp_watch.remediate.model.report import JobResult
from ddp_watch.remediate.model.status import RankStatus, RunStatus
from ddp_watch.settings import SETTINGS
from ddp_watch.signatures import models
from ddp_watch.signatures.causes import CAUSES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FIX_FIELDS = ("id", "cause", "risk", "change")


def commands(command=_cli, words=()):
    yield " ".join(words), command
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(None, name), (*words, name))


def keys(value, path):
    if isinstance(value, dict):
        for name, inner in value.items():
            yield f"json {path}.{name}"
            yield from keys(inner, f"{path}.{name}")
    elif isinstance(value, list):
        yield from (key for item in value for key in keys(item, path))


def surface():
    for words, command in commands():
        yield f"command {words}".strip()
        yield from (f"flag {words} {flag}" for one in command.params for flag in one.opts if flag.startswith("-"))
    yield from (f"setting {setting.name}" for setting in SETTINGS)
    yield from (f"cause {name}" for name in CAUSES)
    for model in (models.RuleFile, models.Rule, models.Advice):
        yield from (f"rules {model.__name__}.{name}" for name in model.model_fields)
    for name in ddp_watch.__all__:
        public = getattr(ddp_watch, name)
        is_model = dataclasses.is_dataclass(public)
        parts = (
            [field.name for field in dataclasses.fields(public)] if is_model else inspect.signature(public).parameters
        )
        shown = FIX_FIELDS if name == "Fix" else set(parts) - {"cures"}
        yield from (f"python {name}.{part}" for part in parts if part in shown)
    diagnosis = ddp_watch.Diagnosis("none", "high", "", evidence=(ddp_watch.Evidence(1, ""),))
    attempt = ddp_watch.Attempt((), (ddp_watch.Fix("", "", "safe", ""),), 0, None, diagnosis)
    verification, jobs = ddp_watch.Verification("failed", "cpu", ()), (JobResult((), "ok"),)
    yield from keys(ddp_watch.Report("ok", 0, (attempt,), verification, jobs=jobs).to_dict(), "report")
    job = Job("", None, [], None, diagnosis, None, None, None, [], None, None, None, None, None, None)
    yield from (f"json job.{name}" for name in job.to_dict() if name not in diagnosis.to_dict())
    yield from (f"json status.{field.name}" for field in dataclasses.fields(RunStatus))
    yield from (f"json status.ranks.{field.name}" for field in dataclasses.fields(RankStatus))
    yield from (f"python Report.jobs.{part}" for part in ("command", "outcome", "cause") if hasattr(jobs[0], part))


def test_the_surface_is_the_listed_one():
    assert set(surface()) == set(Path(__file__).with_name("surface.txt").read_text().splitlines())


def test_every_command_flag_and_setting_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    named = (line.split(" ", 1) for line in surface() if line.startswith(("command ", "flag ", "setting ")))
    words = {rest if kind == "command" else rest.split()[-1].replace("_", "-") for kind, rest in named}
    assert sorted(word for word in words if word not in manual.replace("_", "-")) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_points_to_exists(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", text)):
        file = page.parent / target if target else page
        headings = re.findall(r"(?m)^#+ (.*)", file.read_text()) if anchor else ()
        assert file.exists() and anchor in [
            "",
            *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings),
        ]
    tests = "".join(file.read_text() for file in ROOT.glob("tests/*/test_*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []


def test_version(box):
    assert box.run("--version").out.split()[-1] == version("ddp-watch")


@pytest.mark.parametrize(
    ("line", "offered"),
    [("tri", "triage"), ("--res", "--resumable"), ("--allow unus", "unused-parameters"), ("bot b", "backfill")],
)
def test_bash_completes(box, line, offered):
    script = f"""eval "$(_DDP_WATCH_COMPLETE=bash_source ddp-watch)"
        COMP_WORDS=(ddp-watch {line}); COMP_CWORD={len(line.split())}
        _ddp_watch_completion ddp-watch; echo "${{COMPREPLY[@]}}" """
    assert offered in box.finish(box.spawn(["bash", "-c", script])).out.split()
