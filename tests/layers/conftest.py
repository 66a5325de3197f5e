import pytest


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes longer than analysing a small model."""
    monkeypatch.setattr("tflite_gate.checks.layers.heat_map.save_heat_map", lambda *arguments: b"")
