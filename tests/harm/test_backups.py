"""Which renamed folders are taken for earlier work that a second run would replace."""

import os
import subprocess
import time

import pytest

from ddp_watch.remediate.model.actions import CheckFiles
from ddp_watch.remediate.probes.files import check_files
from ddp_watch.remediate.process.clock import Clock

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a time of the last change of status")


def moment():
    """Returns a time that is clearly apart from the file times before and after it."""
    time.sleep(0.03)
    now = time.time()
    time.sleep(0.03)
    return now


@pytest.mark.parametrize(
    ("set_up", "while_working", "backup"),
    [
        ("mv out previous_run", "", "previous_run"),
        ("mkdir archive; mv out archive/", "", "archive/out"),
        ("mv out out_20260101_120000", "", None),
        ("chmod 770 out", "", None),
        ("cp -a out copy", "", None),
        ("tar -cf out.tar out; mkdir new; tar -xf out.tar -C new", "", None),
        ("cp -p out/model.pt downloaded.pt", "", None),
        ("", "mv out good_run", None),
    ],
)
def test_a_folder_counts_if_the_command_renamed_it_and_would_choose_the_name_again(
    tmp_path, set_up, while_working, backup
):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/model.pt").write_text("precious")
    started = moment()
    subprocess.run(["sh", "-ec", set_up], cwd=tmp_path, check=True)
    since = moment()
    subprocess.run(["sh", "-ec", while_working], cwd=tmp_path, check=True)
    request = CheckFiles(paths=[], commands=[(str(tmp_path), [])], since=since, started=started, why="")
    assert check_files(request, (), tmp_path / "state", Clock()).backup == (backup and str(tmp_path / backup))
