"""Follows the logs of jobs that were started elsewhere, and reports each failure once."""
