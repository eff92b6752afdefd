import pytest

from ddp_watch import Diagnosis
from ddp_watch.remediate.fixes.catalog import next_fix
from ddp_watch.remediate.model.facts import Facts, JobFacts
from ddp_watch.remediate.model.fix import Launch

LAUNCH = Launch(("python", "train.py"))


@pytest.mark.parametrize(
    ("job", "mentions", "advice"),
    [
        (JobFacts(), {}, "MASTER_PORT=21000 python train.py"),
        (JobFacts(), {"port": "train.py:3"}, "in train.py:3, change the port to 21000"),
        (JobFacts(uses_torchrun=True), {}, "where it is set, change the port to 21000"),
        (JobFacts(store_port=29500), {"port": "train.py:3"}, "in train.py:3, change port 29500 to 21000"),
    ],
)
def test_advice_names_the_old_port_only_if_it_is_known(job, mentions, advice):
    fix = next_fix(Diagnosis("port-in-use", "high", ""), Facts(job, free_port=21000, mentions=mentions), LAUNCH)
    assert LAUNCH.fixed_form(fix) == (advice,)
    assert "None" not in fix.id + fix.change


@pytest.mark.parametrize(("port", "ending"), [(None, ""), (12355, " in place of 12355")])
def test_the_move_to_torchruns_port_names_the_old_one_only_if_it_is_known(port, ending):
    env = {"TORCHELASTIC_USE_AGENT_STORE": "True", "MASTER_PORT": "29500"}
    job = JobFacts(is_hooked=True, starting_env=env, store_port=port)
    fix = next_fix(Diagnosis("master-unreachable", "high", ""), Facts(job), LAUNCH)
    assert fix.change == f"torchrun's own port{ending}"
