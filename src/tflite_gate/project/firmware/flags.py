"""The macros that a firmware's build hands to the compiler, as far as its files show them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from tflite_gate.core.text import line_of
from tflite_gate.model.c.preprocessor import Flag
from tflite_gate.project.firmware.includes import FirmwareFiles
from tflite_gate.project.products.kconfig import Kconfig

_KCONFIGS = ("sdkconfig", "prj.conf", "sdkconfig.defaults")  # only the first lists every option
_CMAKE = "CMakeLists.txt"
_SIZE_FLAG = r"""(?m)^[^#;\n]*?(?:-D|[\s("'])(\w{0,99}(?:ARENA|Arena)\w{0,99})=["']?(\([\w*+ ]+\)|[\w*+]+)"""


def build_flags(firmware: FirmwareFiles) -> Iterator[Flag]:
    """Yields the product's own macros, and from files already read its CONFIG_ options and CMake's sizes of arenas."""
    yield from (Flag(macro.value[0], macro.value[1], (macro.path, macro.line)) for macro in firmware.macros)
    sources = firmware.sources
    files = {path: text for path in sorted(sources.consulted) if _is_of_build(path) and (text := sources.text(path))}
    paths = [path for name in _KCONFIGS for path in files if os.path.basename(path) == name]
    kconfig = Kconfig(paths, sources)
    texts = (sources.text(path) or "" for path in firmware.all_paths()) if paths else ()
    for name in {name for text in texts for name in re.findall(r"CONFIG_(\w+)", text)}:
        if fact := kconfig.get(name):
            value = {"y": "1", "n": None}.get(fact.value, fact.value)
            yield Flag(f"CONFIG_{name}", value, (fact.path, fact.line))
        elif os.path.basename(paths[0]) == "sdkconfig":
            yield Flag(f"CONFIG_{name}", None, (paths[0], 0))
    sizes: dict[str, Flag] = {}
    for path, text in files.items():
        for match in re.finditer(_SIZE_FLAG, text) if path.endswith(_CMAKE) and "arena" in text.lower() else ():
            flag = sizes.setdefault(match[1], Flag(match[1], match[2], (path, line_of(text, match.start(1)))))
            if flag.value != match[2]:  # it is set in several ways, so it has no one value
                flag.value = "?"
    yield from sizes.values()


def _is_of_build(path: str) -> bool:
    return os.path.basename(path) in (*_KCONFIGS, _CMAKE)
