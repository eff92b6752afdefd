"""Turns the bytes of a log into a diagnosis. Starts no process."""
