"""One comment per issue, whatever GitHub and the people there do."""

import re
import textwrap

import pytest
from bot import openapi
from bot.github import ACTIONS, REPO, Fault, label
from bot.samples import NO_LIBUV, OWN_BUG, PORT_TAKEN, fenced

from ddp_watch.bot.api import IssueTrackerError, RateLimitedError
from ddp_watch.bot.events import IssueTask

POST = r"POST .*/comments"
PULL_REQUEST = dict.fromkeys(["url", "html_url", "diff_url", "patch_url"])


def answer(github, **options):
    return github.bot(**options).answer(REPO, 1).summary


@pytest.mark.parametrize("login", [ACTIONS, "maintainer"])
def test_comments_once_then_edits_then_withdraws(github, login):
    github.login = login
    github.open(fenced(PORT_TAKEN))
    assert [answer(github), answer(github)] == ["commented: port-in-use", "unchanged: port-in-use"]
    github.issues[1]["body"] = fenced(NO_LIBUV)
    assert answer(github) == "edited its comment: libuv-missing"
    github.issues[1]["body"] = None
    assert [answer(github), answer(github)] == ["edited its comment: none", "unchanged: none"]
    (text,) = github.answers()
    assert "withdrew" in text and "libuv" not in text
    assert [write.split()[0] for write in github.writes()] == ["POST", "PATCH", "PATCH"]


@pytest.mark.parametrize(
    "fields",
    [
        {"state": "closed"},
        {"locked": True},
        {"pull_request": PULL_REQUEST},
        {"by": "nightly[bot]"},
        {"labels": [label("No-DDP-Watch")]},
        {"body": fenced(OWN_BUG)},
        {"body": "How do I train on two GPUs?"},
        {"body": fenced("torch.distributed.DistBackendError: NCCL error: unhandled system error")},
    ],
    ids=str,
)
def test_silence(github, fields):
    github.open(**{"body": fenced(PORT_TAKEN), **fields})
    assert answer(github).startswith("silent: ")
    assert not github.writes()


@pytest.mark.parametrize("forger", ["grace", "translator[bot]"])
def test_a_marker_in_anothers_comment_is_not_ours(github, forger):
    github.open(fenced(PORT_TAKEN))
    forged = github.comment(1, "<!-- ddp-watch port-in-use 00 -->\nmine", by=forger)
    assert answer(github) == "commented: port-in-use"
    assert forged["body"].endswith("mine")


def test_a_comment_that_a_person_made_with_the_bots_account_is_left_alone(github):
    github.login = "maintainer"
    github.open(fenced(PORT_TAKEN))
    github.comment(1, "> <!-- ddp-watch port-in-use 00 -->\nWhat is this?", by="maintainer")
    assert answer(github) == "commented: port-in-use"


def test_a_maintainers_edit_stays_while_the_diagnosis_does(github):
    github.open(fenced(PORT_TAKEN))
    answer(github)
    github.comments[1][0]["body"] = f"See also our FAQ.\n\n{github.answers()[0]}"
    github.comment(1, f"Again:\n{fenced(PORT_TAKEN.replace('29500', '29501'))}")
    assert answer(github) == "unchanged: port-in-use"


def test_a_quotation_of_its_answer_is_no_new_report(github):
    github.open(fenced(PORT_TAKEN))
    answer(github)
    quoted = textwrap.indent(github.answers()[0], "> ", lambda line: True)
    github.comment(1, f"{quoted}\n\nThat worked. Now:\n\n{NO_LIBUV}")
    assert answer(github) == "edited its comment: libuv-missing"
    github.comment(1, f"{quoted}\n\nAny news?")
    assert answer(github) == "unchanged: libuv-missing"


def test_its_comment_is_found_on_a_later_page(github):
    github.open(fenced(PORT_TAKEN))
    for _ in range(105):
        github.comment(1, "Same here.", by="passer-by")
    assert [answer(github), answer(github)] == ["commented: port-in-use", "unchanged: port-in-use"]


def test_the_token_does_not_follow_a_link_off_the_tracker(github):
    with type(github)() as elsewhere:
        github.open(fenced(PORT_TAKEN))
        github.faults = [Fault("GET .*/comments", 200, {"Link": f'<{elsewhere.url}/x>; rel="next"'}, after=True)]
        with pytest.raises(IssueTrackerError, match="the token goes only to"):
            answer(github)
        assert not elsewhere.requests


def test_a_renamed_repository_is_followed(github):
    github.open(fenced(PORT_TAKEN))
    github.faults = [Fault("GET .*/1", 301, {"Location": f"{github.url}/repositories/7/issues/1"})]
    assert answer(github) == "commented: port-in-use"


@pytest.mark.parametrize("status", [0, 502])
@pytest.mark.parametrize("took_effect", [True, False])
def test_a_lost_reply_makes_no_second_comment(github, status, took_effect):
    github.open(fenced(PORT_TAKEN))
    github.faults = [Fault(POST, status, after=took_effect), Fault("GET .*/1", status)]
    answer(github)
    assert len(github.answers()) == 1
    assert len(github.writes()) == (1 if took_effect else 2)


@pytest.mark.parametrize(
    ("fault", "times", "words"),
    [
        (Fault("GET .*/1", 502), [0, 1, 3, 7], "no answer from"),
        (Fault("GET .*/1", 429, {"Retry-After": 5}), [0, 5, 10, 15], "goes on limiting"),
        (Fault("GET .*/1", 301, {"Location": f"/repos/{REPO}/issues/1"}), [0, 0, 0, 0], "redirected"),
        (Fault(POST, 502), [0, 2, 12, 42], "no answer from"),
    ],
)
def test_a_request_that_keeps_failing_is_sent_four_times(github, fault, times, words):
    github.open(fenced(PORT_TAKEN))
    github.faults = [fault] * 9
    with pytest.raises(IssueTrackerError, match=words):
        answer(github)
    assert [one["time"] - 1_000_000 for one in github.requests if re.fullmatch(fault.request, one["line"])] == times


def test_of_two_runs_at_once_the_later_takes_its_comment_back(github, monkeypatch):
    github.open(fenced(PORT_TAKEN))
    comment = github.comment
    monkeypatch.setattr(github, "comment", lambda *arguments: comment(*arguments) and comment(*arguments))
    answer(github)
    assert [one["id"] for one in github.comments[1]] == [1]


def test_an_apps_token_needs_no_name_but_a_wrong_one_is_told(github):
    github.login = "our-app[bot]"
    github.open(fenced(PORT_TAKEN))
    assert [answer(github), answer(github)] == ["commented: port-in-use", "unchanged: port-in-use"]
    github.issues[1]["body"] = fenced(NO_LIBUV)
    assert answer(github) == "edited its comment: libuv-missing"
    with pytest.raises(IssueTrackerError, match=r"comments as our-app.bot., and not as other; correct --login"):
        answer(github, login="other")
    assert len(github.answers()) == 1


@pytest.mark.parametrize(
    ("faults", "waited"),
    [
        ([Fault(POST, 403, {"Retry-After": 17})], 17),
        ([Fault(POST, 429, {"Retry-After": 5, "X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1_000_900})], 5),
        ([Fault(POST, 403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1_000_900})], 901),
        ([Fault(POST, 403, message="You have exceeded a secondary rate limit.")] * 2, 60 + 120),
        ([Fault(POST, 429)], 60),
        ([Fault("GET .*/comments", 200, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1_000_040}, after=True)], 41),
    ],
)
def test_rate_limits_are_waited_for(github, faults, waited):
    github.open(fenced(PORT_TAKEN))
    github.faults = list(faults)
    answer(github)
    posts = [request["time"] for request in github.requests if request["line"].startswith("POST")]
    assert posts[-1] - 1_000_000 == waited
    assert len(github.answers()) == 1


def test_a_rate_limit_that_lasts_too_long_ends_the_run(github):
    github.open(fenced(PORT_TAKEN))
    github.faults = [Fault(POST, 403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1_003_000})]
    with pytest.raises(RateLimitedError, match="another 3001 s"):
        answer(github, max_wait=300)
    assert len(github.writes()) == 1


def test_new_comments_are_a_second_apart(github):
    bot = github.bot()
    for _ in range(3):
        bot.answer(REPO, github.open(fenced(PORT_TAKEN)))
    assert [one["time"] - 1_000_000 for one in github.requests if one["line"].startswith("POST")] == [0, 1, 2]


def test_labels_follow_the_cause_and_a_removed_one_stays_off(github):
    labels = ["distributed", "cause: {cause}"]
    github.open(fenced(PORT_TAKEN), labels=[label("bug")])
    answer(github, labels=labels)
    assert github.labels() == ["bug", "distributed", "cause: port-in-use"]
    del github.issues[1]["labels"][1]
    github.comment(1, fenced(NO_LIBUV))
    answer(github, labels=labels)
    assert github.labels() == ["bug", "cause: libuv-missing"]


def test_deleting_its_comment_opts_the_issue_out(github):
    github.open(fenced(PORT_TAKEN))
    github.bot().run(IssueTask(REPO, 1, 1, "grace"))
    assert not github.labels()
    github.bot().run(IssueTask(REPO, 1, 1, ACTIONS))
    assert answer(github) == "silent: it has the label no-ddp-watch"


@pytest.mark.skipif(not openapi.FILE.exists(), reason="needs GitHub's OpenAPI description: run scripts/test-tools")
def test_the_check_against_openapi_can_fail():
    comments, made = f"/repos/{REPO}/issues/1/comments", openapi.example("issue-comment")
    assert not openapi.violations("POST", comments, {}, {"body": "x"}, 201, made)
    assert openapi.violations("POST", comments, {}, {"text": "x"}, 201, made)
    assert openapi.violations("POST", comments, {}, {"body": "x"}, 201, made | {"id": "one"})
    assert openapi.violations("PUT", comments, {}, {"body": "x"}, 201, made)
    assert openapi.violations("GET", comments, {"limit": "5"}, None, 200, [])
