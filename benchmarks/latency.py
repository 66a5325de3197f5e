"""How often the latency rules fail an unchanged model, and one that is 30% slower. The timings are real.

    python benchmarks/latency.py [--trials 100] [--device local] [--seconds 15]

Each trial is a whole `device --base HEAD`, which gives both verdicts. The model is 10 dense layers of equal cost,
and the slower one has 13. The stored baseline is recorded anew every 10 trials.
"""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.native import stack
from support.repository import commit_all, git
from tflite_gate import gate, try_on_device
from tflite_gate.project.job import Options
from tflite_gate.project.selection import Request

MODEL = Path("model.tflite")
MODELS = {name: stack(layers, width=256, rows=64).build() for name, layers in (("unchanged", 10), ("slower", 13))}
OUTCOMES = {"latency-regression": "failed", "latency-inconclusive": "inconclusive"}


def record_baseline(device: str) -> None:
    MODEL.write_bytes(MODELS["unchanged"])
    for old in Path().rglob("latency.json"):
        old.unlink()
    request = Request([str(MODEL)], options=Options(devices=(device,)))
    report = gate.run(request, gate.update_plan(on_devices=True, prune=False))
    assert report.status == "pass", report


def run_trials(trials: int, device: str) -> None:
    outcomes, figures = Counter(), defaultdict(list)
    for trial in range(trials):
        if trial % 10 == 0:
            record_baseline(device)
        for name, content in MODELS.items():
            MODEL.write_bytes(content)
            start = time.monotonic()
            (model,) = try_on_device(MODEL, devices=device, base="HEAD").models
            assert not model.error, model.error
            for finding in (it for it in model.findings if it.rule in OUTCOMES):
                details = finding.details
                is_over = details["low"] > details["limit"]  # with no --base to acquit it, this fails
                outcomes[name, details["against"], "failed" if is_over else "inconclusive"] += 1
            outcomes[name, "whole"] += any(it.rule == "latency-regression" for it in model.findings)
            timing = model.devices[0].timing
            figures[name].append((timing.base_ratio, timing.base_pairs, timing.rounds, time.monotonic() - start))
        figures["load"].append(os.getloadavg()[0])

    print(f"{trials} trials on {device}; load average {median(figures['load']):.1f} on {os.cpu_count()} cores")
    for name in MODELS:
        ratio, pairs, rounds, seconds = map(median, zip(*figures[name], strict=True))
        print(f"{name}: medians of ratio {ratio:.2f}, {pairs:g} pairs, {rounds:g} rounds, {seconds:.1f} s a trial")
        for against in ("base", "baseline"):
            counts = ", ".join(f"{outcomes[name, against, outcome]} {outcome}" for outcome in OUTCOMES.values())
            print(f"  against the {against} alone: {counts}")
        print(f"  the whole command: {outcomes[name, 'whole']} failed")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--device", default="local")
    parser.add_argument("--seconds", default="15", help="latency_seconds")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["TFLITE_GATE_HISTORY"] = os.path.join(folder, "history.sqlite")
        Path(".tflite-gate.yaml").write_text(f"defaults: {{device: {{latency_seconds: {arguments.seconds}}}}}")
        MODEL.write_bytes(MODELS["unchanged"])
        git("init")
        commit_all()
        run_trials(arguments.trials, arguments.device)


if __name__ == "__main__":
    main()
