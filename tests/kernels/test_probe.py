"""The tables against the real runtimes."""

import os
import random
import sys

import pytest

from probe_kernels.compare import describe, disagreements
from probe_kernels.measure import Measurement
from probe_kernels.recipes import RECIPES
from probe_kernels.runtimes import Bench, Runtime
from support import needs
from support.sweeps import exhaustive
from tflite_gate.targets import find_target
from tflite_gate.targets.kernels.choice import tables_for
from tflite_gate.targets.kernels.table import kernel_table, matches, releases
from tflite_gate.targets.operators import builtins_of, customs_of

TARGETS = ("tflm", "litert", "litert@2.14")
# Measured in full, beside a seeded share of the rest. `python -m probe_kernels compare` measures all.
ALWAYS = ("CONCATENATION", "SOFTMAX")
SHARE = 6


@pytest.fixture(scope="module")
def bench():
    return Bench()


@pytest.fixture(params=TARGETS)
def runtime(request):
    needs.need_linux("the probe")
    if request.param == "litert@2.14":
        python = os.environ.get("TFLITE_GATE_LEGACY_PYTHON") or needs.lacking("TFLITE_GATE_LEGACY_PYTHON is not set")
        return Runtime(request.param, python)
    needs.need_module("tflite_micro" if request.param == "tflm" else "ai_edge_litert")
    return Runtime(request.param, sys.executable)


def operators_of(name):
    target = find_target(name, {})
    return sorted({*builtins_of(target), *customs_of(target)})


@pytest.mark.parametrize("name", ["tflm", *(f"litert@{it}".removesuffix("@current") for it in releases("litert"))])
def test_every_operator_has_a_recipe_and_data(name):
    (measured,) = tables_for(find_target(name, {}))
    assert [it for it in operators_of(name) if it not in RECIPES or not measured.kernel(it)] == []


def test_the_tables_were_made_from_todays_recipes():
    for runtime in ("tflm", "litert"):
        kernels = {name: kernel_table(runtime, "current").kernel(name) for name in operators_of(runtime)}
        assert {name: it.layout.text for name, it in kernels.items()} == {
            name: RECIPES[name].layout.text for name in kernels
        }


def test_every_operator_runs_in_a_kind_that_the_table_lists(bench, runtime):
    (measured,) = tables_for(find_target(runtime.target, {}))
    cases = []
    for name in operators_of(runtime.target):
        kinds = [kind for kind in RECIPES[name].all_kinds() if matches(measured.kernel(name).kinds, kind)]
        cases.append(RECIPES[name].typed(max(kinds, key=lambda kind: kind.count("float32"))))
    results = bench.run(runtime, cases)
    assert [case.name for case, (verdict, _) in zip(cases, results, strict=True) if verdict != "runs"] == []


@pytest.mark.parametrize("is_wide", [False, *exhaustive(True)])
def test_check_agrees_with_the_runtime(bench, runtime, is_wide):
    available = operators_of(runtime.target)
    common = [it for it in operators_of("tflm") if it in operators_of("litert")]
    names = {*ALWAYS, "ADD", *random.Random(0).sample(common, SHARE)} if is_wide else set(ALWAYS)
    measured = Measurement(bench, runtime, sorted(names.intersection(available)))
    assert {"runs", "refuses", "aborts", "miscomputes"} == {trial.verdict for trial in measured.trials}
    trials = [trial for trial in measured.trials if trial.is_conclusive]
    assert [describe(*it) for it in disagreements(bench, runtime.target, trials)] == []
