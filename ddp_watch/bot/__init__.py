"""Answers issues on GitHub and Gitea with the cause of the failure that they report."""
