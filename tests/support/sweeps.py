"""Long sweeps, of which `make test` runs a sample and `make test-exhaustive` the rest."""

import pytest


def exhaustive(*values):
    """Values of a parameter that `make test` leaves out."""
    return [pytest.param(value, marks=pytest.mark.exhaustive) for value in values]
