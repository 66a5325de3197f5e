"""One parser under atheris. libFuzzer ends the process, so each parser gets its own."""

import os
import random
import traceback
from pathlib import Path

import atheris

from fuzz.parsers import EDGES, PARSERS

_MOST_SECONDS, _MOST_MEGABYTES = 5, 1024


def fuzz(name, runs, seed, folder):
    """Inputs that reach new code gather in `folder`/inputs. Those that raise, hang or hog go to `folder`/faults."""
    os.dup2(os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644), 2)
    parser, inputs, faults = PARSERS[name], folder / "inputs", folder / "faults"
    inputs.mkdir(parents=True, exist_ok=True)
    faults.mkdir(exist_ok=True)
    for number, content in enumerate(parser.seeds()):
        (inputs / f"seed-{number}").write_bytes(content)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in parser.words)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in escaped))

    def run(content):
        try:
            parser.harness(content)
        except Exception as error:
            _keep(error, content, faults)

    def mutate(content, most, choice):
        """Most edits that move a FlatBuffer's bytes break its offsets, and so never reach the rules."""
        chance = random.Random(choice)
        if len(content) < 4 or chance.random() < 0.25:
            return atheris.Mutate(content, most)
        edited = bytearray(content)
        for _ in range(chance.randint(1, 3)):
            width = chance.choice((1, 2, 4, 4))
            start = chance.randrange(len(edited) // width) * width
            edited[start : start + width] = chance.choice(EDGES).to_bytes(4, "little")[:width]
        return bytes(edited)

    flags = {
        "runs": runs or parser.runs,
        "seed": seed,
        "timeout": _MOST_SECONDS,
        "rss_limit_mb": _MOST_MEGABYTES,
        "artifact_prefix": f"{faults}/",
        "print_final_stats": 1,
    } | ({"dict": folder / "words"} if parser.words else {})
    arguments = [name, str(inputs), *(f"-{flag}={value}" for flag, value in flags.items())]
    atheris.Setup(arguments, run, **({} if parser.words else {"custom_mutator": mutate}))
    atheris.Fuzz()


def _keep(error, content, faults):
    """The first input for each line that raises. The run goes on, so that one fault does not hide the rest."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    path = faults / f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
    if not path.exists():
        path.write_bytes(content)
        traceback.print_exception(error)
