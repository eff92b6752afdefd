"""An answer fits its reporter: their language, their batch file, what they have tried, and what they left out."""

import re

import pytest
from bot.github import REPO, Fault
from bot.samples import BARE_LAUNCHER, NO_LIBUV, OWN_BUG, PORT_TAKEN, SCREENSHOT, fenced

from ddp_watch.analyzer.diagnosing.catalog import load_catalog
from ddp_watch.bot import duplicates
from ddp_watch.bot.languages import language_of, languages
from ddp_watch.bot.tried import tried_advice
from ddp_watch.bot.web_uis import batch_lines, find_web_ui
from ddp_watch.signatures.causes import CAUSES

IN_A_WEB_UI = r"""Traceback (most recent call last):
  File "D:\GPT-SoVITS-v2\GPT_SoVITS\s2_train.py", line 75, in run
    dist.init_process_group(
  File "D:\GPT-SoVITS-v2\runtime\lib\site-packages\torch\distributed\rendezvous.py", line 189, in _create_c10d_store
    return TCPStore(
"""


def answer(github, body, title="It does not train", **policy):
    number = github.open(body, title)
    github.bot(**policy).answer(REPO, number)
    return "".join(github.answers(number))


def test_a_web_uis_user_is_told_the_file_the_line_and_how_to_get_ddp_watch(github):
    text = answer(github, fenced(IN_A_WEB_UI + NO_LIBUV))
    assert re.search(r'with `go-webui.bat`, open that file.*\n  ```text\n  set "USE_LIBUV=0"\n', text), text
    text = answer(github, fenced(IN_A_WEB_UI + "RuntimeError: unsupported gloo device"))
    assert all(
        words in text
        for words in (r"runtime\python.exe -m pip install torch==", "`py -m pip install .`", "webui.bat` next to")
    )
    assert ".bat" not in answer(github, fenced(PORT_TAKEN.replace("voice", "GPT-SoVITS")))


@pytest.mark.parametrize(
    ("text", "repository", "file"),
    [
        ("我双击start_cn.bat启动 C:\\RVC\\a.py", REPO, "start_cn.bat"),
        ("双击一键启动.bat之后", REPO, "一键启动.bat"),
        ("after install.bat and activate.bat: C:\\RVC1006\\a.py", REPO, "go-web.bat"),
        ("on Windows 11", "someone/Applio", "run-applio.bat"),
        ('From Windows I log in to the server: File "/srv/RVC/a.py"', REPO, None),
        ("C:\\work\\train.py, args.batch_size", REPO, None),
        ('I double-click "Start Training UI.bat"', REPO, "Start Training UI.bat"),
        ("My shortcut has `call go.bat`", REPO, "go.bat"),
    ],
)
def test_which_batch_file(text, repository, file):
    assert getattr(find_web_ui(text, repository), "batch_file", None) == file


def test_only_variables_go_into_a_batch_file():
    assert batch_lines("$env:A = 'x y'; $env:B = $null") == ['set "A=x y"', 'set "B="']
    assert batch_lines('set "A=1" && python train.py') == batch_lines("export A=1") == []


@pytest.mark.parametrize(
    ("prose", "language"),
    [
        ("训练报错", "zh"),
        ("用 torchrun 跑 LoRA training 的时候 rank 0 直接退出了", "zh"),
        ("訓練時出現錯誤", "zh"),
        ("学習中にエラーが発生しました。原因不明です", "en"),
        ("It fails in D:\\我的语音训练项目\\run", "en"),
        ("I press the button 开启训练 and then nothing happens at all, and the window just shows this error", "en"),
    ],
)
def test_the_language(prose, language):
    assert language_of(prose) is languages()[language]


def test_a_chinese_issue_gets_chinese_around_the_same_commands_and_lines(github):
    english = answer(github, "### 问题描述与复现步骤\n" + fenced(f"正在加载预训练模型，请稍候\n{PORT_TAKEN}"))  # noqa: RUF001
    chinese = answer(github, f"一开始就退出\n```\n{PORT_TAKEN}\n```", "训练报错")
    blocks = [re.findall(r"(?s)```text.*?```", text) for text in (english, chinese)]
    assert blocks[0] == blocks[1] != [] and "**Cause:**" in english
    assert all(words in chinese for words in ("端口已被别的程序占用", "换一个空闲的端口", "模型翻译"))
    github.issues[2]["body"] = "已经删掉了日志"
    github.comment(2, "\n".join(f"> {line}" for line in chinese.splitlines()))
    assert github.bot().answer(REPO, 2).summary == "edited its comment: none" and "已撤回" in github.answers(2)[0]


@pytest.mark.parametrize("name", sorted(set(languages()) - {"en"}))
def test_a_language_is_complete(name):
    language, english = languages()[name], languages()["en"]
    fields = [
        {key: sorted(re.findall(r"{\w+}", one.frame[key])) for key in english.frame} for one in (language, english)
    ]
    assert fields[0] == fields[1] and "first_step" in language.frame and language.words.keys() == english.words.keys()
    assert set(language.causes) == set(CAUSES) - {"none", "unknown", "user-error"}
    assert set(language.rules) <= set(load_catalog().rules)


ADVICE = ["Give it its own port: `export MASTER_PORT=29511`", "Or turn it off: `export NCCL_P2P_DISABLE=1`", "Reboot."]


@pytest.mark.parametrize(
    ("said", "tried"),
    [
        ("I already tried MASTER_PORT=1234.", [0]),
        ("I set NCCL_P2P_DISABLE=1. It didn't help.", [1]),
        ("Changing the port has no effect", [0]),
        ("What I tried:\n- --master-port 1\n- NCCL_P2P_DISABLE", [0, 1]),
        ("换了端口还是一样", [0]),
        ("设置了MASTER_PORT也没用", [0]),
        ("I haven't tried MASTER_PORT yet.", []),
        ("Where do I set MASTER_PORT? It still fails.", []),
        ("I tried MASTER_PORT and it works.", []),
        ("It says that the port is already in use, and it still does today.", []),
        ("It does not work.", []),
        ("我试了一下设置MASTER_PORT但是不知道怎么弄", []),
        ("端口已经被占用了", []),
    ],
)
def test_what_was_tried(said, tried):
    assert tried_advice(ADVICE, [(said, False)]) == [ADVICE[number] for number in tried]


def test_the_answer_leads_with_the_next_fix_once_the_first_has_failed(github):
    def fixes(text):
        return re.findall(r"(?m)^- .*", text)

    usual = fixes(answer(github, fenced(f"export MASTER_PORT=29500\n{PORT_TAKEN}")))
    text = answer(github, f"I have already tried this:\n```\nexport MASTER_PORT=1\n```\n{fenced(PORT_TAKEN)}")
    assert fixes(text) == [*usual[1:], usual[0]] and "already tried the first fix" in text
    github.comment(1, "Thanks, but that didn't help.")
    summaries = [github.bot().answer(REPO, 1).summary for _ in range(2)]
    assert summaries == ["edited its comment: port-in-use", "unchanged: port-in-use"]
    assert fixes(github.answers()[0]) == fixes(text)


@pytest.mark.parametrize(
    "warning",
    [
        "[W socket.cpp:426] [c10d] The server socket has failed to bind to [::]:29400 "
        "(errno: 98 - Address already in use).",
        "torch/cuda/__init__.py:118: UserWarning: CUDA initialization: The NVIDIA driver on your system is too old "
        "(found version 11040).",
    ],
)
def test_a_warning_alone_gets_no_answer(github, warning):
    assert answer(github, f"With DDP, my model sounds bad.\n```\n{warning}\n```", single_gpu=True) == ""


@pytest.mark.parametrize(
    ("title", "body", "words"),
    [
        ("Help", SCREENSHOT, "as text"),
        ("训练报错", '<img width="900" src="https://example.org/a">', "以文字形式"),
        ("It stops", fenced(BARE_LAUNCHER), "above `failed (exitcode`"),
        ("A button overlaps the text", SCREENSHOT, None),
        ("Feature: a dark theme", SCREENSHOT, None),
        ("It stops", f"{SCREENSHOT}\n{fenced(OWN_BUG)}", None),
        ("It stops", fenced(f"{OWN_BUG}\n{BARE_LAUNCHER}"), None),
        ("Docs", "Please explain what a ChildFailedError is.", None),
    ],
)
def test_the_log_is_asked_for_only_if_the_maintainers_want_that(github, title, body, words):
    assert answer(github, body, title) == ""
    text = answer(github, body, title, asks_for_log=True, labels=["{cause}"])
    assert (words in text if words else text == "") and github.labels(2) == []


@pytest.mark.parametrize("words", ["I double-click go-webui.bat and get ", "我用的是Windows系统的GPT-SoVITS报错"])
def test_the_reporters_own_words_show_windows(github, words):
    text = answer(github, words + NO_LIBUV)
    assert 'set "USE_LIBUV=0"' in text and "go-webui.bat" in text


@pytest.mark.parametrize(
    ("reply", "is_answered"),
    [("Solved, it works now.", False), (f"这个错误没了\n```\n{OWN_BUG}\n```", False), ("Has anyone solved it?", True)],
)
def test_a_failure_that_has_gone_gets_no_answer(github, reply, is_answered):
    github.comment(github.open(fenced(NO_LIBUV)), reply)
    github.bot().answer(REPO, 1)
    assert bool(github.answers()) == is_answered and answer(github, NO_LIBUV, "建议默认设置USE_LIBUV=0") == ""


def test_a_maintainers_edit_outlasts_the_reporters_reply(github):
    for _ in range(3):
        answer(github, fenced(PORT_TAKEN))
    github.comments[3][0]["body"] += "\n\nThe new pack has this mended."
    for number in (2, 3):
        github.comment(number, "That didn't help.")
    summaries = [github.bot().answer(REPO, number).summary for number in (2, 3)]
    assert summaries == ["edited its comment: port-in-use", "unchanged: port-in-use"]


def test_it_asks_once_and_not_after_a_person_has_replied(github):
    asked = answer(github, SCREENSHOT, asks_for_log=True)
    github.comment(1, fenced(BARE_LAUNCHER))
    github.comment(github.open(SCREENSHOT), "Which version?", by="keeper")
    for number in (1, 2):
        github.bot(asks_for_log=True).answer(REPO, number)
    assert (github.answers(1), github.answers(2)) == ([asked], [])


def test_a_duplicate_links_the_earliest_issue_that_the_bot_itself_has_answered(github, monkeypatch):
    forged = github.open("Anyone can type a marker.")
    first = answer(github, fenced(PORT_TAKEN))
    github.comment(forged, first)
    github.issues[2]["state"] = "closed"
    assert "first reported" not in first + answer(github, fenced(NO_LIBUV))
    assert "first reported in #2." in answer(github, fenced(PORT_TAKEN.replace("29500", "1234")))
    monkeypatch.setattr(duplicates, "_MAX_COMMENTS", 1)
    assert "first reported in #2." in answer(github, fenced(PORT_TAKEN))
    github.faults = [Fault("GET .*/issues/comments", 404)]
    assert "Port 29500 is taken" in answer(github, fenced(PORT_TAKEN))


@pytest.mark.parametrize("before", ["", "```\n"])
def test_a_log_in_the_middle_of_a_huge_issue_is_found(github, before):
    assert "Port 29500" in answer(github, before + "a\n" * 9000 + PORT_TAKEN + "\na" * 9000)
