import os
import sys

import pytest
from harness import on_url

from ddp_watch.remediate.probes.canary import Trial, run_trial

pytestmark = pytest.mark.torch

GLOO = Trial(sys.executable, "gloo", "cpu", 2)


def test_a_trial_passes_fails_or_says_that_it_could_not_run(box):
    assert run_trial(GLOO, box.env).status == "passed"
    failed = run_trial(GLOO, {**box.env, "GLOO_SOCKET_IFNAME": "absent0"})
    assert (failed.status, "absent0" in failed.output) == ("failed", True)
    assert run_trial(Trial(sys.executable, "nccl", "cuda", 1), box.env).status == "not-run"
    assert run_trial(Trial(os.devnull, "gloo", "cpu", 1), box.env).status == "not-run"
    assert not box.leftovers()


@pytest.mark.journal("canary")
def test_a_candidate_that_fails_the_trial_costs_no_relaunch(box):
    """Both adapters connect, but gloo takes an interface's name as a list, so it cannot use one with a comma."""
    network = "adapter a,b 10.1.0.1/24; adapter eth0 10.2.0.1/24; own_name_is 10.2.0.1; refuse 127.0.0.1"
    box.write("train.py", on_url(23000).replace("127.0.0.1", "10.2.0.1"))
    result = box.watch_isolated(network, "python", "train.py", env={"GLOO_SOCKET_IFNAME": "absent0"})
    result.assert_recovered("no-interface")
    assert "a trial all-reduce failed with interface a,b" in result.said
    assert result.report["attempts"][1]["fixes"][0]["id"] == "interface:eth0"
