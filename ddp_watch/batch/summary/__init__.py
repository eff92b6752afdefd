"""Sums up many jobs: what keeps failing, for whom, on which nodes, at what cost, and what to do first."""
