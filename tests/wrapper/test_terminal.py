import fcntl
import os
import re
import select
import struct
import termios
import time
from pathlib import Path

import psutil
import pytest
from harness import eventually


class Terminal:
    """A real pseudo-terminal that controls the watcher's session, as a user's does."""

    def __init__(self, box):
        self._box = box
        self._master, self._slave = os.openpty()
        self.screen = b""
        self.resize(30, 100)

    def resize(self, rows, columns):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def run(self, script, **streams):
        streams = {"stdin": self._slave, "stdout": self._slave, "stderr": self._slave, **streams}
        return self._box.start("python", "-c", script, preexec_fn=self._take_control, **streams)

    def _take_control(self):
        fcntl.ioctl(self._slave, termios.TIOCSCTTY, 0)

    def type(self, keys):
        os.write(self._master, keys)

    def shell(self):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._slave)
        self._box.spawn(["bash", "--norc", "-i"], {"HISTFILE": ""}, preexec_fn=self._take_control, **streams)
        return self

    def close(self):
        os.close(self._master)

    def expect(self, pattern):
        deadline = time.monotonic() + 60
        while not (match := re.search(pattern, self.screen)):
            left = deadline - time.monotonic()
            assert left > 0 and select.select([self._master], [], [], left)[0], self.screen
            self.screen += os.read(self._master, 4096)
        return match


@pytest.fixture
def terminal(box):
    return Terminal(box)


def test_the_job_sees_a_terminal_and_its_bytes_are_translated_once(terminal):
    process = terminal.run("import os; print(*map(os.isatty, range(3)), '\\x1b[31mred\\rbar')")
    terminal.expect(b"\n")
    assert terminal.screen == b"True True True \x1b[31mred\rbar\r\n"
    assert process.wait(60) == 0


def test_a_redirected_stream_is_no_terminal(terminal):
    process = terminal.run("import os; print(os.isatty(1), os.isatty(2))", stdout=-1)
    assert process.communicate()[0] == b"False True\n"


def test_the_size_follows_the_window(terminal):
    terminal.run("import os, time\nwhile True: print(*os.get_terminal_size()); time.sleep(0.05)")
    terminal.expect(b"100 30")
    terminal.resize(50, 132)
    terminal.expect(b"132 50")


def test_input_and_breakpoint_work(terminal):
    process = terminal.run("name = input('name? ')\nbreakpoint()\nprint('bye', name)")
    terminal.expect(rb"name\? ")
    terminal.type(b"ada\n")
    terminal.expect(rb"\(Pdb\) ")
    terminal.type(b"p name.upper()\n")
    terminal.expect(b"'ADA'")
    terminal.type(b"c\n")
    terminal.expect(b"bye ada")
    assert process.wait(60) == 0


def test_ctrl_c_arrives_once(terminal):
    script = """
import signal
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
input('ready')
print('interrupts:', len(seen), '.')
"""
    process = terminal.run(script)
    terminal.expect(b"ready")
    terminal.type(b"\x03")
    time.sleep(1)  # Room for a second delivery, were there one.
    terminal.type(b"\n")
    terminal.expect(rb"\d \.")
    assert b"interrupts: 1 ." in terminal.screen
    assert process.wait(60) == 0


def test_ctrl_z_stops_the_job_and_fg_resumes_it(box, terminal):
    box.write("asks.py", "import os; print('pid', os.getpid(), end='.'); print('hello', input().upper()); exit(7)")
    terminal.shell().type(b"ddp-watch -- python asks.py\n")
    pid = int(terminal.expect(rb"pid (\d+)\.")[1])
    terminal.type(b"\x1a")
    terminal.expect(b"Stopped")
    eventually(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    terminal.type(b"fg; echo code $?\n")
    eventually(lambda: psutil.Process(pid).status() != psutil.STATUS_STOPPED)
    terminal.type(b"ada\n")
    terminal.expect(b"hello ADA")
    terminal.expect(b"code 7")


def test_a_closed_terminal_hangs_the_job_up_once_and_it_may_go_on(box, terminal):
    script = """
import signal, time
seen = []
signal.signal(signal.SIGHUP, lambda *_: seen.append(1))
print('ready')
while not seen: time.sleep(0.05)
print('more ' * 100_000); time.sleep(1)
exit(10 + len(seen))
"""
    process = terminal.run(script)
    terminal.expect(b"ready")
    terminal.close()
    result = box.finish(process)
    assert (result.code, result.report["outcome"]) == (11, "interrupted")
    assert Path(result.report["attempts"][0]["log"]).read_text().count("more") == 100_000
