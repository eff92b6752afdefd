"""Parses excerpts into lines, messages, exceptions and exits. It knows nothing of the rules."""
