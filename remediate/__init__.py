"""Turns a diagnosis into a verified run: supervise, probe, fix, verify."""
