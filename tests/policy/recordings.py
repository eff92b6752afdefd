"""Journals of real runs, and the means to replay and alter them.

`pytest -m journal --record-journals` records them again, from the tests that are marked `journal`. Run it
in a network namespace, so that no address of your machine is recorded.
"""

import shutil
import sys
from pathlib import Path

from ddp_watch.remediate.model import actions
from ddp_watch.remediate.model.journal import read_entries
from ddp_watch.remediate.model.observations import FixesTried, Tick
from ddp_watch.remediate.policy.replay import replay

FOLDER = Path(__file__).with_name("journals")
JOURNALS = sorted(str(path.relative_to(FOLDER).with_suffix("")) for path in FOLDER.glob("*/*.journal"))


def keep_journal(box_folder, name):
    """Copies a test's journals, with neutral names in place of the recording machine's."""
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    (FOLDER / name).mkdir()
    neutral = {
        box_folder: "/srv/job",
        sys.prefix: "/opt/venv",
        sys.base_prefix: "/usr",
        FOLDER.parents[2]: "/opt/ddp-watch",
    }
    for journal in box_folder.glob("state*/logs/*/*.journal"):
        text = journal.read_text()
        for path, replacement in neutral.items():
            text = text.replace(str(path), replacement)
        node = journal.parents[2].name.removeprefix("state")
        (FOLDER / name / (f"node{node}-{journal.name}" if node else journal.name)).write_text(text)


def lines_of(name):
    path = FOLDER / (name if "/" in name else f"{name}/attempt-1")
    return Path(f"{path}.journal").read_text().splitlines()


def events_of(name):
    return list(read_entries(lines_of(name)))


def before(events, kind):
    """Returns the events before the first of this kind, without the tick at which an action was decided."""
    kept = events[: next(n for n, event in enumerate(events) if isinstance(event, kind))]
    return kept[:-1] if issubclass(kind, actions.Action) else kept


def only(items, kind):
    return [item for item in items if isinstance(item, kind)]


def wait(run, seconds, reply=lambda request: None):
    """Lets time pass, and returns what is decided meanwhile. `reply` answers the actions.

    The clock ticks every second, but only every ten between the first and the last minutes of a long wait.
    """
    known, passed = len(run.actions), 0
    while passed < seconds:
        count, step = len(run.actions), 10 if 300 <= passed < seconds - 60 else 1
        passed += step
        run.feed(Tick(time=run.now + step))
        if len(run.actions) > count and (answer := reply(run.actions[-1])):
            answer.time = run.now
            run.feed(answer)
    return run.actions[known:]


def played(events):
    """Replays the events to the end of the run, giving the policy the ticks that a changed decision needs."""
    run = replay(events)
    if isinstance(run.state.request, actions.TryFixes):
        run.feed(FixesTried(time=run.now, findings=run.state.attempt.failure.findings))
    wait(run, 20)
    return run
