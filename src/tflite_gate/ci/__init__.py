"""The gate in a pipeline: its jobs, its comment and its container."""
