"""A job with a watcher on each node: the watchers agree on the original error, and all relaunch or none does."""
