"""What `fix` makes of the corpus in TFLITE_GATE_CORPUS. The runtimes' own interpreters judge the results, not the gate.

python benchmarks/repairs.py micro|shrink
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_micro.python.tflite_micro import runtime

CORPUS = Path(os.environ.get("TFLITE_GATE_CORPUS", ""))
CASES, ARENA, CLOSE = 4, 256 << 20, 0.035


def run_by(runtime_name: str) -> list[Path]:
    """Returns the corpus's models that a runtime runs, but none with a planted fault."""
    rows = map(json.loads, (CORPUS / "verdicts.jsonl").read_text().splitlines())
    files = (row["file"] for row in rows if row.get(runtime_name, {}).get("verdict") == "runs")
    return [CORPUS / it for it in files if not it.startswith("faulty/")]


def fix(model: Path, output: Path, *flags: str) -> dict:
    command = [sys.executable, "-m", "tflite_gate", "fix", model.resolve(), "--target", "tflm", "-o", output, *flags]
    done = subprocess.run([*command, "--format", "json"], cwd=output.parent, capture_output=True, check=False)
    return json.loads(done.stdout)["models"][0]


def scale_and_zero(port: dict) -> tuple[float, int]:
    parameters = port["quantization_parameters"]
    return (parameters["scales"][0], parameters["zero_points"][0]) if len(parameters["scales"]) else (1, 0)


def real(values: np.ndarray, port: dict) -> np.ndarray:
    scale, zero = scale_and_zero(port)
    return (values.astype(float).ravel() - zero) * scale


def stored(values: np.ndarray, port: dict) -> np.ndarray:
    scale, zero = scale_and_zero(port)
    if np.issubdtype(port["dtype"], np.integer):
        values = np.round(values / scale + zero).clip(np.iinfo(port["dtype"]).min, np.iinfo(port["dtype"]).max)
    return values.astype(port["dtype"]).reshape(port["shape"])


def random_values(port: dict, generator: np.random.Generator) -> np.ndarray:
    if port["quantization"][0] or port["dtype"] == np.uint8:
        limits = np.iinfo(port["dtype"])
        return real(generator.integers(limits.min, limits.max, port["shape"], endpoint=True), port)
    is_float = np.issubdtype(port["dtype"], np.floating)
    return generator.uniform(-1, 1, port["shape"]) if is_float else generator.integers(0, 2, port["shape"])


def largest_error(original: Path, repaired: Path) -> float:
    """Returns how far TFLite Micro on the new model is from LiteRT on the old, as a share of an output's range."""
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    litert = Interpreter(str(original), experimental_op_resolver_type=kernels)
    micro = runtime.Interpreter.from_file(str(repaired), arena_size=ARENA)
    litert.allocate_tensors()
    generator, outputs = np.random.default_rng(0), [([], []) for _ in litert.get_output_details()]
    for _ in range(CASES):
        for n, port in enumerate(litert.get_input_details()):
            values = random_values(port, generator)
            litert.set_tensor(port["index"], stored(values, port))
            micro.set_input(stored(values, micro.get_input_details(n)), n)
        litert.invoke()
        micro.invoke()
        for n, (port, (old, new)) in enumerate(zip(litert.get_output_details(), outputs, strict=True)):
            old.extend(real(litert.get_tensor(port["index"]), port))
            new.extend(real(micro.get_output(n), micro.get_output_details(n)))
    return max(np.abs(np.subtract(old, new)).max() / (np.ptp(old) or 1) for old, new in outputs)


def micro(folder: Path) -> None:
    tally, refused = Counter(), sorted({*run_by("litert")} - {*run_by("tflm")})
    for model in refused:
        report = fix(model, output := folder / model.name, "--unsafe")
        if not output.exists():
            errors = {it["rule"] for it in report["findings"] if it["severity"] == "error"}
            print(f"{model.name}: not written: {report['error'] or ', '.join(sorted(errors))}")
            continue
        error, is_safe = largest_error(model, output), all(it["kind"] == "safe" for it in report["repairs"])
        tally.update(run=1, safe=is_safe, close=bool(error <= CLOSE))
        print(f"{model.name}: {'safe' if is_safe else 'unsafe'}, off by {error:.2%}")
    print(
        f"Of {len(refused)}, {tally['run']} run: {tally['safe']} by safe repairs, {tally['close']} within {CLOSE:.1%}."
    )


def arena_bytes(model: Path) -> int:
    """The runtime only prints the figure."""
    load = f"runtime.Interpreter.from_file({str(model)!r}, arena_size={ARENA}).print_allocations()"
    script = f"from tflite_micro.python.tflite_micro import runtime; {load}"
    log = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    return int(re.search(r"allocation total (\d+)", log)[1])


def shrink(folder: Path) -> None:
    files, arenas = [], []
    for model in run_by("tflm"):
        fix(model, output := folder / model.name, "--shrink")
        if output.exists():
            files.append(output.stat().st_size / model.stat().st_size)
            arenas.append(arena_bytes(output) / arena_bytes(model))
        print(
            f"{model.name}: " + (f"file {files[-1]:.3f}, arena {arenas[-1]:.3f}" if output.exists() else "not written")
        )
    for name, ratios in (("file", files), ("arena", arenas)):
        smaller, larger = sum(it < 1 for it in ratios), sum(it > 1 for it in ratios)
        print(f"{name}: of {len(ratios)}, {smaller} are smaller and {larger} larger; median {median(ratios):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["micro", "shrink"])
    with tempfile.TemporaryDirectory() as scratch:
        {"micro": micro, "shrink": shrink}[parser.parse_args().part](Path(scratch))
