"""Reads and rewrites command lines, and the scripts that they name."""
