"""Whether goldens that this machine records pass on itself, and on another machine's LiteRT.

    python benchmarks/portability.py [OTHER_PYTHON [MODEL...]]

OTHER_PYTHON has the same release of LiteRT, as a script that starts an ARM Python under QEMU does. The default models
are the public ones in TFLITE_GATE_CORPUS. A model that this machine's LiteRT cannot run is left out.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

GATE = [sys.executable, "-m", "tflite_gate"]


def run(folder: Path, *command: str, python: str | None = None) -> dict:
    settings = {"runtime_python": python, "timeout": 600} if python else {}
    (folder / ".tflite-gate.yaml").write_text(json.dumps({"defaults": settings}))
    done = subprocess.run(
        [*GATE, *command, "m.tflite", "--format", "json"], cwd=folder, capture_output=True, check=False
    )
    return json.loads(done.stdout)["models"][0]


def verdict(report: dict) -> tuple[str, str]:
    if errors := [f"{it['rule']}: {it['message']}" for it in report["findings"] if it["severity"] == "error"]:
        return "fails", errors[0]
    if report["error"]:
        return "does not run", report["error"]
    return "passes" if any(it["moved"] for run in report["runs"] for it in run["outputs"]) else "is identical", ""


def main(other: str | None, models: list[Path]) -> None:
    tally, largest = Counter(), 0
    for model in models:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            shutil.copyfile(model, folder / "m.tflite")
            if (recorded := run(folder, "golden", "update"))["status"] != "pass":
                print(f"{model.name} has no golden: {verdict(recorded)[1]:.150}", flush=True)
                continue
            largest = max(largest, sum(it.stat().st_size for it in folder.glob("tflite-goldens/*/*/*")))
            for place, python in {"here": None, **({"there": other} if other else {})}.items():
                outcome, reason = verdict(run(folder, "simulate", python=python))
                tally[f"{place} {outcome}"] += 1
                if reason:
                    print(f"{model.name} {outcome} {place}: {reason}", flush=True)
    print(*(f"{what}: {number}" for what, number in sorted(tally.items())), f"largest golden: {largest:,} B", sep="\n")


if __name__ == "__main__":
    public = Path(os.environ.get("TFLITE_GATE_CORPUS", "")) / "public"
    main(next(iter(sys.argv[1:]), None), list(map(Path, sys.argv[2:])) or sorted(public.glob("**/*.tflite")))
