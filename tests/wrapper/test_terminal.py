import fcntl
import os
import select
import struct
import termios
import time

import pytest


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

    def expect(self, text):
        while text not in self.screen:
            assert select.select([self._master], [], [], 60)[0], self.screen
            self.screen += os.read(self._master, 4096)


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
    terminal.expect(b"name? ")
    terminal.type(b"ada\n")
    terminal.expect(b"(Pdb) ")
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
    terminal.expect(b" .")
    assert b"interrupts: 1 ." in terminal.screen
    assert process.wait(60) == 0
