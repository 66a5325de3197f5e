"""Writes models, the copies of them that expose inner tensors, and firmware sources."""
