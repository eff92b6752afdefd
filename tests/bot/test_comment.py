"""The comment, as a Markdown parser sees it."""

import random
import re

import pytest
from bot.samples import NO_LIBUV
from markdown_it import MarkdownIt

import ddp_watch
from ddp_watch.analyzer.diagnosis import Diagnosis, Evidence, HarmlessNote
from ddp_watch.analyzer.redact import hide_home_names
from ddp_watch.bot.comment import Project, Reporter, answer_text

PIECES = [
    "@octocat", "@acme/team", "#12", "acme/voice#3", "GH-7", "https://example.org", "www.example.org", "a@example.org",
    "[a](b)", "![a](b)", "<img src=x>", "<!--", "</sub>", "&#64;x", ":fire:", "$x$", "deadbeef1", "\\", "`", "``",
    "```", "~~~", "\n", "\r", "\u2028", " ", " ", ": ", "(", ")", "'", "word",
]  # fmt: skip
DEFAULTS = Reporter(), Project("off")
PARSER = MarkdownIt("gfm-like")


def test_no_text_from_a_log_can_mention_link_embed_or_leave_its_fence(sample):
    chance = random.Random(0)
    for _ in sample(range(1500)):
        hostile = "".join(chance.choices(PIECES, k=chance.randint(1, 7)))
        advice = (f"Look at {hostile}", f"Run {hostile}: `{hostile}`")
        notes = (HarmlessNote.about(1, hostile, hostile),)
        diagnosis = Diagnosis("port-in-use", "high", hostile, "x", (Evidence(1, hostile),), advice, harmless=notes)
        _marker, _fingerprint, *blocks, footer, _end = PARSER.parse(answer_text(diagnosis, *DEFAULTS))
        assert "This is an automatic answer" in footer.content, hostile
        assert "html_block" not in [block.type for block in blocks], hostile
        spans = [span for block in blocks for span in block.children or ()]
        assert {span.type for span in spans} <= {"text", "code_inline", "strong_open", "strong_close"}, hostile
        prose = " ".join(span.content for span in spans if span.type == "text")
        assert not re.search(r"[@#$]|example|GH-7|:fire:|deadbeef", prose), hostile


def test_every_answer_to_the_corpus_fits_on_a_screen(cases):
    for diagnosis in (case.diagnose() for case in cases if case.cause not in ("none", "unknown", "user-error")):
        text = answer_text(diagnosis, *DEFAULTS)
        shown = [line for line in text.splitlines() if line and not line.lstrip().startswith(("```", "<!--"))]
        assert len(shown) <= 20 and len(text) < 2500, text


@pytest.mark.parametrize(
    "line",
    [
        'File "/home/hopper/train.py", line 1',
        "at /Users/hopper",
        r"C:\Users\Grace hopper\voice\train.py",
        r"'C:\\Users\\hopper\\train.py'",
        "/mnt/c/Users/Grace hopper/train.py",
        "/gpfs/home3/hopper/train.py",
        r"\\wsl$\Ubuntu\home\hopper\train.py",
        "...me/hopper/train.py failed",
        "HF_TOKEN=hopper1234",
    ],
)
def test_names_and_secrets_stay_out(line):
    assert "hopper" not in answer_text(
        Diagnosis("port-in-use", "high", "x", "x", (Evidence(1, line),), ("x",)), *DEFAULTS
    )


def test_a_harmless_warning_is_quoted_and_explained_without_its_line_number():
    warning = "[W socket.cpp:464] [c10d] The server socket cannot be initialized on [::]:29500 (errno: 97 - Address family not supported by protocol)."  # noqa: E501
    text = answer_text(ddp_watch.diagnose(f"{warning}\n{NO_LIBUV}\n"), *DEFAULTS)
    assert "**A harmless warning in your log:**" in text and "Line 1" not in text
    assert f"```text\n{warning}\n```" in text


def test_the_rest_of_a_path_stays():
    assert hide_home_names("/home/hopper/voice/a.py /usr/lib/b.py") == "/home/[redacted]/voice/a.py /usr/lib/b.py"
