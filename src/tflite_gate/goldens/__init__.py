"""Stored outputs and the comparison with them, shared by simulation and device."""
