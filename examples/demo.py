"""Shows the gate on copies of the example: it passes good models, stops three bad ones, and repairs one of them."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
INT8_MODEL = "models/digits_int8.tflite"
GIT = ("git", "-c", "user.name=demo", "-c", "user.email=demo@example.com", "-c", "commit.gpgsign=false")

# Each scene has a title, the model that takes the int8 one's place, and commands with the exit codes that they give.
SCENES: list[tuple[str, str | None, dict[str, int]]] = [
    ("The models as they are committed", None, {"run": 0}),
    (
        "Quantized with no calibration data: the static tier stops it, and `fix` repairs it",
        "digits_uncalibrated.tflite",
        {f"run {INT8_MODEL}": 1, "fix broken/digits_uncalibrated.tflite --unsafe -o repaired.tflite": 0},
    ),
    (
        "Calibrated on the wrong range: it loads and fits, so simulation must stop it",
        "digits_miscalibrated.tflite",
        {f"run {INT8_MODEL}": 1},
    ),
    (
        "Retrained on too little data: a new golden does not hide that it is worse than on main",
        "digits_retrained.tflite",
        {f"golden update {INT8_MODEL}": 0, f"run {INT8_MODEL} --base main": 1},
    ),
]


def play(variant: str | None, commands: dict[str, int], folder: Path) -> bool:
    """Returns whether each command gave its exit code."""
    shutil.copytree(HERE, folder, dirs_exist_ok=True)
    for step in ("init --quiet --initial-branch main", "add --all", "commit --quiet --no-verify --message example"):
        subprocess.run([*GIT, *step.split()], cwd=folder, check=True)
    if variant:
        shutil.copy(HERE / "broken" / variant, folder / INT8_MODEL)
    codes = []
    for command in commands:
        print(f"\n$ tflite-gate {command}", flush=True)
        codes.append(subprocess.run([sys.executable, "-m", "tflite_gate", *command.split()], cwd=folder).returncode)
    return codes == list(commands.values())


def main() -> int:
    as_expected = True
    for title, variant, commands in SCENES:
        print(f"\n== {title}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            as_expected &= play(variant, commands, Path(folder))
    print(
        "\nThe gate passed the good models, stopped the bad ones and repaired one." if as_expected else "\nDEMO FAILED"
    )
    return 0 if as_expected else 1


if __name__ == "__main__":
    sys.exit(main())
