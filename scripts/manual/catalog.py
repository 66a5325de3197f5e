"""The boards, runtime releases and libraries that the gate knows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from manual.tables import table
from tflite_gate.core.units import format_clock, format_size
from tflite_gate.targets import libraries, micro_releases
from tflite_gate.targets.boards import BOARDS, SHORT_NAMES
from tflite_gate.targets.kernels.supplements import measured_release
from tflite_gate.targets.kernels.table import releases
from tflite_gate.targets.micro_history import CURRENT
from tflite_gate.targets.releases import all_releases

_KERNELS = {"reference": "reference", "cmsis-nn": "CMSIS-NN", "esp-nn": "ESP-NN", None: "the build's"}
_PRODUCTS = {"tflite": "TFLite", "litert": "LiteRT"}
_EFFECTS = {"flex": "lets Flex operators pass", "gpu": "makes the target `android-gpu`"}


def catalog_tables() -> str:
    sections = {
        "Boards": _boards(),
        "Releases of TFLite and LiteRT": _releases(),
        "TFLite Micro libraries": _micro_libraries(),
        "App libraries": _app_libraries(),
        "Plug-ins": _plugins(),
    }
    return "\n".join(f"## {heading}\n\n{text}" for heading, text in sections.items())


def _boards() -> str:
    short_names = {part: f"`{name}`" for name, part in SHORT_NAMES.items()}
    rows = [
        (
            f"`{it.name}`",
            short_names.get(it.name, ""),
            it.description,
            *map(format_size, (it.ram, it.flash)),
            format_clock(it.clock),
        )
        for it in BOARDS
    ]
    return table(("Part", "Short name", "Description", "RAM", "Flash", "Clock"), rows)


def _releases() -> str:
    measured = {
        "Operators and their versions": all_releases(),
        "Built-in kernels": map(measured_release, releases("litert")),
        "Small networks' values": map(measured_release, releases("patterns")),
        "XNNPACK": map(measured_release, releases("xnnpack")),
    }
    rows = []
    for subject, found in measured.items():
        labels = [it.label.split() for it in found]
        numbers = (", ".join(number for name, number in labels if name == it) for it in _PRODUCTS.values())
        rows.append((subject, *numbers))
    return table(("What was measured", *_PRODUCTS.values()), rows)


def _micro_libraries() -> str:
    rows = []
    for library in micro_releases.LIBRARIES.values():
        copies = defaultdict(list)
        for it in library.copies:
            second = f" ({it.on_esp32} with reference kernels on an ESP32)" if it.on_esp32 else ""
            copies[_KERNELS[it.kernels]].append(f"{it.version}: {it.date}{second}")
        rows += [(f"`{library.name}`", "; ".join(dates), kernels) for kernels, dates in copies.items()]
    measured = [
        (_KERNELS[kernels], ", ".join(releases(name)).replace("current", CURRENT))
        for kernels, name in (("reference", "tflm"), ("cmsis-nn", "cmsis-nn"), ("esp-nn", "esp-nn"))
    ]
    return "\n".join(
        [
            table(("Library", "Versions, with the date of their TFLite Micro", "Kernels"), rows),
            table(("Kernels", "Measured on TFLite Micro of"), measured),
        ]
    )


def _app_libraries() -> str:
    registries = {
        "Maven": libraries.MAVEN,
        "CocoaPods": libraries.PODS,
        "PyPI": libraries.RUNTIME_WHEELS | libraries.TENSORFLOW_WHEELS,
    }
    packages = defaultdict(lambda: defaultdict(list))
    for registry, known in registries.items():
        for name, library in known.items():
            if library:
                packages[_effect(library)][registry].append(name)
    rows = [(effect, *(_names(names[it]) for it in registries)) for effect, names in packages.items()]
    return table(("The package", *registries), rows)


def _effect(library: libraries.Library) -> str:
    if library.line:
        last = f", up to {library.last}" if library.last else ""
        return f"is the {_PRODUCTS[library.line]} of its own version{last}"
    if library.holds:
        return "brings, " + _by_version(library.holds, _release)
    return library.unknown or _EFFECTS[library.role]


def _release(name: str) -> str:
    line, number = name.split("@")
    return f"{_PRODUCTS[line]} {number}"


def _plugins() -> str:
    plugins = defaultdict(list)
    for name, platforms in libraries.PLUGINS.items():
        plugins[tuple(_by_version(platforms.get(it, {}), _packages) for it in ("android", "ios"))].append(name)
    rows = [(_names(names), *brought) for brought, names in plugins.items()]
    return table(("Flutter or React Native plug-in", "Brings to Android", "Brings to iOS"), rows)


def _packages(names: str) -> str:
    return " and ".join(f"`{it.rpartition(':')[2]}`" for it in names.split(", "))


def _by_version(brought: Mapping[str, str], spell: Callable[[str], str]) -> str:
    return "; ".join(f"from {version}: {spell(it) if it else 'unknown'}" for version, it in brought.items())


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
