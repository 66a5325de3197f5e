"""How the gate copes with many models and many files, as ratios within one run.

    python benchmarks/scale.py [MODEL]

The default MODEL is vww_96_int8 from TFLITE_GATE_CORPUS.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import alternate

GATE = shutil.which("tflite-gate", path=os.path.dirname(sys.executable))


def run(folder: Path, *command: object) -> None:
    subprocess.run(list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL, check=True)


def repository(folder: Path, model: Path, models: int, sources: int) -> Path:
    (folder / "src").mkdir(parents=True)
    for number in range(models):
        shutil.copyfile(model, folder / f"{number}.tflite")
    for number in range(sources):
        (folder / f"src/{number}.c").write_text(f'#include "{number}.h"\nint f{number}(void) {{ return {number}; }}\n')
    run(folder, "git", "init", "--quiet")
    run(folder, "git", "add", "--all")
    return folder


def many_models(model: Path, scratch: Path) -> None:
    folder = repository(scratch / "models", model, 12, 0)
    run(folder, GATE, "golden", "update")
    times = alternate({jobs: lambda jobs=jobs: run(folder, GATE, "run", "--jobs", jobs) for jobs in (1, 2)}, rounds=7)
    print(f"run on 12 models: {times[1]:.2f} s with --jobs 1, and {times[1] / times[2]:.2f} x as fast with --jobs 2")


def many_files(model: Path, scratch: Path) -> None:
    folders = {count: repository(scratch / str(count), model, 1, count) for count in (2000, 20_000)}
    for command in (("check", "--staged"), ("init", "--target", "tflm")):

        def afresh(folder: Path, command: tuple[str, ...] = command) -> None:
            (folder / ".tflite-gate.yaml").unlink(missing_ok=True)
            run(folder, GATE, *command)

        few, many = alternate({count: lambda it=it: afresh(it) for count, it in folders.items()}, rounds=3).values()
        print(f"{' '.join(command)}: {few:.2f} s for 2,000 C files, and {many / few:.1f} x that for 20,000")


if __name__ == "__main__":
    default = Path(os.environ.get("TFLITE_GATE_CORPUS", ""), "public/tiny/vww_96_int8.tflite")
    with tempfile.TemporaryDirectory() as scratch:
        for benchmark in (many_models, many_files):
            benchmark(Path(sys.argv[1]) if sys.argv[1:] else default, Path(scratch))
