"""What time alone leads to. Each test replays a real run up to some moment, and then lets the clock run on."""

import re
from dataclasses import replace

import pytest
from policy.recordings import before, events_of, only, wait

from ddp_watch.remediate.hook._ddp_watch_hook import events as reports
from ddp_watch.remediate.model import actions, observations
from ddp_watch.remediate.model.answer import Answer
from ddp_watch.remediate.model.observations import AddressStatus, PortHolder
from ddp_watch.remediate.policy.replay import replay

HOUR = 3600
IN_A_COLLECTIVE = (("/site-packages/torch/distributed/distributed_c10d.py", 1), ("/srv/job/train.py", 9))
AT_WORK = (("/srv/job/train.py", 20),)


def run_until(name, kind, **options):
    events = before(events_of(name), kind)
    events[0].options = replace(events[0].options, **options)
    return replay(events)


def probed(status=AddressStatus.USABLE, holder=None):
    def reply(action):
        if not isinstance(action, actions.ProbeJoin):
            return None
        holders = {port: holder for _, port in action.stores if holder}
        addresses = dict.fromkeys(action.addresses, status)
        return observations.JoinProbed(
            job=action.job, started=action.time, host_name="h", addresses=addresses, holders=holders, dead_addresses={}
        )

    return reply


def sampled(stack, written=lambda action: 0, parents_only_wait=Answer.YES, cpu_share=0):
    def reply(action):
        if isinstance(action, actions.ProbeParents):
            return observations.ParentsProbed(job=action.job, only_wait=parents_only_wait)
        if isinstance(action, actions.AskDriver):
            return observations.DriverSeen(gpus=(), pids=())
        if not isinstance(action, actions.SampleStacks):
            return None
        cpu_seconds = round(action.time * cpu_share, 2)  # As the system counts it.
        usage = dict.fromkeys(action.pids, observations.Usage(cpu_seconds, megabytes=written(action)))
        return observations.StacksSampled(job=action.job, stacks=dict.fromkeys(action.pids, stack), usage=usage)

    return reply


def seconds_to_stop(run, reply, limit=HOUR):
    """Counts from the run's last event."""
    start = run.now
    stops = only(wait(run, limit, reply), actions.StopProcesses)
    return stops[0].time - start if stops else None


def test_a_long_wait_for_a_slow_rank_is_mentioned_once_and_never_ended():
    run = run_until("slow-rank", actions.ProbeJoin)
    decided = wait(run, HOUR, probed())
    assert {type(action) for action in decided} == {actions.ProbeJoin, actions.Tell}
    (told,) = only(decided, actions.Tell)
    assert re.match(r"still waiting, after 6[01] s, for the store at 127.0.0.1:", told.text)
    assert len(only(decided, actions.ProbeJoin)) < 90


def test_a_probe_that_never_answers_proves_nothing():
    assert seconds_to_stop(run_until("foreign-master", actions.ProbeJoin), lambda action: None) is None


@pytest.mark.parametrize(
    ("holder", "earliest", "latest"),
    [
        (PortHolder(99, Answer.NO), 10, 14),
        (PortHolder(99, Answer.YES), 22, 27),
        (PortHolder(None, Answer.UNKNOWN), 22, 27),
    ],
)
def test_a_holder_that_may_be_a_store_is_given_longer(holder, earliest, latest):
    run = run_until("silent-holder", actions.ProbeJoin)
    (stop,) = only(wait(run, 60, probed(holder=holder)), actions.StopJob)
    assert earliest <= stop.time - run.state.jobs[0].launcher.stores[-1].since <= latest


def test_a_holder_that_has_only_just_started_is_no_proof():
    assert (
        seconds_to_stop(run_until("silent-holder", actions.ProbeJoin), probed(holder=PortHolder(2, Answer.NO))) is None
    )


@pytest.mark.parametrize(
    ("status", "causes"),
    [
        (AddressStatus.USABLE, []),
        (AddressStatus.FOREIGN, ["master-unreachable"]),
        (AddressStatus.UNRESOLVED, ["bad-hostname"]),
    ],
)
def test_the_masters_address_decides_the_cause(status, causes):
    decided = wait(run_until("foreign-master", actions.ProbeJoin), 120, probed(status))
    assert [stop.diagnosis.cause for stop in only(decided, actions.StopJob)] == causes


def test_a_proof_about_a_wait_that_has_ended_is_not_used():
    run = run_until("foreign-master", actions.ProbeJoin)
    (probe,) = wait(run, 12)
    for process in run.state.jobs[0].processes:
        run.feed(reports.StoreOpened(pid=process.pid, time=run.now, port=23000))
    run.feed(probed(AddressStatus.FOREIGN)(probe))
    assert seconds_to_stop(run, probed(), 60) is None


def test_a_long_stall_in_training_is_mentioned_once_and_never_ended():
    run = run_until("stuck-rank", actions.SampleStacks, hang_timeout=None)
    decided = wait(run, HOUR, sampled(AT_WORK))
    (told,) = only(decided, actions.Tell)
    assert "Nothing is stopped" in told.text and "ranks 0, 1 stand at train.py:20" in told.text
    assert not only(decided, actions.StopProcesses) and len(decided) < 20


@pytest.mark.parametrize(("first_steps_took", "shown_after"), [(1, 30), (18, 60), (600, 120)])
def test_a_stall_after_too_few_steps_to_time_one_goes_by_their_mean(first_steps_took, shown_after):
    run = run_until("stuck-rank", actions.SampleStacks, hang_timeout=None)
    (job,) = run.state.jobs
    run.now = stepped_at = max(run.now, job.working_since + first_steps_took)
    for rank in job.ranks:
        run.feed(observations.StepsCounted(time=stepped_at, pid=rank.pid, steps=3))
    (told,) = only(wait(run, 200, sampled(AT_WORK)), actions.TellStall)
    assert shown_after <= told.time - stepped_at <= shown_after + 12


def test_ranks_that_work_and_print_between_steps_are_no_stall():
    run = run_until("stuck-rank", actions.SampleStacks, hang_timeout=None)
    for second in range(HOUR):
        run.feed(observations.OutputSeen(time=run.now))
        assert not only(wait(run, 1, sampled((("/srv/job/evaluate.py", second),))), actions.Tell)


def deadlock(**changes):
    """Replays a real deadlock up to its proof, with these changes to what rank 1 reported."""
    events = before(events_of("deadlock"), actions.StopJob)
    (report,) = (one for one in only(events, reports.NoProgress) if "barrier" in one.operation)
    vars(report).update(changes)
    return replay(events)


def test_a_deadlock_is_stopped_within_seconds():
    assert seconds_to_stop(deadlock(), sampled(IN_A_COLLECTIVE), 30) <= 10


@pytest.mark.parametrize(
    "changes",
    [
        {"number": 3},
        {"group": "7", "members": [1]},
        {"restarts": "1"},
        {"operation": "gloo:all_reduce", "sizes": [[4]], "types": ["Float"]},
        {"operation": "", "has_unfinished": False, "frames": AT_WORK},
        {"is_blocked": False},
        {"timeout": 30.0},
    ],
    ids=["behind", "another group", "another restart", "the same call", "slow", "at work", "its own time-out"],
)
def test_what_is_no_proof_of_a_deadlock(changes):
    assert seconds_to_stop(deadlock(**changes), sampled(IN_A_COLLECTIVE)) is None


def test_a_rank_that_has_left_the_group_may_finish_its_work():
    run = deadlock(operation="", has_unfinished=False, frames=AT_WORK)
    (rank,) = (one for one in run.state.jobs[0].ranks if one.rank == 1)
    run.feed(reports.GroupLeft(pid=rank.pid, time=run.now, collectives=1, steps=20))
    decided = wait(run, HOUR, sampled(AT_WORK))
    assert not only(decided, actions.StopProcesses)
    assert "rank 1 stands at train.py:20, having left the group" in only(decided, actions.TellStall)[0].text


def test_ranks_that_move_while_the_job_prints_outlast_the_hang_timeout():
    run = run_until("stuck-rank", actions.SampleStacks)
    for second in range(600):
        run.feed(observations.OutputSeen(time=run.now))
        assert not only(wait(run, 1, sampled(((IN_A_COLLECTIVE[0][0], second),))), actions.StopProcesses)
    assert seconds_to_stop(run, sampled(AT_WORK), 60) <= run.state.options.hang_timeout + 6


@pytest.mark.parametrize("timeout", [8, 10, 60, 600])
@pytest.mark.parametrize(("cpu_share", "is_stopped"), [(0.001, True), (0.007, False)])
def test_light_work_on_the_cpu_is_told_from_polling_whatever_the_hang_timeout(timeout, cpu_share, is_stopped):
    run = run_until("stuck-rank", actions.SampleStacks, hang_timeout=timeout)
    assert (seconds_to_stop(run, sampled(AT_WORK, cpu_share=cpu_share), 10 * timeout) is not None) == is_stopped


def test_a_pause_of_the_watcher_gives_the_job_its_full_time_again():
    run = run_until("stuck-rank", actions.SampleStacks, hang_timeout=100)
    run.now += HOUR
    run.feed(observations.Resumed(time=run.now))
    assert 100 <= seconds_to_stop(run, sampled(IN_A_COLLECTIVE), 200) <= 180


def test_nothing_is_stopped_once_the_job_has_been_asked_to_stop():
    run = run_until("stuck-rank", actions.SampleStacks)
    run.feed(observations.SignalReceived(time=run.now, number=15, is_stop_request=True))
    assert wait(run, HOUR, sampled(IN_A_COLLECTIVE)) == []


@pytest.mark.parametrize(
    ("device", "reply", "limits"),
    [
        ("cpu", sampled(IN_A_COLLECTIVE), (10, 25)),
        ("cpu", sampled(AT_WORK), None),
        ("cpu", sampled(()), None),
        ("cuda:0", sampled(AT_WORK), (60, 77)),
        ("cuda:0", sampled(AT_WORK, lambda action: int(action.time)), None),
        ("cuda:0", sampled(()), None),
    ],
    ids=["in a collective", "at work", "no answer", "at one line on a GPU", "saving on a GPU", "no answer on a GPU"],
)
def test_the_peer_of_a_failed_rank_is_stopped_only_when_it_is_seen_to_wait(device, reply, limits):
    events = before(events_of("blocked-peer"), actions.SampleStacks)
    for event in only(events, reports.Computing):
        event.device = device if event.is_step else event.device
    seconds = seconds_to_stop(replay(events), reply, 600)
    assert seconds is None if limits is None else limits[0] <= seconds <= limits[1]


@pytest.mark.parametrize("answer", [Answer.NO, Answer.UNKNOWN])
def test_a_blocked_peer_is_left_to_a_parent_that_may_restart_the_failed_rank(answer):
    run = replay(before(events_of("blocked-peer"), actions.SampleStacks))
    decided = wait(run, HOUR, sampled(IN_A_COLLECTIVE, parents_only_wait=answer))
    assert not only(decided, actions.StopProcesses)
    assert [told.topic for told in only(decided, actions.Tell)] == ["blocked-peers"]


def test_a_launcher_with_restarts_left_is_waited_for():
    events = events_of("launcher-restart")
    first_failure = next(n for n, event in enumerate(events) if isinstance(event, reports.Exited))
    assert seconds_to_stop(replay(events[: first_failure + 1]), sampled(IN_A_COLLECTIVE), 600) is None
    only(events, reports.Launching)[0].max_restarts = 0
    assert seconds_to_stop(replay(events[: first_failure + 1]), sampled(IN_A_COLLECTIVE), 600) is not None


def test_word_of_another_nodes_failure_stops_only_ranks_that_wait():
    def told_of_a_failure(stack):
        def reply(action):
            is_listening = isinstance(action, actions.MonitorPeers)
            return observations.PeerFailed(node="node9") if is_listening else sampled(stack)(action)

        return reply

    def training():
        return run_until("two-nodes/node1-attempt-2", reports.Exited)

    assert seconds_to_stop(training(), told_of_a_failure(AT_WORK), 600) is None
    assert seconds_to_stop(training(), sampled(IN_A_COLLECTIVE), 600) is None
    assert seconds_to_stop(training(), told_of_a_failure(IN_A_COLLECTIVE), 600) < 30
    stepping = training()
    stepping.feed(observations.PeerFailed(time=stepping.now, node="node9"))
    for step in range(10, 100):
        stepping.feed(observations.StepsCounted(time=stepping.now, pid=stepping.state.jobs[0].ranks[0].pid, steps=step))
        assert seconds_to_stop(stepping, told_of_a_failure(IN_A_COLLECTIVE), 5) is None
