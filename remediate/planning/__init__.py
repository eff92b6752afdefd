"""From a failed attempt to its findings: the diagnosis, the facts about this host, and the fix."""
