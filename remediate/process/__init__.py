"""Starts the command and stands between it and the user: output, input, signals, descendants."""
