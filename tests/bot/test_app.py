"""Signing in as a GitHub App. The stand-in checks each signature, and each exchange against OpenAPI."""

import json
import time

import pytest
from bot.github import REPO
from bot.samples import NO_LIBUV, PORT_TAKEN, fenced
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from ddp_watch.bot.api import IssueTrackerError
from ddp_watch.bot.app import AppCredentials

KEY = rsa.generate_private_key(65537, 2048)
PEM = KEY.private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
)


@pytest.fixture
def github(github):
    github.login, github.app_key, github.tokens = "our-app[bot]", KEY.public_key(), {}
    github.open(fenced(PORT_TAKEN))
    return github


def app(github, app_id="7"):
    return github.bot(credentials=AppCredentials(app_id, PEM, github.api, lambda: github.time))


def test_the_token_is_renewed_before_it_expires_and_when_it_is_revoked(github):
    bot = app(github)
    assert bot.answer(REPO, 1).summary == "commented: port-in-use"
    for seconds, tokens in ((3000, 1), (500, 2), (86_400, 3)):
        github.time += seconds
        assert (bot.answer(REPO, 1).summary, len(github.tokens)) == ("unchanged: port-in-use", tokens)
    github.tokens.clear()
    github.issues[1]["body"] = fenced(NO_LIBUV)
    assert bot.answer(REPO, 1).summary == "edited its comment: libuv-missing"


@pytest.mark.parametrize(
    ("app_id", "repository", "words"),
    [("8", REPO, "the app's key was refused"), ("7", "acme/other", "not installed in acme/other")],
)
def test_a_wrong_id_and_a_missing_installation_are_named(github, app_id, repository, words):
    with pytest.raises(IssueTrackerError, match=words):
        app(github, app_id).answer(repository, 1)


def test_the_flags_need_no_token(box, github):
    github.time = int(time.time()) + 120
    (box.folder / "app.pem").write_bytes(PEM.replace(b"\n", b"\r\n"))
    box.write("event.json", json.dumps(github.event(1)))
    env = {"GITHUB_TOKEN": None, "GITHUB_EVENT_PATH": "event.json", "GITHUB_EVENT_NAME": "issues"}
    result = box.run("bot", "event", "--app-id=7", "--app-key=app.pem", env=env)
    assert (result.out, result.err) == (f"{REPO}#1: commented: port-in-use\n", "")
