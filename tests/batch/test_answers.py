import csv
import os
import shutil

import pytest
from batch.samples import HEALTHY, fill, triage

HOSTILE = "</script><img src=x onerror=\"document.title='taken'\">\x1b]0;x\x07"


def crash(host, number):
    return f"FATAL: Frobnicator {number} is wedged\nsrun: error: {host}: task 0: Exited with exit code 1\n"


def test_many_logs_are_ranked_with_hosts_dates_and_unknown_errors(box):
    fill(box, 20)
    os.utime(box.folder / "logs/00002.log", (86_400 * 365,) * 2)
    for number in range(3):
        box.write(f"logs/odd-{number}.log", HEALTHY + crash("cn7", 40 + number))
    lines = [" ".join(line.split()) for line in triage(box, "logs").out.splitlines()]
    assert lines[0] == "18 of 23 logs show a failure."
    assert lines[2].startswith("10 gpu-oom (56%, 1971-01-01 to ")
    assert "hosts: cn7 (3)" in lines
    assert lines[-2].startswith("3 ") and "Frobnicator # is wedged" in lines[-2]


def test_log_text_stays_text_in_the_csv(box):
    box.write(
        "=cmd().log",
        f'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\nValueError: "a",{HOSTILE}',
    )
    out = triage(box, "--csv", "=cmd().log").out
    (row,) = csv.DictReader(out.splitlines())
    assert (row["path"], row["cause"], "\x1b" in out) == ("'=cmd().log", "user-error", False)


@pytest.fixture
def page(box):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-sandbox"]).new_page(offline=True)


def test_the_page_filters_shows_evidence_and_runs_nothing_from_a_log(box, page):
    fill(box, 400)
    box.write(
        "logs/<b>.log", f'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\nValueError: {HOSTILE}'
    )
    assert triage(box, "--html=page.html", "logs").code == 0
    trouble = []
    page.on("pageerror", trouble.append)
    page.on("request", lambda request: request.url.endswith("page.html") or trouble.append(request.url))
    page.goto((box.folder / "page.html").as_uri())
    assert page.inner_text("h1") == "301 of 401 logs show a failure"
    assert page.locator("tr.log").count() == 100
    page.click("#causes button")
    assert page.inner_text("#count").startswith("200 logs")
    page.click("text=Clear")
    page.fill("#words", "onerror")
    page.click("tr.log")
    assert "</script><img src=x" in page.inner_text("tr.detail pre")
    assert (page.title(), page.locator("img, b").count(), trouble) == ("ddp-watch triage", 0, [])
