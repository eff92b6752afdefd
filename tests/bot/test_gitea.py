"""From a real Gitea's webhook to its comment."""

import secrets
import shutil
import subprocess

import httpx
import pytest
from bot.openapi import TOOLS
from bot.samples import BARE_LAUNCHER, NO_LIBUV, OWN_BUG, PORT_TAKEN, fenced
from bot.serving import SECRET, serve
from harness import eventually, unused_port

GITEA = shutil.which("gitea", path=TOOLS / "conda/bin") or shutil.which("gitea")
pytestmark = [
    pytest.mark.skipif(not GITEA, reason="needs Gitea: run scripts/test-tools, with micromamba or conda"),
]
SETTINGS = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true ; as tests in a container are
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = MEMORY
[i18n] ; this and the next three shorten its start
LANGS = en-US
NAMES = English
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[log]
LEVEL = Error
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$16 ; the default takes seconds
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
"""


@pytest.fixture
def gitea(box):
    """The API's address, and a client for each account."""
    port = unused_port()
    box.write("app.ini", SETTINGS.format(port=port))
    command = [GITEA, "--work-path", box.folder / "gitea", "--config", box.folder / "app.ini"]
    server = box.spawn([*command, "web"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    site = f"http://127.0.0.1:{port}"
    keeper, grace = (httpx.Client(base_url=f"{site}/api/v1", timeout=60) for _ in range(2))

    def is_up():
        assert server.poll() is None
        try:
            return keeper.get("version").is_success
        except httpx.TransportError:
            return False

    eventually(is_up)
    for name, client in (("keeper", keeper), ("grace", grace)):
        password = secrets.token_hex()
        form = {"user_name": name, "email": f"{name}@example.org", "password": password, "retype": password}
        assert client.post(f"{site}/user/sign_up", data=form).is_redirect
        client.cookies.clear()
        made = client.post(f"users/{name}/tokens", json={"name": "test", "scopes": ["all"]}, auth=(name, password))
        client.headers["Authorization"] = f"token {made.raise_for_status().json()['sha1']}"
    return f"{site}/api/v1", keeper, grace


def test_answers_edits_a_request_and_a_duplicate_in_chinese(box, gitea):
    url, keeper, grace = gitea
    repo, token = "repos/keeper/voice", keeper.headers["Authorization"].split()[1]
    keeper.post("user/repos", json={"name": "voice"}).raise_for_status()
    for name in ("port-in-use", "libuv-missing", "no-ddp-watch"):
        keeper.post(f"{repo}/labels", json={"name": name, "color": "#ffffff"}).raise_for_status()
    settings = {"DDP_WATCH_BOT_LABELS": "{cause}", "DDP_WATCH_BOT_ASK_FOR_LOG": "true"}
    _, hook_url = serve(box, GITHUB_API_URL=url, GITHUB_TOKEN=token, **settings)
    hook = {"url": hook_url, "content_type": "json", "secret": SECRET}
    webhook = {"type": "gitea", "active": True, "events": ["issues", "issue_comment"], "config": hook}
    keeper.post(f"{repo}/hooks", json=webhook).raise_for_status()

    def comments(number, words=""):
        return [one for one in grace.get(f"{repo}/issues/{number}/comments").json() if words in one["body"]]

    def labels(number):
        return [label["name"] for label in grace.get(f"{repo}/issues/{number}/labels").json()]

    for log in (OWN_BUG, PORT_TAKEN):
        grace.post(f"{repo}/issues", json={"title": "It does not train", "body": fenced(log)}).raise_for_status()
    (first,) = eventually(lambda: comments(2))
    assert "Port 29500 is taken" in first["body"] and first["user"]["login"] == "keeper"
    assert labels(2) == ["port-in-use"]

    grace.patch(f"{repo}/issues/2", json={"body": fenced(NO_LIBUV)}).raise_for_status()
    eventually(lambda: comments(2, "USE_LIBUV"))
    assert [one["id"] for one in comments(2)] == [first["id"]]
    assert labels(2) == ["libuv-missing"] and not comments(1)

    grace.post(f"{repo}/issues", json={"title": "It stops"}).raise_for_status()
    grace.post(f"{repo}/issues/3/assets", files={"attachment": ("train.log", NO_LIBUV)}).raise_for_status()
    grace.post(f"{repo}/issues/3/comments", json={"body": "I have attached the log."}).raise_for_status()
    (third,) = eventually(lambda: comments(3, "first reported in #2."))

    keeper.delete(f"{repo}/issues/comments/{third['id']}").raise_for_status()
    eventually(lambda: "no-ddp-watch" in labels(3))

    grace.post(f"{repo}/issues", json={"title": "It fails", "body": fenced(BARE_LAUNCHER)}).raise_for_status()
    (request,) = eventually(lambda: comments(4, "Please paste"))
    grace.post(f"{repo}/issues/4/comments", json={"body": fenced(PORT_TAKEN)}).raise_for_status()
    assert [one["id"] for one in eventually(lambda: comments(4, "Port 29500 is taken"))] == [request["id"]]

    chinese = {"title": "训练一开始就报错", "body": f"请问这是什么问题\n```\n{PORT_TAKEN}\n```"}
    grace.post(f"{repo}/issues", json=chinese).raise_for_status()
    (duplicate,) = eventually(lambda: comments(5))
    assert all(words in duplicate["body"] for words in ("端口已被别的程序占用", "同类故障的是 #4", "MASTER_PORT=29511"))
    eventually(lambda: any(one["type"] == "comment_ref" for one in grace.get(f"{repo}/issues/4/timeline").json()))

    result = box.finish(
        box.spawn(
            ["ddp-watch", "bot", "backfill", "keeper/voice", "--post"], {"GITHUB_API_URL": url, "GITHUB_TOKEN": token}
        )
    )
    assert "answered 0 of 5" in result.err and "| 2 | port-in-use |" in result.out
