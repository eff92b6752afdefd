"""With events dropped, duplicated or cut short, the policy never does more than it would with all of them."""

import random

import pytest
from policy.recordings import JOURNALS, events_of, lines_of, only, played, wait

from ddp_watch.remediate.hook._ddp_watch_hook.events import Exited, ProcessEvent, Saved
from ddp_watch.remediate.model import actions, observations
from ddp_watch.remediate.model.answer import Answer
from ddp_watch.remediate.model.journal import read_entries
from ddp_watch.remediate.policy.replay import replay

SEEDS = range(25)
IN_A_COLLECTIVE = (("/site-packages/torch/distributed/distributed_c10d.py", 1),)


def grave(run):
    """Returns what the run did that needs certainty: each stop, relaunch and claim of verification."""
    found = set()
    for action in run.actions if run else ():
        if isinstance(action, actions.StopProcesses | actions.Suspend):
            found |= {("stop", pid) for pid in action.pids}
        elif isinstance(action, actions.StopCommand | actions.ClearLeftovers | actions.Relaunch | actions.DeferFix):
            found.add(type(action).__name__)
        elif isinstance(action, actions.Vote) and action.objection is None:
            found.add("Relaunch")
        elif isinstance(action, actions.TellVerification | actions.Finish) and action.verification.status == "verified":
            found.add("verified")
    return found


def damage(lines, chance):
    lines = list(lines)
    for _ in range(chance.choice([1, 1, 2, 5])):
        place = chance.randrange(len(lines))
        kind = chance.choice(["drop", "drop", "duplicate", "cut the line", "cut the journal"])
        if kind == "duplicate":
            lines.insert(chance.randint(place, len(lines)), lines[place])
        elif kind == "cut the line":
            lines[place] = lines[place][: chance.randrange(len(lines[place]) + 1)]
        elif place:
            del lines[place : place + 1 if kind == "drop" else None]
    return lines


def is_droppable(event):
    return isinstance(event, ProcessEvent) and not isinstance(event, Exited)


def worst_reply(action):
    """Answers every probe as if the job were stuck for ever."""
    if isinstance(action, actions.SampleStacks):
        stacks = dict.fromkeys(action.pids, IN_A_COLLECTIVE)
        return observations.StacksSampled(job=action.job, stacks=stacks, usage={})
    if isinstance(action, actions.ProbeJoin):
        return observations.JoinProbed(
            job=action.job,
            started=action.time,
            host_name="",
            addresses=dict.fromkeys(action.addresses, observations.AddressStatus.FOREIGN),
            holders={port: observations.PortHolder(999, Answer.NO) for _, port in action.stores},
            dead_addresses=dict.fromkeys(action.pids, "10.0.0.1"),
        )
    return None


@pytest.mark.parametrize("name", JOURNALS)
def test_a_damaged_journal_never_leads_to_more(name, sample):
    allowed = grave(replay(events_of(name)))
    for seed in sample(SEEDS):
        lines = damage(lines_of(name), random.Random(seed))
        assert grave(replay(read_entries(lines))) <= allowed, f"seed {seed}"


@pytest.mark.parametrize("name", JOURNALS)
def test_duplicates_change_nothing(name):
    doubled = [line for line in lines_of(name) for _ in range(2)]
    assert repr(replay(read_entries(doubled)).actions) == repr(replay(events_of(name)).actions)


@pytest.mark.parametrize("name", JOURNALS)
def test_a_job_that_can_no_longer_report_is_left_alone(name, sample):
    """From some moment on the hook's reports fail, as on a full disk, and every rank seems to stand still."""
    events = events_of(name)
    allowed = grave(replay(events))
    for place in sample(random.Random(0).choices(range(1, len(events)), k=5)):
        lost = observations.EventsLost(time=events[place].time, reason="full")
        rest = [event for event in events[place:] if not isinstance(event, ProcessEvent)]
        for ending in (rest, []):
            run = replay([*events[:place], lost, *ending])
            wait(run, 90, worst_reply)
            assert grave(run) <= allowed, f"from event {place}"


@pytest.mark.parametrize("name", JOURNALS)
def test_verification_rests_only_on_what_was_seen(name, sample):
    """Even with no notice of the loss, missing signs of a start or of progress never lead to it."""
    events = events_of(name)
    allowed = grave(replay(events))
    for seed in sample(SEEDS):
        chance = random.Random(seed)
        kept = [event for event in events if not is_droppable(event) or chance.random() > 0.15]
        assert grave(replay(kept)) & {"verified"} <= allowed, f"seed {seed}"


def test_it_is_the_notice_of_a_loss_that_prevents_the_harm():
    """Without the notice, the same loss would have a checkpoint overwritten. So the tests above can fail."""
    lines = [line for line in lines_of("checkpoint") if '"event": "Saved"' not in line]
    noticed = list(read_entries(lines))
    unnoticed = [event for event in events_of("checkpoint") if not isinstance(event, Saved)]
    for checked in only([*noticed, *unnoticed], observations.FilesChecked):  # As if its folder were not searched.
        checked.found, checked.search_is_complete = None, True
    assert only(played(unnoticed).actions, actions.Relaunch)
    assert not only(played(noticed).actions, actions.Relaunch)
