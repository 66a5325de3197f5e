"""Writes models: the repairs of `fix`, the copies that expose inner tensors, and firmware sources.

A repair is one of the `passes`. It changes the model through an `edit`, directly or by way of a draft from `forms`,
and first asks `runnable` whether the target would run the result.
"""
