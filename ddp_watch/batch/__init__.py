"""Triage of many logs: finding them, diagnosing them on every core, and summing them up."""
