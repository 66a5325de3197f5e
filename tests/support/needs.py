"""What a test may lack on a user's machine. Under .ci/run, a lack fails instead of skipping."""

import importlib.util
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
CORPUS = Path(os.environ["TFLITE_GATE_CORPUS"]).resolve() if os.environ.get("TFLITE_GATE_CORPUS") else None


def lacking(reason):
    (pytest.fail if os.environ.get("TFLITE_GATE_NO_SKIPS") else pytest.skip)(reason)


def need_tool(name):
    return shutil.which(name) or lacking(f"{name} is not installed")


def need_module(name):
    if importlib.util.find_spec(name) is None:
        lacking(f"the {name} package is not installed")


def need_linux(what):
    if sys.platform != "linux":
        lacking(f"{what} needs Linux")


def need_dvc():
    return os.environ.get("TFLITE_GATE_DVC") or need_tool("dvc")


def need_corpus():
    if not (CORPUS and (CORPUS / "verdicts.jsonl").is_file()):
        lacking("TFLITE_GATE_CORPUS does not name the model corpus, a folder with a verdicts.jsonl")
    return CORPUS


def corpus_rows():
    """What the real runtimes did with each model of the corpus."""
    return [json.loads(line) for line in (need_corpus() / "verdicts.jsonl").read_text().splitlines()]


def quantizer_python():
    return os.environ.get("TFLITE_GATE_QUANTIZER_PYTHON") or lacking(
        "TFLITE_GATE_QUANTIZER_PYTHON names no Python with litert-quantizer"
    )


def legacy_python():
    return os.environ.get("TFLITE_GATE_LEGACY_PYTHON") or lacking(
        "TFLITE_GATE_LEGACY_PYTHON names no Python with tflite-runtime 2.14"
    )
