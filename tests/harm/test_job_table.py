"""A command with several jobs is reported job by job."""

import pytest
from harness import job, unused_port

pytestmark = pytest.mark.torch


def test_a_shell_loop_is_told_which_of_its_jobs_failed(box):
    body = """
        dist.init_process_group("gloo", f"tcp://127.0.0.1:{sys.argv[1]}", rank=0, world_size=1)
        new_model()(torch.ones(3))"""
    box.write("trial.py", job(body))
    ports = [str(port) for port in (unused_port(), box.hold_port(), unused_port())]
    result = box.watch("sh", "-c", f"for port in {' '.join(ports)}; do python trial.py $port; done")
    assert (result.code, result.report["outcome"], len(result.causes)) == (0, "ok", 1), result.err
    assert [(one["command"][1:], one["outcome"], one["cause"]) for one in result.report["jobs"]] == [
        (["trial.py", ports[0]], "ok", "none"),
        (["trial.py", ports[1]], "failed", "port-in-use"),
        (["trial.py", ports[2]], "ok", "none"),
    ]
    count, failure, again = result.said.splitlines()[-3:]
    assert "2 of 3 jobs finished" in count
    assert "job 2 failed" in failure and "[port-in-use]" in failure
    assert "to run it again" in again and again.endswith(f"trial.py {ports[1]}")
    assert "press Train" not in result.said and "recovered" not in result.said


def test_a_deferred_fix_reaches_only_the_script_that_failed(box):
    show = "print(sys.argv[0], 'has rank', os.environ.get('RANK'))"
    box.write("train.py", job(f"dist.init_process_group('gloo')\nnew_model()(torch.ones(3))\n{show}"))
    box.write("export.py", job(show))
    script = "python train.py; until grep -q 'next run' said; do sleep 0.1; done; python export.py; python train.py"
    with open(box.folder / "said", "wb") as said:
        result = box.watch("sh", "-c", script, stderr=said, fast=True)
    assert (result.code, result.out.splitlines()) == (0, ["export.py has rank None", "train.py has rank 0"])


def test_the_last_of_many_trials_cost_the_watcher_no_more_than_the_first(box):
    """2,000 forks of torch take a minute, so the reports of one real trial are repeated for quick processes."""
    body = """
        import json, psutil, subprocess
        watcher, model = psutil.Process().parent(), new_model()
        real = forking.Process(target=model, args=(torch.ones(3),))
        real.start()
        real.join()
        channel = os.path.join(os.environ["DDP_WATCH_CHANNEL"], "events.jsonl")
        reports = [report for report in map(json.loads, open(channel)) if real.pid in report.values()]
        def repeat_trial():
            child, now = subprocess.Popen(["true"]), time.time()
            child.wait()
            with open(channel, "a") as file:
                for report in reports:
                    copy = {name: child.pid if value == real.pid else value for name, value in report.items()}
                    copy.update({name: now for name in ("time", "started") if name in report})
                    file.write(json.dumps(copy) + "\\n")
        def cost_of(trials):
            before = sum(watcher.cpu_times()[:2])
            for _ in range(trials):
                repeat_trial()
            time.sleep(2)
            return sum(watcher.cpu_times()[:2]) - before
        print(cost_of(200), cost_of(1600), cost_of(200))"""
    box.write("sweep.py", job(body))
    result = box.watch("python", "sweep.py")
    first, _, last = map(float, result.out.split())
    assert last < 2 * first + 0.1, result.out  # CPU seconds, which vary with the machine's load.
    assert [one["outcome"] for one in result.report["jobs"]] == ["ok"] * 2001
