import gc
import re
import signal
import zlib

import pytest
from harness import Sandbox
from policy.recordings import keep_journal

# Started with `&`, nohup or perf, we would pass signals on as ignored or blocked to the processes that test them.
if hasattr(signal, "pthread_sigmask"):
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
for name in ("SIGINT", "SIGQUIT", "SIGHUP", "SIGUSR2"):
    if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_IGN:
        signal.signal(getattr(signal, name), lambda *_: None)


gc.set_threshold(100_000)  # Collecting more often would take a tenth of the quick tests' time.


def pytest_addoption(parser):
    parser.addoption("--sample", action="store_true", help="give a test that loops over many inputs a quarter of them")
    parser.addoption("--record-journals", action="store_true", help="keep the journals of the tests marked `journal`")


def pytest_collection_modifyitems(items):
    """These files mostly wait, so they go first, where other tests can use the cores meanwhile."""
    waiting = ("signals", "tail", "gitea", "page", "terminal", "state", "own_faults", "following")
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in waiting)


def pytest_collection_finish():
    gc.freeze()  # The collected tests last until the end, so no later collection need look at them.


def pytest_sessionfinish():
    gc.collect()
    gc.freeze()  # pytest goes on to collect ten more times.


@pytest.fixture
def sample(request):
    """Returns the inputs that a test is to loop over: all, or with `--sample` a quarter that its name chooses."""
    start, step = (zlib.crc32(request.node.name.encode()) % 4, 4) if request.config.getoption("--sample") else (0, 1)
    return lambda inputs: inputs[start::step]


@pytest.fixture
def cases(sample):
    from corpus_cases import CASES

    return sample(CASES)


@pytest.fixture
def tmp_path(request, tmp_path_factory):
    """Shorter than pytest's own, because jobs make Unix sockets in it, whose paths hold about 100 bytes."""
    return tmp_path_factory.mktemp(re.sub(r"\W", "_", request.node.name.removeprefix("test_"))[:14])


@pytest.fixture
def box(tmp_path, request):
    sandbox = Sandbox(tmp_path)
    if not request.node.get_closest_marker("torch"):
        sandbox.env["TESTS_FORBID_TORCH"] = "1"  # Keeps the marker true, and the quick tests quick.
    if request.node.get_closest_marker("gpu"):
        sandbox.forks = False  # This process has loaded the GPU's driver, which a fork cannot use.
    elif request.path.parent.name not in ("transparency", "hook", "windows"):  # These look closely at a process.
        sandbox.env["TESTS_SAVE_TIME"] = "1"
    journal = request.config.getoption("--record-journals") and request.node.get_closest_marker("journal")
    if journal:
        sandbox.env["DDP_WATCH_DEBUG"] = "1"
    yield sandbox
    sandbox.close()
    if journal:
        keep_journal(tmp_path, *journal.args)
