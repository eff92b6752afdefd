"""The HTML page of a triage."""
