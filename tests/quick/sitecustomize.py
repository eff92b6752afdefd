"""A third of the time that a short job takes goes to collecting garbage, while torch loads and as Python ends."""

import atexit
import gc

gc.set_threshold(1_000_000)
atexit.register(gc.freeze)
