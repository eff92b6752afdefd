"""Judges whether a job is really training, and warns where it is not the training that was meant."""
