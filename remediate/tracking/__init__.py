"""Gets the hook into the job, and turns what the hook, the process table and files show into events."""
