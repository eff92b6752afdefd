"""A job of a few seconds, in the real job's interpreter, that tries a fix before a relaunch pays for it."""
