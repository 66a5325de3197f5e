def error_of(outcome):
    """Returns why the gate could not run its one model, and checks that it exited 2."""
    assert outcome.code == 2, outcome
    return outcome.model["error"]
