"""This folder goes first on the job's PYTHONPATH, so it holds nothing but sitecustomize and its package."""
