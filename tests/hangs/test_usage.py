"""What is read of a rank's use of the CPU."""

import subprocess
import sys

import psutil
import pytest

from ddp_watch.remediate.tracking.stacks import _cpu_of_children


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep no time of children that have ended")
def test_programs_that_a_rank_runs_in_turn_count_after_they_have_ended():
    work = "import time\nwhile time.process_time() < 0.1: pass"
    script = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {work!r}]); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as rank:
        rank.stdout.readline()
        seconds = _cpu_of_children(psutil.Process(rank.pid))
        rank.communicate(b"\n")
    assert seconds >= 0.07
