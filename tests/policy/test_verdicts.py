"""Judging ranks on GPUs. The journal is of a run on the CPU, with the devices and the driver's view changed."""

import copy

import pytest
from policy.recordings import before, events_of, only, played

from ddp_watch.remediate.hook._ddp_watch_hook import events as reports
from ddp_watch.remediate.model import actions, observations
from ddp_watch.remediate.model.findings import Occasion
from ddp_watch.remediate.policy.replay import replay
from ddp_watch.remediate.verify.verification import verify


def judge(places, listed=None):
    """`places` are each rank's device and GPU. `listed` are the ranks that the driver lists, if there is a driver."""
    events = events_of("pause")
    pids = {event.rank: event.pid for event in only(events, reports.Joining)}
    for event in only(events, reports.Computing):
        if event.is_step:
            event.device, event.gpu = places[0 if event.pid == pids[0] else 1]
    if listed is not None:
        vars(only(events, observations.DriverSeen)[0]).update(gpus=("L4", "L4"), pids=[pids[rank] for rank in listed])
    return only(played(events).actions, actions.Finish)[0].verification


@pytest.mark.parametrize(
    ("listed", "words"), [([0, 1], "NVML lists 2 of the 2"), ([], "could not confirm"), (None, "could not confirm")]
)
def test_a_blind_driver_never_makes_a_gpu_run_a_cpu_one(listed, words):
    verification = judge([("cuda:0", "A"), ("cuda:0", "B")], listed)
    assert (verification.status, verification.device, verification.warnings) == ("verified", "gpu", ())
    assert words in verification.evidence[-1]


@pytest.mark.parametrize("device", ["mps:0", "xpu:1"])
def test_apples_and_intels_gpus_are_gpus(device):
    verification = judge([(device, None)] * 2)
    assert (verification.status, verification.device, verification.warnings) == ("verified", "gpu", ())
    assert "NVML" not in " ".join(verification.evidence)


def test_ranks_on_one_gpu_are_noticed():
    (warning,) = judge([("cuda:0", "A"), ("cuda:0", "A")]).warnings
    assert warning.startswith("ranks 0, 1 share one GPU")


def test_one_rank_on_the_cpu_makes_the_job_no_gpu_job():
    verification = judge([("cuda:0", "A"), ("cpu", None)])
    assert (verification.device, verification.warnings) == ("cpu", ("only some ranks are on a GPU: not rank 1",))


def test_a_cpu_run_draws_a_warning_only_beside_a_gpu_that_is_not_hidden():
    assert judge([("cpu", None)] * 2).warnings == ()
    assert judge([("cpu", None)] * 2, listed=[]).warnings == ()  # The recorded job has CUDA_VISIBLE_DEVICES empty.
    events = events_of("pause")
    for event in events:
        getattr(event, "env", {}).pop("CUDA_VISIBLE_DEVICES", None)
    only(events, observations.DriverSeen)[0].gpus = ("L4",)
    (warning,) = only(played(events).actions, actions.Finish)[0].verification.warnings
    assert "this torch was built for the CPU only" in warning


@pytest.mark.parametrize(("seconds_earlier", "status"), [(1, "verified"), (10, "unverified")])
def test_a_request_to_stop_excuses_only_the_failures_that_it_may_have_caused(seconds_earlier, status):
    run = replay(before(events_of("pause"), reports.Exited))
    failure = {**vars(only(events_of("pause"), reports.Exited)[0]), "code": 1, "raised": True, "exception": "KeyError"}
    run.feed(reports.Exited(**failure))
    asked_at = failure["time"] + seconds_earlier
    run.feed(observations.SignalReceived(time=asked_at, number=2, is_stop_request=True))
    assert verify(run.state, run.state.principal_job, asked_at).status == status


def test_finished_jobs_and_past_workers_do_not_pile_up():
    """The first stage of a real run is repeated, under new pids, as in a sweep."""
    start, *events = before(events_of("two-stages"), observations.ProcessGone)
    trial = [event for event in only(events, reports.ProcessEvent) if event.pid == only(events, reports.Exited)[0].pid]
    run = replay([start])
    for number in range(1, 2501):
        for event in map(copy.copy, trial):
            event.pid = number
            run.feed(event)
        run.feed(observations.ProcessGone(time=start.time, pid=number))
        run.feed(observations.Tick(time=start.time))
    assert (len(run.state.table.jobs), len(run.state.finished.results)) == (1, 2499)
    assert run.state.finished.any_worked and len(run.state.processes) <= 1000


@pytest.mark.parametrize("delay", [0, 0.2], ids=["started-together", "started-after-the-failure"])
@pytest.mark.parametrize("place", ["store", "join", "script"])
def test_workers_of_which_one_fails_at_once_are_one_job(place, delay):
    events = events_of("port-in-script")
    run, started = replay(events[:1]), events[0].time
    program = {**vars(only(events, reports.StoreOpening)[0]), "world_size": 2, "ppid": 9, "is_forked": True}
    joining = {**vars(only(events, reports.Joining)[0]), "rank": None, "world_size": None}
    ending = {"code": 1, "raised": True, "exception": "", "steps": 0, "is_worker": True, "ppid": 9, "stubs": []}
    for pid in (1, 2):
        own = {**program, "pid": pid, "started": started + delay * (pid - 1)}
        loaded, exited = reports.TorchLoaded(**own), reports.Exited(pid=pid, **ending)
        failure = [reports.StoreFailed(pid=1, error="EADDRINUSE"), exited] if pid == 1 else []
        seen = {
            "store": [reports.StoreOpening(**{**own, "serves": pid == 1}), *failure],
            "join": [loaded, reports.Joining(**{**joining, "pid": pid}), exited],
            "script": [loaded, exited],
        }
        for event in seen[place]:
            event.time = event.received = own["started"] + 0.1
            run.feed(event)
    assert [sorted(rank.pid for rank in job.ranks) for job in run.state.table.jobs] == [[1, 2]]


@pytest.mark.parametrize("is_loading", [False, True])
def test_a_command_does_not_count_as_running_on_while_a_rank_still_loads_torch(is_loading):
    events = before(events_of("web-ui"), actions.CloseLog)
    only(events, reports.Joining)[0].world_size = only(events, reports.Joining)[-1].world_size = 3
    if is_loading:
        events.insert(1, observations.UnhookedPythonSeen(time=events[0].time, pid=1, python="python"))
    occasions = [action.occasion for action in only(replay(events).actions, actions.Investigate)]
    assert (Occasion.REPORT_DUE in occasions) != is_loading
