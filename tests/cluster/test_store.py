"""What may cross the watchers' store, and which jobs share one."""

import contextlib
import json
import sys
from dataclasses import replace

import pytest
from harness import unused_port

from ddp_watch.remediate.cluster.board import Board, NoMeeting
from ddp_watch.remediate.cluster.lookout import _stalled_in_join
from ddp_watch.remediate.cluster.messages import Account, Vote, count_votes, find_root, parsed
from ddp_watch.remediate.cluster.site import Site, find_site
from ddp_watch.remediate.jobs import Job, Member, Rendezvous

PLAN = Rendezvous("static", "node0:29500", "none", 2, 2, 8, 0, ("-u", "/a/train.py", "--node_rank", "0", "--lr=1"))
ACCOUNT = Account.model_validate(
    dict.fromkeys(Account.model_fields)
    | {"node": "a", "only_waited": False, "failed_at": 5, "trained": False, "evidence": ()}
    | {"cause": "peer-died", "confidence": "high", "summary": ""}
)


def site_of(attempt=1, meet_at=None, **changes):
    launcher = Member(1, python="python", rendezvous=replace(PLAN, **changes))
    return find_site(Job(None, 0, launcher=launcher), None, ["torchrun"], attempt, meet_at)


def test_the_nodes_of_a_job_share_a_key_and_no_other_job_does(monkeypatch):
    own = site_of()
    peer = site_of(node_rank=1, endpoint="10.0.0.1:29500", program=("/b/train.py", "--node_rank", "1", "--lr=1"))
    assert (own.key, own.ports) == (peer.key, peer.ports)
    others = [site_of(endpoint="node0:29501"), site_of(run_id="b"), site_of(program=("train.py",)), site_of(attempt=2)]
    others += [site_of(program=("train.py", *words)) for words in (["--rank", "8"], ["--rank", "9"], ["a/x"], ["b/x"])]
    monkeypatch.setenv("SLURM_JOB_ID", "another")
    assert len({site.key for site in (own, *others, site_of())}) == 10


def test_where_there_is_no_master_a_setting_says_where_to_meet():
    assert site_of(most_nodes=1) is None and site_of(backend="etcd") is None
    site = site_of(backend="etcd", meet_at="node3:4000")
    assert (site.host, site.ports) == ("node3", (4000,))


def test_two_jobs_that_want_the_same_port_do_not_mix():
    first = Site(sys.executable, "127.0.0.1", (unused_port(), unused_port()), "first", 2, 0, 29500, False)
    with contextlib.ExitStack() as stack:

        def board(**changes):
            return stack.enter_context(contextlib.closing(Board(replace(first, **changes))))

        host = board()
        assert host.seat(100).hosts
        host.post("news", "of the first")
        other_host, other_guest, twin = (
            board(key="second"),
            board(key="second", node_rank=1),
            board(ports=(*first.ports[:1], unused_port())),
        )
        assert twin.seat(100).hosts  # The first job, started again.
        assert other_host.seat(100).hosts and not other_guest.seat(100).hosts
        other_guest.post("news", "of the second")
        assert (host.read("news", 0, 9), other_host.read("news", 0, 9)) == (["of the first"], ["of the second"])
        other_host.close()
        with pytest.raises(NoMeeting):
            other_guest.read("news", 0, 9)


@pytest.mark.parametrize(
    "forged",
    [
        {"cause": "rm -rf"},
        {"node": "a; reboot"},
        {"node": "--uid=0"},
        {"free_port": 22},
        {"free_port": "1; reboot"},
        {"address": "$(reboot)"},
        {"signature": "a b"},
        {"evidence": ["x"] * 3},
    ],
    ids=str,
)
def test_only_valid_data_is_taken_from_the_store(forged):
    assert parsed(Account, ACCOUNT.model_dump_json()) == ACCOUNT
    assert parsed(Account, json.dumps(ACCOUNT.model_dump() | forged)) is None


def test_text_from_the_store_is_redacted_and_cannot_drive_a_terminal():
    account = parsed(Account, json.dumps(ACCOUNT.model_dump() | {"summary": "\x1b[2J password=abc", "env": {"A": "b"}}))
    assert account.summary == " [2J password=[redacted]" and not hasattr(account, "env")


def test_a_cause_beats_its_echoes_whatever_the_clocks_say():
    echo, cause = ACCOUNT, ACCOUNT.model_copy(update={"node": "b", "cause": "gpu-oom", "failed_at": 9})
    finding = find_root([echo, None, cause], 2)
    assert (finding.root, finding.root_place, finding.obstacle) == (cause, 2, None)
    twin = ACCOUNT.model_copy(update={"node_rank": 0})
    assert "same place" in find_root([twin, twin], 2).obstacle


@pytest.mark.parametrize(
    ("fixes", "agreed"),
    [(["interface:a", "interface:b"], True), (["nccl:p2p", "nccl:nvls"], False), (["port:1"], False)],
)
def test_all_must_vote_for_the_same_fix(fixes, agreed):
    votes = [Vote(node="a", fix=fix) for fix in fixes]
    assert (count_votes(votes, 2, votes[0], ACCOUNT).objection is None) == agreed


def test_a_node_with_a_rank_that_computes_does_not_listen():
    waiting = Member(1, joining_since=1.0)
    assert _stalled_in_join(Job((), 0, ranks=[waiting, Member(2)])) is waiting
    assert _stalled_in_join(Job((), 0, ranks=[Member(2, initialised_at=1.0)])) is None
    assert _stalled_in_join(Job((), 0, ranks=[waiting, Member(2, computing_since=2.0)])) is None
