"""Runs a command on this process's console, and saves the screen. Presses Ctrl-C once the file `ready` is there."""

import ctypes
import msvcrt
import os
import signal
import subprocess
import sys
import time
from ctypes.wintypes import DWORD, HANDLE, SHORT
from pathlib import Path

kernel32 = ctypes.windll.kernel32
kernel32.SetConsoleCtrlHandler(None, False)  # A test runner may have switched Ctrl-C off for its descendants.
signal.signal(signal.SIGINT, lambda *_: None)
keyboard, screen = os.open("CONIN$", os.O_RDWR), os.open("CONOUT$", os.O_RDWR)
command = subprocess.Popen(sys.argv[1:], stdin=keyboard, stdout=screen, stderr=screen)
while command.poll() is None:
    if os.path.exists("ready"):
        os.rename("ready", "pressed")
        kernel32.GenerateConsoleCtrlEvent(0, 0)
    time.sleep(0.05)

handle, layout = HANDLE(msvcrt.get_osfhandle(screen)), (SHORT * 11)()
kernel32.GetConsoleScreenBufferInfo(handle, layout)
count = layout[0] * (layout[3] + 1)
text = ctypes.create_unicode_buffer(count + 1)
kernel32.ReadConsoleOutputCharacterW(handle, text, count, 0, ctypes.byref(DWORD()))
Path("screen").write_text(text.value, encoding="utf-8")
sys.exit(command.returncode)
