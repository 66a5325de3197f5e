"""The user's own operator libraries."""

from __future__ import annotations

import ctypes
from typing import Any


class LibraryError(Exception):
    """A library of the user's cannot be used. The gate knows this exception by its name."""


def registerers(libraries: list[dict[str, Any]], runtime: str) -> list[str]:
    """Loads the libraries, and returns the names of their registerers. `runtime` is the runtime's own library."""
    try:
        for library in libraries:
            # The runtime finds a registerer among the global symbols, and the library may need the runtime's.
            ctypes.CDLL(runtime, ctypes.RTLD_GLOBAL)
            loaded = ctypes.CDLL(library["path"], ctypes.RTLD_GLOBAL)
            for name in library["registerers"]:
                getattr(loaded, name)
    except (OSError, AttributeError) as error:
        raise LibraryError(f"cannot use the operator library: {error}") from None
    return [name for library in libraries for name in library["registerers"]]
