"""Matches the rules against parsed excerpts, chooses the root cause, and writes the diagnosis."""
