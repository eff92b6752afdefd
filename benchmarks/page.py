"""Measures the page of a generated cluster with 50,000 jobs, beside one with 500. Needs Linux and Chromium.

With `--picture FILE`, it takes the picture for the docs instead.
"""

import argparse
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

DDP_WATCH = str(Path(sys.executable).with_name("ddp-watch"))
SMALL, LARGE, DAYS, REPEATS = 500, 50_000, 56, 5
NODES = [f"gpu{number:03}" for number in range(1, 129)]
USERS = [f"{team}{number}" for team in ("vision", "speech", "nlp", "robots", "bio") for number in range(1, 7)]
TRACEBACK = 'Traceback (most recent call last):\n  File "/home/{user}/train.py", line 88, in <module>\n    main()\n'
SLURM = "slurmstepd: error: *** JOB {job} ON {node} CANCELLED AT {end}"
ECC = "{node}:{pid}:{pid} [0] NCCL INFO Bootstrap : Using ib0\n" + TRACEBACK
ECC += "RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
ECC += "srun: error: {node}: task 0: Exited with exit code 1"
NEW = TRACEBACK + "OSError: [Errno 28] No space left on device: '/scratch/{user}/{job}/last.pt'"
# Each failure has its weight, Slurm's state, its longest run in hours, and its log's last lines.
FAILURES = [
    (30, "FAILED", 2, TRACEBACK + "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {pid}.00 MiB"),
    (8, "TIMEOUT", 12, SLURM + " DUE TO TIME LIMIT ***"),
    (22, "CANCELLED", 4, SLURM + " ***"),
    (14, "FAILED", 0.2, TRACEBACK + "KeyError: '{user}_loss'"),
    (6, "FAILED", 0.1, TRACEBACK + "ModuleNotFoundError: No module named 'flash_attn'"),
    (6, "FAILED", 0.1, "RuntimeError: The server socket has failed to listen on any local network address. "
     "port: 29500, useIpv6: 0, code: -98, name: EADDRINUSE, message: address already in use"),
    (8, "FAILED", 6, "[rank1]:[E ProcessGroupNCCL.cpp:616] [Rank 1] Watchdog caught collective operation timeout: "
     "WorkNCCL(SeqNum={pid}, OpType=ALLREDUCE, NumelIn=1024, NumelOut=1024, Timeout(ms)=600000) "
     "ran for 600031 milliseconds before timing out."),
]  # fmt: skip
# Each runs in the page, and is timed until the next frame has been drawn.
TYPE = "const field = document.querySelector('[name=words]'); field.value = '{}';"
TYPE += "field.dispatchEvent(new Event('input', {{bubbles: true}}))"
CLEAR = "document.querySelector('#clear').click()"
UNFOLD = "document.querySelector('#groups .unfold').click()"
ACTIONS = {
    "filter by words": TYPE.format("out of memory"),
    "clear the filter": CLEAR,
    "unfold a group": UNFOLD,
    "sort every job by user": "document.querySelector('#jobs th.is-user button').click()",
}
FRAME = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
# A child's peak starts from its parent's size, so a small process starts triage.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def generate(folder: Path, count: int, failing: float) -> None:
    """Writes `count` jobs' logs and their accounting. Two nodes are bad, and one failure began five days ago."""
    draw, now = random.Random(1), datetime.now().replace(microsecond=0)
    (folder / "logs").mkdir(parents=True)
    records = ["JobID|User|NodeList|AllocTRES|Start|End|State|ExitCode"]
    days = [now - timedelta(days=back) for back in range(DAYS)]
    chosen = draw.choices(days, [1 if day.weekday() > 4 else 3 for day in days], k=count)
    for job, day in enumerate(sorted(chosen), 410_000):
        end, user = day - timedelta(seconds=draw.randrange(40_000)), draw.choice(USERS)
        nodes = draw.sample(NODES, draw.choice([1, 1, 1, 2, 4, 8]))
        bad = [node for node in nodes if node in ("gpu017", "gpu094")]
        state, hours, text = "COMPLETED", 12.0, "Training finished."
        if bad and (now - end).days < 18 and draw.random() < 0.6:
            state, text = "FAILED", ECC
        elif (now - end).days < 5 and draw.random() < 0.08:
            state, text = "FAILED", NEW
        elif draw.random() < failing:
            _, state, hours, text = draw.choices(FAILURES, [failure[0] for failure in FAILURES])[0]
        start = end - timedelta(seconds=int(draw.uniform(0.1, 1) * hours * 3600))
        text = text.format(job=job, user=user, node=(bad or nodes)[0], end=end.isoformat(), pid=draw.randrange(99_999))
        (folder / f"logs/slurm-{job}.out").write_text(f"step 1 loss 2.31\nstep 2 loss 2.17\n{text}\n")
        times = f"{start.isoformat()}|{end.isoformat()}"
        code = int(state == "FAILED")
        records.append(f"{job}|{user}|{','.join(nodes)}|gres/gpu={4 * len(nodes)}|{times}|{state}|{code}:0")
    (folder / "sacct.txt").write_text("\n".join(records))


def triage(folder: Path, *options: str) -> float:
    """Returns the peak memory of triage's largest process, in megabytes."""
    command = [sys.executable, "-c", PEAK, DDP_WATCH, "triage", "--sacct=sacct.txt", *options, "logs"]
    return int(subprocess.check_output(command, cwd=folder)) * 1024 / 1e6


def measure_once(browser: Browser, file: Path) -> dict[str, float]:
    page = browser.new_page()
    page.goto(file.as_uri())
    figures = {"open, ms": page.evaluate(f"async () => {{ {FRAME}; return performance.now() }}")}
    time.sleep(1)  # A reader looks at the page before typing.
    for name, action in ACTIONS.items():
        timed = f"const start = performance.now(); {action}; {FRAME}; return performance.now() - start"
        figures[f"{name}, ms"] = page.evaluate(f"async () => {{ {timed} }}")
    session = page.context.new_cdp_session(page)
    session.send("HeapProfiler.collectGarbage")
    figures["the script's heap, MB"] = session.send("Runtime.getHeapUsage")["usedSize"] / 1e6
    page.close()
    return figures


def measure(browser: Browser, folder: Path, count: int, failing: float) -> dict[str, float]:
    generate(folder, count, failing)
    figures = {
        "triage's memory without the page, MB": triage(folder),
        "triage's memory with the page, MB": triage(folder, "--html=page.html"),
        "the page's size, MB": (folder / "page.html").stat().st_size / 1e6,
    }
    runs = [measure_once(browser, folder / "page.html") for _ in range(REPEATS)]
    return figures | {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def take_picture(browser: Browser, folder: Path, file: Path) -> None:
    generate(folder, 3000, 0.3)
    triage(folder, "--since=4w", "--html=page.html")
    page = browser.new_page(viewport={"width": 1280, "height": 1130})
    page.goto((folder / "page.html").as_uri())
    page.screenshot(path=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, metavar="FILE")
    parser.add_argument("--failing", type=float, default=1 / 3, help="the share of jobs that fail or are stopped")
    options = parser.parse_args()
    browsers = map(shutil.which, ("chromium", "google-chrome", "chromium-headless-shell"))
    chromium = next(filter(None, browsers), None) or sys.exit("This needs Chromium.")
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        if options.picture:
            take_picture(browser, Path(name), options.picture)
            return
        small, large = (measure(browser, Path(name, str(count)), count, options.failing) for count in (SMALL, LARGE))
    print(f"{'':40}{f'{SMALL:,} jobs':>12}{f'{LARGE:,} jobs':>14}{'ratio':>8}")
    for name in small:
        print(f"{name:40}{small[name]:12.1f}{large[name]:14.1f}{large[name] / small[name]:8.1f}")


if __name__ == "__main__":
    main()
