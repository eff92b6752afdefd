"""Facts about this host and the job, found by trying."""
