"""The exception that callers handle, and the words for its common causes."""

from __future__ import annotations

_MOST_CHOICES = 40


class GateError(Exception):
    """The gate could not run: bad usage, a bad config or a missing tool. Exit code 2."""


class Terminated(KeyboardInterrupt):
    """SIGTERM, with which CI cancels a job. Unlike Ctrl-C, it reaches this process alone."""


def suggestion(word: str, choices: list[str]) -> str:
    """The end of a message about an unknown name: the nearest valid one, or all of them."""
    from difflib import get_close_matches

    folded = {choice.casefold(): choice for choice in choices}
    if nearest := get_close_matches(word.casefold(), folded, n=1, cutoff=0.5):
        return f"did you mean '{folded[nearest[0]]}'?"
    rest = f" and {len(choices) - _MOST_CHOICES} more" if len(choices) > _MOST_CHOICES else ""
    return f"choose from {', '.join(choices[:_MOST_CHOICES])}{rest}"


def needs_extra(purpose: str, extra: str) -> GateError:
    return GateError(f"{purpose} needs the [{extra}] extra: pip install 'tflite-gate[{extra}]'")


def lack_of_space(error: BaseException) -> str | None:
    """What to say if the error comes from a full disk, which any write can meet and which is no bug."""
    import errno

    if not isinstance(error, OSError):
        return None
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"cannot write {error.filename or 'a temporary file or the output'}: {error.strerror}"
    # tempfile tries a write in each folder, and reports the failure of all as a missing file.
    if "No usable temporary directory" in str(error.strerror):
        return "no temporary folder can be written to; free some disk space, or name another in TMPDIR"
    return None


def need_numpy(purpose: str) -> None:
    try:
        __import__("numpy")
    except ImportError:
        raise needs_extra(purpose, "sim") from None
