"""The user's project: its config, its source files and its Git history, from which the jobs are made."""
