import subprocess
import sys

from support.needs import REPOSITORY


def test_the_demo_passes_the_good_models_and_stops_each_broken_one_in_its_tier():
    done = subprocess.run([sys.executable, REPOSITORY / "examples/demo.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    _, good, uncalibrated, miscalibrated, retrained = done.stdout.split("\n== ")
    assert "PASS: 2 models" in good
    assert "skipped simulation: the model did not pass the static tier" in uncalibrated
    assert "error output-drift" in miscalibrated
    assert "unsafe repair float-weights" in uncalibrated
    assert "error accuracy-worse" in retrained
