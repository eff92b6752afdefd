"""Command lines and scripts that are not well formed."""

import pytest

from ddp_watch.remediate.command.launchers import find_launcher
from ddp_watch.remediate.command.script import read_options


@pytest.mark.parametrize("rest", [(), ("train.py", "--fast"), ("--nnodes", "1", "train.py"), ("-m", "train")])
def test_an_option_that_lost_its_value_does_not_take_the_next_word(rest):
    call = find_launcher(("torchrun", "--master-port", *rest))  # As from `--master-port $UNSET`.
    assert call.value("--master_port") is None
    assert call.with_value("--master_port", "21877") == ("torchrun", "--master-port=21877", *rest)


def test_a_negative_number_is_a_value():
    call = find_launcher(("torchrun", "--master-port", "-1", "train.py"))
    assert call.with_value("--master_port", "21877") == ("torchrun", "--master-port", "21877", "train.py")


def test_a_script_that_is_too_deep_to_parse_has_no_options(tmp_path):
    (script := tmp_path / "train.py").write_text("-" * 100_000 + "1")
    assert read_options(script) == ()
