"""Jobs on several nodes: a watcher on each, or one around the launcher that reaches them all."""
