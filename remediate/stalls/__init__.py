"""Jobs that wait instead of ending: before the join, in training, and after a rank has failed."""
