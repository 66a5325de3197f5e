"""The command line. Each command is a module with `add_arguments(parser)` and `run(arguments)`."""

from __future__ import annotations

import atexit
import gc
import os
import sys

from tflite_gate.core.errors import GateError, lack_of_space
from tflite_gate.reports.terminal import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

EXIT_ERROR = 2
EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    # Collections during start-up and at exit find next to nothing, in a tenth of the hook's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # numpy's idle threads would spin on the core that the runtime needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except GateError as error:
        print(f"tflite-gate: error: {printable(str(error))}", file=sys.stderr)
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        _drop_output()
    except Exception as error:
        # Python's own exit code, 1, would read as a verdict on the model.
        if not (cause := lack_of_space(error)):
            sys.excepthook(*sys.exc_info())
            cause = "this is a bug in tflite-gate; please report it"
        print(f"tflite-gate: error: {printable(cause)}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:
            _drop_output()
    return EXIT_ERROR


def _drop_output() -> None:
    """Keep the flush at exit from failing too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(argv: list[str]) -> int:
    # pre-commit puts no `--` before its paths.
    argv = [os.path.join(os.curdir, it) if it[:1] == "-" and "." in it and os.path.isfile(it) else it for it in argv]
    if argv[:1] == ["check"] and not any(word.startswith("-") for word in argv):
        # The commit hook's call. Importing argparse would take longer than checking the model.
        from tflite_gate.cli.check import run_hook

        return run_hook(argv[1:])
    from tflite_gate.cli.parser import parse_and_run

    return parse_and_run(argv)
