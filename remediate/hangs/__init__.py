"""Tells a job that will wait for ever from one that is only slow. Each check is a part of the policy."""
