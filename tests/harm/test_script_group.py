"""A launch script can end its helpers by the id of the process group that it would lead without ddp-watch."""

from harness import eventually

SCRIPT = """
trap 'trap "" TERM; kill -- -$$; echo "kill returned $?"' EXIT
sh -c 'echo yes > up; exec sleep 600' > /dev/null 2>&1 &
until [ -s up ]; do sleep 0.05; done
"""


def test_killing_its_own_group_ends_the_helpers_and_spares_the_watcher(box):
    box.write("launch.sh", SCRIPT)
    result = box.watch("bash", "launch.sh")
    assert (result.code, result.out, result.report["outcome"]) == (0, "kill returned 0\n", "ok"), result.err
    eventually(lambda: not box.leftovers())
