"""What the tests of stalls, deadlocks and slow ranks share. They run tests/jobs/unwell.py."""

from harness import FORKING, JOBS, TORCHRUN, eventually, unused_port


def line_of(text):
    lines = (JOBS / "unwell.py").read_text().splitlines()
    return f"unwell.py:{next(number for number, line in enumerate(lines, 1) if text in line)}"


PAUSED, BACKWARD, BARRIER = line_of("time.sleep(0.5)"), line_of("loss.backward()"), line_of("dist.barrier()")


def forked(*arguments):
    return [*FORKING, "unwell.py", *arguments]


def unwell(*arguments):
    return [*TORCHRUN, f"--master-port={unused_port()}", "unwell.py", *arguments]


def watch_until(box, words, command, **keywords):
    """Lets the job go on and finish once ddp-watch has said the words."""
    said = box.folder / "said.log"
    with open(said, "wb") as file:
        watcher = box.start(*command, stderr=file, **keywords)
    eventually(lambda: words in said.read_text() or watcher.poll() is not None)
    box.write("release", "")
    box.write("enough", "")
    result = box.finish(watcher)
    result.err = said.read_text()
    return result


def touching_after(words, name):
    """Shell to put before a node's command. It makes the file once the first node's watcher has said the words."""
    return f"(until grep -qs '{words}' err0 || [ -e code0 ]; do sleep 0.2; done; touch {name}) & "
