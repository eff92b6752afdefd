"""What counts as evidence in an issue, and what is downloaded for it."""

import gzip
import io
import textwrap
import zipfile

import pytest
from bot.github import REPO, TOKEN, GitHub
from bot.samples import NO_LIBUV, OWN_BUG, PORT_TAKEN, fenced

from ddp_watch.bot.api import Api, Clock, Credentials, IssueTrackerError
from ddp_watch.bot.attachments import MAX_BYTES, Attachments
from ddp_watch.bot.models import Comment, Issue, Post
from ddp_watch.bot.quotations import read_post
from ddp_watch.bot.reading import Reader
from ddp_watch.signatures.loader import load_rules

FILE = "/user-attachments/files/12/train.log"
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."


@pytest.fixture(scope="module")
def read():
    attachments = Attachments(Api("http://127.0.0.1:1", Credentials(""), 0, print, Clock()))

    def read(body, *comments, title=""):
        thread = [Comment(id=n, body=text, user={"login": by}) for n, (by, text) in enumerate(comments)]
        issue = Issue(number=1, title=title, body=body, user={"login": "grace"})
        return Reader(attachments, lambda: False, ()).read(issue, thread).diagnosis

    return read


FORMS = {
    "fenced": fenced,
    "tagged": lambda log: f"~~~python\n{log}\n~~~",
    "never closed": lambda log: f"```shell\n{log}",
    "on the fence's line": lambda log: f"```{log}```",
    "closed on its last line": lambda log: f"```\n{log}```\nI no longer get {NO_LIBUV}",
    "in a list": lambda log: "1. Run it:\n" + textwrap.indent(f"```\n{log}\n```", " " * 6),
    "fenced in a quotation": lambda log: textwrap.indent(f"```\n{log}\n```", "> "),
    "bare": lambda log: f"My run fails.\n\n{log}\n\nCan anyone help?",
    "quoted": lambda log: "My run fails.\n\n" + textwrap.indent(log, "> "),
    "indented": lambda log: "My run fails.\n\n" + textwrap.indent(log, "    "),
    "flattened": lambda log: f"I get this: {' '.join(log.split())}",
    "folded": lambda log: f"<details><summary>Log</summary><pre>{log.replace(chr(10), '<br>')}</pre></details>",
    "form": lambda log: f"### Version\r\n\r\n_No response_\r\n\r\n### Logs\r\n\r\n```shell\r\n{log}\r\n```",
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_log_is_read_in_every_form(read, form):
    assert read(form(PORT_TAKEN)).cause == "port-in-use"
    assert read(form(OWN_BUG)) is None


def test_no_log_of_the_corpus_gets_another_cause_as_an_issue(read, cases):
    found = [(case, read(FORMS[form](case.log))) for case in cases for form in ("fenced", "bare")]
    assert [case.name for case, diagnosis in found if diagnosis and diagnosis.cause != case.cause] == []


@pytest.mark.parametrize(
    "prose",
    [
        "Since the update I only get RuntimeError: unsupported gloo device when I press Train",
        "It ends in `RuntimeError: unsupported gloo device`. Why?",
        "Training fails with 'unsupported gloo device' on my laptop.",
        'I am getting the error "unsupported gloo device".',
    ],
)
def test_an_exact_message_is_evidence_in_prose_and_titles(read, prose):
    assert read(prose).cause == read("", title=prose).cause == "no-interface"


@pytest.mark.parametrize(
    "talk",
    [
        f"I no longer get {NO_LIBUV}, but the loss is flat.",
        f"The README should explain `{NO_LIBUV}`.",
        "If you get 'unsupported gloo device', see the FAQ.",
        f"<!-- Paste your error, such as\n{NO_LIBUV}\n-->\nThe loss is flat.",
        f"- [ ] {NO_LIBUV}\n- [x] Something else",
        '```python\nif "unsupported gloo device" in text:\n    raise RuntimeError("unsupported gloo device")\n```',
        f"```diff\n+{NO_LIBUV}\n```",
        "```shell\nI think this is like the unsupported gloo device problem\n```",
    ],
)
def test_talk_is_not_evidence(read, talk):
    assert read(talk) is None


def test_no_rules_words_are_evidence_in_a_sentence(read, sample):
    anchors = sample(sorted({anchor for rule in load_rules(()).rules for anchor in rule.anchors}))
    for sentence in ("With DDP, the {} case needs a friendlier message.", "Is `{}` a known NCCL problem"):
        assert [anchor for anchor in anchors if read(sentence.format(anchor), title=sentence.format(anchor))] == []


@pytest.mark.parametrize(
    "block", ["```a `b` c```", "```\nstep 1```", "```step 1\nstep 2```", "```step 1```", "````\n```\n````"]
)
def test_prose_after_an_untidy_fence_is_still_prose(read, block):
    assert read(f"{block}\n\nThe README should explain {NO_LIBUV}") is None


@pytest.mark.parametrize("unit", ["`", "```\n", "a```\n", "> ", "- ", "[", " ", "\n", "<pre", "` ", "~~~ a\n"])
def test_repeated_markup_does_not_hide_the_log(unit):
    assert NO_LIBUV in read_post(f"```\n{NO_LIBUV}\n```\n" + unit * 1000).printed


def test_a_title_does_not_overrule_the_log(read):
    assert read(fenced(OWN_BUG), title=NO_LIBUV) is None


def test_only_the_authors_comments_count_and_the_latest_failure(read):
    assert read("It hangs.", ("ada", fenced(NO_LIBUV))) is None
    assert read("It hangs.", ("ada", NO_LIBUV), ("grace", f"> {NO_LIBUV}\n\nMine is different.")) is None
    assert read("It hangs.", ("grace", fenced(NO_LIBUV))).cause == "libuv-missing"
    assert read(fenced(NO_LIBUV), ("grace", fenced(PORT_TAKEN)), ("grace", "Any news?")).cause == "port-in-use"


def test_a_fault_that_any_program_has_is_answered_only_for_a_distributed_job(read):
    packages = "[pip3] nvidia-nccl-cu12==2.20.5\n- DeepSpeed version: not installed\ndeepspeed   0.14.0"
    assert read(fenced(OUT_OF_MEMORY) + packages) is None
    assert read(fenced(f"[rank1]: {OUT_OF_MEMORY}")).cause == "gpu-oom"


@pytest.mark.parametrize(
    ("remark", "log", "command"),
    [
        ("", NO_LIBUV, "export USE_LIBUV=0"),
        ("OS: windows 11", NO_LIBUV, 'set "USE_LIBUV=0"'),
        ("Win10, in PowerShell", NO_LIBUV, "$env:USE_LIBUV = '0'"),
        ("- [ ] Windows\n- [x] Linux", NO_LIBUV, "export USE_LIBUV=0"),
        ("I log in from Windows.", PORT_TAKEN, "export MASTER_PORT="),
        ("I start it with `accelerate launch train.py`.", PORT_TAKEN, "--main_process_port"),
    ],
)
def test_the_fix_suits_the_system_and_launcher_that_the_reporter_names(read, remark, log, command):
    assert command in " ".join(read(f"{remark}\n\n{fenced(log)}").advice)


def zipped(**files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def answer_with(github, file, path=FILE):
    github.files[path] = file
    return github.bot().answer(REPO, github.open(f"See [the log]({github.url}{path}).")).summary


PEER_GONE = "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:41"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("train.log", PORT_TAKEN.encode("utf-16")),
        ("train.log.gz", gzip.compress(PORT_TAKEN.encode())),
        ("logs.zip", zipped(weights="\0\1" * 900, rank1=PEER_GONE, rank0=PORT_TAKEN)),
    ],
    ids=["utf-16", "gzip", "zip"],
)
def test_an_attached_log_is_read(github, name, content):
    assert answer_with(github, content, FILE.replace("train.log", name)) == "commented: port-in-use"


@pytest.mark.parametrize("kind", ["large", "binary", "damaged", "gone"])
def test_a_file_that_is_no_whole_log_is_passed_over(github, kind):
    file = {
        "large": PORT_TAKEN.encode() + b"\n" * MAX_BYTES,
        "binary": bytes(range(32)) * 999,
        "damaged": gzip.compress(PORT_TAKEN.encode())[:-9],
        "gone": lambda _: (404, b"", {}),
    }[kind]
    assert answer_with(github, file).startswith("silent")


@pytest.mark.parametrize("private", [True, False])
def test_the_token_opens_files_only_for_a_private_repository_and_follows_no_redirect(github, private):
    github.private = private
    with GitHub() as storage:
        storage.files["/signed"] = PORT_TAKEN.encode()
        moved = 302, b"", {"Location": f"{storage.url}/signed?signature=1"}
        summary = answer_with(github, lambda token: moved if token == f"Bearer {TOKEN}" else (404, b"", {}))
    assert summary.startswith("commented" if private else "silent")
    assert [request["token"] for request in storage.requests] == [None] * private


def test_storage_cannot_send_the_bot_further(github):
    with GitHub() as storage, GitHub() as third:
        storage.files["/signed"] = lambda _: (302, b"", {"Location": f"{third.url}/x"})
        assert answer_with(github, lambda _: (302, b"", {"Location": f"{storage.url}/signed"})).startswith("silent")
    assert storage.requests and not third.requests


def test_an_outage_of_the_files_withdraws_nothing(github):
    answer_with(github, PORT_TAKEN.encode())
    github.files[FILE] = lambda _: (503, b"", {})
    with pytest.raises(IssueTrackerError, match="could not be downloaded"):
        github.bot().answer(REPO, 1)
    assert len(github.writes()) == 1


@pytest.mark.parametrize(
    ("link", "wanted"),
    [
        (f"https://github.com{FILE}", True),
        ("https://github.com/acme/voice/files/12/train.txt", True),
        (f"http://github.com{FILE}", False),
        (f"https://github.com:8443{FILE}", False),
        (f"https://github.com.example.org{FILE}", False),
        (f"https://github.com@example.org{FILE}", False),
        (f"//example.org{FILE}", False),
        (f"https://github.com{FILE}/../../../../login", False),
        ("https://github.com/user-attachments/files/12/a%2F..%2F..%2Flogin", False),
        (f"https://github.com{FILE}?return_to=x", False),
        ("https://github.com/acme/voice/raw/main/train.log", False),
        ("https://github.com/user-attachments/files/12/train.py", False),
    ],
)
def test_only_the_trackers_own_attachments_are_chosen(link, wanted):
    # Choosing makes no request.
    attachments = Attachments(Api("https://api.github.com", Credentials(""), 0, print, Clock()))
    assert bool(attachments.linked_in(Post(), f"[log]({link})")) == wanted


@pytest.mark.parametrize("host", ["xn--", "xn--a", "xn--0.example"])
def test_a_link_to_a_host_that_cannot_be_decoded_is_ignored(read, host):
    assert read(f"http://{host}{FILE}\n\n{fenced(PORT_TAKEN)}").cause == "port-in-use"
