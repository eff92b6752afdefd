"""Decides what to do next, from the state and the time alone. It reads no clock and touches nothing."""
