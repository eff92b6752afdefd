"""Joins logs and accounting records into jobs, and gives each job one diagnosis."""
