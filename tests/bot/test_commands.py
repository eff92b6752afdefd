"""`bot event`, `bot backfill` and the action, as processes."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from bot.github import ACTIONS, REPO, TOKEN, Fault
from bot.openapi import TOOLS
from bot.samples import NO_LIBUV, OWN_BUG, PORT_TAKEN, SCREENSHOT, fenced

ROOT = Path(__file__).parents[2]
ACTIONLINT = shutil.which("actionlint", path=TOOLS / "conda/bin") or shutil.which("actionlint")


def bot(box, *arguments, **env):
    return box.run("bot", *arguments, env=env)


def event(box, payload, name="issues", **env):
    box.write("event.json", json.dumps(payload))
    return bot(box, "event", **{"GITHUB_EVENT_PATH": "event.json", "GITHUB_EVENT_NAME": name, **env})


def test_an_event_that_is_run_again_makes_one_comment(box, github):
    payload = github.event(github.open(fenced(PORT_TAKEN)))
    results = [event(box, payload, DDP_WATCH_BOT_LABELS="ddp") for _ in range(2)]
    assert [result.out for result in results] == [
        f"{REPO}#1: {word}: port-in-use\n" for word in ("commented", "unchanged")
    ]
    (text,) = github.answers()
    assert "Port 29500 is taken" in text and "export MASTER_PORT=29511" in text and "automatic" in text
    assert github.labels() == ["ddp"]


def test_an_old_event_does_not_reach_an_issue_that_has_been_closed(box, github):
    payload = json.loads(json.dumps(github.event(github.open(fenced(PORT_TAKEN)))))
    github.issues[1]["state"] = "closed"
    assert "silent: it is closed" in event(box, payload).out


def test_only_the_authors_comment_wakes_it(box, github):
    github.open(fenced(NO_LIBUV))
    for by, body in [("ada", "Same here."), (ACTIONS, "<!-- ddp-watch none 00 -->")]:
        payload = github.event(1, "created", comment={"id": 1, "body": body, "user": {"login": by}})
        assert event(box, payload, "issue_comment").out.startswith("silent")
    assert event(box, {"ref": "main"}, "push").out.startswith("silent")
    assert not github.requests
    event(box, github.event(1, "created", comment=github.comment(1, fenced(PORT_TAKEN))), "issue_comment")
    assert "port-in-use" in github.answers()[0]


@pytest.mark.parametrize(
    ("env", "fault", "words"),
    [
        ({"GITHUB_TOKEN": "expired"}, None, "GITHUB_TOKEN was refused"),
        ({"GITHUB_TOKEN": None}, None, "GITHUB_TOKEN is not set"),
        ({"GITHUB_TOKEN": "two\nlines"}, None, "characters that no token has"),
        ({}, Fault("POST .*", 403, message="Resource not accessible by integration"), "grant `issues: write`"),
        ({"GITHUB_REPOSITORY": "acme/other"}, None, "not found"),
        ({"GITHUB_REPOSITORY": "acme/.."}, None, "OWNER/REPO"),
        ({"GITHUB_API_URL": "github"}, None, "GITHUB_API_URL must be"),
        ({"DDP_WATCH_BOT_MUTE": "gpu-oom,port-inuse"}, None, "did you mean port-in-use?"),
        ({"DDP_WATCH_BOT_FAQ": "https://example.org/faq"}, None, "not of the form CAUSE=URL"),
        ({"DDP_WATCH_BOT_FAQ": "gpu-oom=javascript:x"}, None, "begins with https://"),
        ({"DDP_WATCH_BOT_APP_ID": "7"}, None, "both --app-id and --app-key"),
        ({"DDP_WATCH_BOT_APP_ID": "7", "DDP_WATCH_BOT_APP_KEY": "training.py"}, None, "not the .pem file"),
        ({"GITHUB_EVENT_PATH": "training.py"}, None, "not an issues event"),
        ({"GITHUB_EVENT_PATH": "missing.json"}, None, "No such file"),
    ],
)
def test_a_wrong_set_up_gets_one_clear_line(box, github, env, fault, words):
    github.faults = [fault] if fault else []
    result = event(box, github.event(github.open(fenced(PORT_TAKEN))), **env)
    assert result.code != 0 and len(result.err.splitlines()) == 1 and words in result.err, result.err
    assert not github.answers()


def test_backfill_prints_unless_it_is_told_to_post(box, github):
    for _ in range(100):
        github.open("", by="nightly[bot]", milestone=None, assignees=[], closed_by=None)
    github.open(fenced(OWN_BUG))
    last = github.open(fenced(PORT_TAKEN))
    result = bot(box, "backfill", REPO)
    assert "Port 29500 is taken" in result.out and "would answer 1 of 102" in result.err
    assert not github.writes()
    assert "answered 1 of 102" in bot(box, "backfill", REPO, "--post").err
    assert len(github.answers(last)) == len(github.writes()) == 1


def test_backfill_links_duplicates_and_ends_with_the_commonest_failures(box, github):
    out_of_memory = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
    for log in (NO_LIBUV, PORT_TAKEN, OWN_BUG, PORT_TAKEN.replace("29500", "1234"), out_of_memory):
        github.open(fenced(log))
    for _ in range(2):
        github.open(fenced(NO_LIBUV), state="closed")

    def rows(out):
        return [line.split(" | ")[:2] + line.split(" | ")[-1:] for line in out.splitlines()[-3:]]

    out = bot(box, "backfill", REPO).out
    assert out.count("first reported in") == out.count("first reported in #2.") == 1
    assert rows(out) == [
        ["| 2", "port-in-use", "#2, #4 |"],
        ["| 1", "libuv-missing", "#1 |"],
        ["| 1", "gpu-oom", "#5 |"],
    ]
    assert [request["line"] for request in github.requests].count(f"GET /repos/{REPO}/issues/comments") == 1
    assert rows(bot(box, "backfill", REPO, "--closed").out)[0] == ["| 3", "libuv-missing", "#1, #6, #7 |"]


def test_every_input_of_the_action_reaches_the_bot_and_may_keep_its_default(box, github):
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    given = {name: one["default"] for name, one in action["inputs"].items()} | {"token": TOKEN}
    variables = {
        re.search(r"inputs\.([\w-]+)", text)[1]: name for name, text in action["runs"]["steps"][-1]["env"].items()
    }
    assert variables.keys() == given.keys()

    def run(log, **inputs):
        env = {variables[name]: value for name, value in (given | inputs).items()}
        number = github.open(log)
        assert event(box, github.event(number), **env).err == ""
        return "".join(github.answers(number))

    paging = fenced("OSError: [WinError 1455] The paging file is too small for this operation to complete.")
    assert run(paging) == run(SCREENSHOT) == run(fenced(PORT_TAKEN), mute="gpu-oom, port-in-use") == ""
    assert "Please paste" in run(SCREENSHOT, **{"ask-for-log": "true"})
    faq = "resource-limit=https://example.org/a\nlimit.paging-file=https://example.org/faq?a=1,2#paging"
    assert "<https://example.org/faq?a=1,2#paging>" in run(paging, faq=faq, **{"single-gpu": "true"})
    assert "<https://example.org/dw>" in run(
        fenced("RuntimeError: unsupported gloo device"), source="https://example.org/dw"
    )


def test_no_script_of_the_action_holds_an_expression():
    scripts = [step["run"] for step in yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]]
    assert scripts and not any("${{" in script for script in scripts)


@pytest.mark.skipif(not ACTIONLINT, reason="needs actionlint: run scripts/test-tools")
def test_the_workflows_pass_actionlint(tmp_path):
    example = (ROOT / "examples/answer-issues.yml").read_text()
    assert len(example.splitlines()) <= 10 and example in (ROOT / "docs/bot.md").read_text()
    # As a local action, action.yml and its inputs are checked too.
    workflows = shutil.copytree(ROOT / ".github/workflows", tmp_path / ".github/workflows")
    shutil.copy(ROOT / "action.yml", tmp_path)
    (tmp_path / ".git").mkdir()
    (workflows / "example.yml").write_text(example)
    (workflows / "local.yml").write_text(example.replace("OWNER/ddp-watch@main", "./\n        with: { labels: ddp }"))
    result = subprocess.run([ACTIONLINT], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
