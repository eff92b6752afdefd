"""Asks its whole process group for a checkpoint with SIGUSR1, and counts the signals that arrive."""

import faulthandler
import os
import signal
import time

from common import dist, join, train

got = []
for number in (signal.SIGUSR1, signal.SIGURG, signal.SIGALRM):
    signal.signal(number, lambda number, _: got.append(signal.Signals(number).name))
join()
print(train(stock=True))
for send in (lambda: os.killpg(0, signal.SIGUSR1), lambda: signal.raise_signal(signal.SIGURG)):
    send()
    time.sleep(0.7)
signal.setitimer(signal.ITIMER_REAL, 0.01)
time.sleep(0.2)
print(got, faulthandler.is_enabled(), signal.pthread_sigmask(signal.SIG_BLOCK, []))
print([number.name for number in signal.Signals if signal.getsignal(number) == signal.SIG_IGN])
dist.destroy_process_group()
