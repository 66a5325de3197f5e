"""Probe the kernels of real runtimes.

    PYTHONPATH=scripts:tests python -m probe_kernels compare|write TARGET=PYTHON...

Each argument pairs a target with a Python that has its runtime: tflm=python, litert@2.14=old/bin/python.
The targets `patterns` and `xnnpack` take a second one for 64-bit ARM: xnnpack@2.14=old/bin/python,arm/python.
`compare` prints each case that `check` judges otherwise than the runtime does, and exits 1 on a false error or a miss.
`write` makes the tables again; give it every release, oldest first and the current one last, and read the diff.

A TFLite Micro is named by its table and date, as in esp-nn@2026-08-13=PYTHON. That Python needs a `tflite_micro` module
with `Interpreter.from_bytes`, `set_input`, `invoke` and `get_output`. A runtime takes about a minute on one core.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from probe_kernels.compare import CLASSES, classify, describe, disagreements
from probe_kernels.measure import Measurement
from probe_kernels.patterns.measure import Corpus, measure_patterns
from probe_kernels.patterns.sweeps import SWEEPS, samples
from probe_kernels.recipes import RECIPES
from probe_kernels.runtimes import SUPPLEMENTS, TABLES, Bench, Runtime
from probe_kernels.tables import render, render_supplement
from probe_kernels.variations.libraries import REPLACED
from probe_kernels.xnnpack import changes
from tflite_gate.targets import kernels


def measure(bench, arguments):
    corpus = None
    for runtime in arguments.runtimes:
        if runtime.table in SUPPLEMENTS:
            corpus = corpus or Corpus(samples(arguments.sweep or SWEEPS))
            yield measure_patterns(bench, runtime, corpus)
        else:
            yield Measurement(bench, runtime, arguments.operator or REPLACED.get(runtime.table, RECIPES))


def source(bench, table, measurements):
    if table in TABLES:
        return render(TABLES[table], measurements)
    statements = {it.runtime.release: list(it.statements()) for it in measurements}
    for measured in measurements if table == "xnnpack" else ():
        statements[measured.runtime.release] += changes(bench, measured.runtime)
    return render_supplement(SUPPLEMENTS[table], statements)


def write(bench, measurements):
    for table in dict.fromkeys(it.runtime.table for it in measurements):
        path = Path(kernels.__file__).with_name(f"measured_{table.replace('-', '_')}.py")
        path.write_text(source(bench, table, [it for it in measurements if it.runtime.table == table]))
    return 0


def compare(bench, measurements):
    totals = Counter()
    for measured in measurements:
        target, tally = measured.runtime.target, Counter()
        for trial, errors in disagreements(bench, measured.runtime.gate_target, measured.trials):
            print(f"{target}: {describe(trial, errors)}")
            tally[classify(trial, errors)] += 1
        faulty = sum(trial.verdict != "runs" for trial in measured.trials)
        counts = ", ".join(f"{tally[name]} {name}" for name in CLASSES)
        print(f"{target}: {len(measured.trials)} cases, {faulty} faulty; {counts}")
        totals += tally
    return int(bool(totals["false errors"] or totals["missed"]))


def parse_runtime(text):
    target, pythons = text.split("=", 1)
    return Runtime(target, *pythons.split(","))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("compare", "write"))
    parser.add_argument("runtimes", nargs="+", metavar="TARGET=PYTHON", type=parse_runtime)
    parser.add_argument("--operator", action="append", choices=RECIPES, metavar="NAME", help="compare only this one")
    parser.add_argument("--sweep", action="append", choices=SWEEPS, help="compare only these patterns")
    parser.add_argument("--cache", type=Path, help="keep models and verdicts in this file; delete it for a new wheel")
    arguments = parser.parse_args()
    if (arguments.operator or arguments.sweep) and arguments.action == "write":
        parser.error("the tables need every operator and sweep")
    bench = Bench(arguments.cache)
    try:
        return {"write": write, "compare": compare}[arguments.action](bench, list(measure(bench, arguments)))
    finally:
        bench.save()


if __name__ == "__main__":
    sys.exit(main())
