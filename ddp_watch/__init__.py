"""Watch a PyTorch distributed job, name its failure, and relaunch it with the fix."""
