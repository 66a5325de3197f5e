"""Fuzz the gate's parsers with atheris, one after another.

    PYTHONPATH=scripts:tests python -m fuzz [PARSER...]

Exits 1 if an input raised, hung or took too much memory. `--replay FILE` shows the traceback of such an input.
"""

import argparse
import multiprocessing
import re
import shutil
import sys
from pathlib import Path
from time import monotonic

from fuzz.engine import fuzz
from fuzz.parsers import PARSERS


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parsers", nargs="*", metavar="PARSER", help=f"{', '.join(PARSERS)}; default: all")
    parser.add_argument("--runs", type=int, help="for each parser; default: its part of a full run")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"), help="for inputs, faults and logs")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="give this one input to the parsers")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.parsers if name not in PARSERS]:
        parser.error(f"there is no parser '{unknown[0]}'")
    names = arguments.parsers or list(PARSERS)
    if arguments.replay:
        for name in names:
            print(f"{name}: {'accepted' if PARSERS[name].harness(arguments.replay.read_bytes()) else 'refused'}")
        return 0
    return max(run(name, arguments.runs, arguments.seed, arguments.folder / name) for name in names)


def run(name, runs, seed, folder):
    shutil.rmtree(folder / "faults", ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    # A new process, because only modules that are not imported yet can be instrumented.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["fuzz.instrumented"])
    child = context.Process(target=fuzz, args=(name, runs, seed, folder))
    child.start()
    start = monotonic()
    child.join()
    figures = dict(re.findall(r"stat::(\w+): +(\d+)", (folder / "log").read_text(errors="replace")))
    done, peak = (int(figures.get(it, 0)) for it in ("number_of_executed_units", "peak_rss_mb"))
    faults = sorted(folder.glob("faults/*"))
    print(f"{name}: {done:,} runs in {monotonic() - start:.0f} s and {peak} MiB, {len(faults)} faults")
    if faults or child.exitcode:
        print(*(f"  {path}" for path in (*faults, folder / "log")), sep="\n")
    sys.stdout.flush()
    return int(bool(faults or child.exitcode))


if __name__ == "__main__":
    sys.exit(main())
