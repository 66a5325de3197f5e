"""Starts the child, in a Python where tflite-gate need not be installed.

It imports this one package by its location. Putting our site-packages on the path would bring our numpy along.
"""

import importlib.util
import os
import sys

if __name__ == "__main__":
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != here]
    package = os.path.dirname(os.path.dirname(here))
    spec = importlib.util.spec_from_file_location("tflite_gate", os.path.join(package, "__init__.py"))
    assert spec
    sys.modules["tflite_gate"] = importlib.util.module_from_spec(spec)

    # Whatever native code prints must not land among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    importlib.import_module("tflite_gate.runners.child.serve").serve(sys.stdin.buffer, replies)
