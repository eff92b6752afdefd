"""Reads a log: unpacks it, decodes it, and keeps the excerpts that matter."""
