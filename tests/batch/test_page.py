"""The page that `triage --html` writes, in a real Chromium."""

import os
import re
import shutil
from datetime import date, timedelta

import pytest
from batch.samples import HEALTHY, NO_NCCL, OUT_OF_MEMORY, fill, triage
from harness import Sandbox

BROWSERS = ("chromium-headless-shell", "chromium", "google-chrome", "chromium-browser")
HOSTILE = "</script><!--<script><img src=x onerror=\"document.title='taken'\"> @DATA@ `<b>x</b>`"
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n'
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
HEADINGS = "JobID|User|NodeList|AllocTRES|End|ElapsedRaw|State"
# The id, the user, the node, the hours on one GPU, the days ago, Slurm's state and the log's end.
JOBS = [
    (9001, "ada", "cn1", 100, 5, "FAILED", ECC + "srun: error: cn1: task 0: Exited with exit code 1\n"),
    (9002, "bob", "cn10", 10, 5, "FAILED", OUT_OF_MEMORY),
    (9003, "bob", "cn10", 2, 2, "FAILED", OUT_OF_MEMORY),
    (9004, "ada", "cn2", 0.5, 2, "FAILED", OUT_OF_MEMORY),
    (9005, "cyd", "cn2", None, 1, "FAILED", NO_NCCL),
    (9006, "ada", "cn2", 500, 1, "CANCELLED", ""),
    (9007, "cyd", "cn1", 3, 6, "COMPLETED", ""),
    (10008, "bob", "cn2", 1, 1, "TIMEOUT", ""),
    (8000, "bob", "cn2", 1, 10, "FAILED", OUT_OF_MEMORY),
]
TODAY = date.today()


def day(ago):
    return (TODAY - timedelta(days=ago)).isoformat()


def write_cluster(box, jobs, *options):
    """Returns the text summary, and the page's address."""
    (box.folder / "logs").mkdir()
    records = [HEADINGS]
    for job, user, node, hours, ago, state, text in jobs:
        box.write(f"logs/slurm-{job}.out", HEALTHY + text)
        seconds = int(hours * 3600) if hours else ""
        records.append(f"{job}|{user}|{node}|gres/gpu=1|{day(ago)}T23:30:00|{seconds}|{state}")
    box.write("sacct.txt", "\n".join(records))
    return write_page(box, "--sacct=sacct.txt", *options)


def write_page(box, *options):
    result = triage(box, "--html=page.html", *options, "logs")
    assert result.code == 0, result.err
    return result.out, (box.folder / "page.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, BROWSERS)), None)
    if chromium is None:
        give_up = pytest.fail if os.environ.get("TESTS_REQUIRE_CHROMIUM") else pytest.skip
        give_up("needs Chromium: install it, or run scripts/test-tools as root on Debian")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-software-rasterizer"]
        )


@pytest.fixture(scope="module")
def tab(browser):
    # The reader is in another zone than triage, and must still see the summary's dates.
    return browser.new_page(offline=True, timezone_id="Pacific/Kiritimati")


@pytest.fixture
def page(tab):
    """Fails the test on a script's error, a breach of the page's policy, or a request for anything but the page."""
    trouble = []
    listeners = {
        "pageerror": lambda error: trouble.append(error),
        "console": lambda message: trouble.append(message.text),
        "request": lambda request: request.url.partition("#")[0].endswith("page.html") or trouble.append(request.url),
    }
    tab.goto("about:blank")
    tab.set_viewport_size({"width": 1280, "height": 720})
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert trouble == []


@pytest.fixture(scope="module")
def week(browser, tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("week"))
    yield write_cluster(box, JOBS, f"--since={day(7)}")
    box.close()


def texts(page, selector):
    return page.eval_on_selector_all(selector, "found => found.map((one) => one.textContent)")


def cells(page, section, column):
    return texts(page, f"#{section} > .body > .table > table > tbody > .row > .is-{column}")


def bars(page):
    return page.eval_on_selector_all(".bar", "found => found.map((one) => one.title)")


def press(page, selector):
    page.press(selector, "Enter")


def test_it_opens_on_the_answers_of_the_text_summary(page, week):
    summary, address = week
    page.goto(address)
    lines = summary[summary.index("6 of 8 jobs failed") :].replace("`", "").splitlines()
    assert texts(page, "h1, #context") == lines[:2]
    steps = [step.removesuffix("Show the jobs").strip() for step in texts(page, "#steps li")]
    assert steps == [line[5:] for line in lines[4:7]]
    assert texts(page, "#steps code")[:2] == ["--exclude=cn1", "torch.no_grad()"]
    assert cells(page, "groups", "cause") == re.findall(r"^  ([\w-]+) \[", summary, re.MULTILINE)
    assert cells(page, "groups", "hours") == ["100", "12", "1.0", "unknown"]
    assert "3 jobs, 12 GPU-hours" in summary  # Both round 12.5 the same way.
    assert cells(page, "groups", "owner")[:2] == ["the cluster", "the user"]
    assert cells(page, "groups", "users") == ["ada", "2", "bob", "cyd"]
    assert (cells(page, "groups", "first")[1], cells(page, "groups", "last")[1]) == (day(5), day(2))
    assert texts(page, "mark")[:2] == ["new", "growing, from 1"]
    assert cells(page, "stops", "hours") == ["500"]
    assert cells(page, "users", "user") == ["ada", "bob", "cyd"]
    assert cells(page, "users", "hours") == ["100", "13", "unknown"]


def test_a_suspect_node_unfolds_into_its_evidence(page, week):
    page.goto(week[1])
    assert texts(page, "#nodes td") == ["cn1", "1", "2", day(5), "0"]
    assert texts(page, "#exclude code") == ["--exclude=cn1"]
    press(page, "#nodes .unfold")
    assert texts(page, "#nodes samp") == [ECC.strip()]
    press(page, "#nodes a")
    assert cells(page, "jobs", "job") == ["9001", "9007"]


def test_a_step_leads_past_any_filter_to_its_jobs_and_their_evidence(page, week):
    page.goto(week[1] + "#user=cyd")
    page.click("#steps a")
    assert texts(page, "#groups .detail td.is-job") == ["9002", "9003", "9004"]
    assert 0 < page.locator("#groups .open").bounding_box()["y"] < 360
    page.click("#groups .detail td.is-time")
    assert texts(page, ".quote > *, .path") == ["line 30", OUT_OF_MEMORY.strip(), "logs/slurm-9002.out"]
    assert "nvidia-smi" in texts(page, "dd code")
    press(page, "#groups .open .unfold")
    assert texts(page, ".detail") == []


def test_evidence_from_the_accounting_has_no_line_number(page, week):
    page.goto(week[1] + "#words=10008")
    press(page, "#jobs .unfold")
    assert texts(page, ".quote") == ["sacct gives the state TIMEOUT"]


def test_each_filter_narrows_what_is_below_it_and_leaves_the_answers(page, week):
    page.goto(week[1])
    answers = texts(page, ".answers")
    for fragment, jobs in {
        "words=ALLOCATE+bob": ["9002", "9003"],
        "words=logs/slurm-9007": ["9007"],
        "owner=nobody": ["9006"],
        "cause=none": ["9007"],
        "node=cn1": ["9001", "9007"],
        f"day={day(2)}": ["9003", "9004"],
        f"day=..{day(5)}": ["9001", "9002", "9007"],
        "user=gone&day=2026-99-99&groups=nonsense": [],
        "user=bob&cause=gpu-oom": ["9002", "9003"],
    }.items():
        page.goto(f"{week[1]}#{fragment}")
        page.wait_for_selector(f"#scope:has-text('keeps {len(jobs)} of 8 jobs')")
        assert sorted(cells(page, "jobs", "job")) == jobs, fragment
    assert (cells(page, "groups", "jobs"), cells(page, "users", "failed")) == (["2"], ["2"])
    assert texts(page, ".answers") == answers


def test_the_filter_and_the_sort_survive_a_reload_and_go_back(page, week):
    page.goto(week[1])
    page.select_option("[name=user]", "bob")
    page.type("[name=words]", "cuda")
    press(page, "#jobs th.is-job button")
    page.reload()
    assert page.url.endswith("#user=bob&words=cuda&jobs=job")
    assert (cells(page, "jobs", "job"), page.input_value("[name=words]")) == (["9002", "9003"], "cuda")
    page.go_back()
    page.wait_for_selector("#jobs th.is-time[aria-sort]")
    assert cells(page, "jobs", "job") == ["9003", "9002"]
    page.go_back()
    page.wait_for_selector("#scope:has-text('keeps 3')")
    assert (page.input_value("[name=words]"), page.input_value("[name=user]")) == ("", "bob")
    press(page, "#clear")
    assert len(cells(page, "jobs", "job")) == 8


def test_columns_sort_by_keyboard_with_the_unknown_last(page, week):
    page.goto(week[1])
    press(page, "#groups th.is-hours button")
    assert cells(page, "groups", "hours") == ["1.0", "12", "100", "unknown"]
    page.keyboard.press("Space")
    assert cells(page, "groups", "hours") == ["100", "12", "1.0", "unknown"]
    press(page, "#jobs th.is-job button")
    assert cells(page, "jobs", "job")[-2:] == ["9007", "10008"]


def test_the_trend_keeps_empty_days_and_a_bar_filters(page, week):
    page.goto(week[1])
    assert bars(page) == [
        f"{day(6)}: 0 jobs",
        f"{day(5)}: 2 jobs (the cluster: 1, the user: 1)",
        f"{day(4)}: 0 jobs",
        f"{day(3)}: 0 jobs",
        f"{day(2)}: 2 jobs (the user: 2)",
        f"{day(1)}: 2 jobs (the user: 2)",
    ]
    press(page, "button.bar")
    assert (cells(page, "jobs", "job"), page.input_value("[name=to]")) == (["9001", "9002"], day(5))


def test_a_long_span_is_drawn_by_month_and_a_shorter_by_week(page, box):
    dates = [date(2022, 1, 31), date(2024, 2, 29), date(2024, 6, 30)]
    jobs = [(9000 + one.month, "ada", "cn1", 1, (TODAY - one).days, "FAILED", NO_NCCL) for one in dates]
    address = write_cluster(box, jobs)[1]
    page.goto(address)
    assert (len(bars(page)), bars(page)[25]) == (30, "2024-02-01 to 2024-02-29: 1 job (the user: 1)")
    page.fill("[name=from]", "2024-01-01")
    assert (len(bars(page)), bars(page)[8]) == (26, "2024-02-26 to 2024-03-03: 1 job (the user: 1)")


def test_a_narrow_screen_needs_no_sideways_scrolling(page, week):
    page.set_viewport_size({"width": 360, "height": 720})
    page.goto(week[1])
    press(page, "#steps a")
    press(page, "#groups .detail .unfold")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_many_jobs_are_drawn_a_part_at_a_time(page, box):
    fill(box, 130)
    page.goto(write_page(box)[1])
    assert cells(page, "jobs", "hours") == ["unknown"] * 15
    press(page, "#jobs .more")
    page.keyboard.press("Enter")
    assert len(set(cells(page, "jobs", "job"))) == 130 and page.is_hidden("#jobs .more")


def test_nothing_from_a_log_runs_or_becomes_markup(page, box):
    (box.folder / "logs").mkdir()
    box.write("logs/<b>\x1b.log", f"{TRACEBACK}ValueError: {HOSTILE}\n")
    page.goto(write_page(box)[1] + "#words=<img+onerror")
    press(page, "#steps a")
    press(page, "#groups .detail .unfold")
    assert HOSTILE in texts(page, "samp")[-1]
    assert texts(page, ".path") == ["logs/<b>\\x1b.log"]
    assert (page.title(), texts(page, "img, b")) == ("ddp-watch triage", [])


def test_the_policy_refuses_any_other_script(tab, week):
    tab.goto(week[1])
    script = "Object.assign(document.createElement('script'), {text: 'document.title = 1'})"
    tab.evaluate(f"document.body.append({script})")
    assert tab.title() == "ddp-watch triage"
