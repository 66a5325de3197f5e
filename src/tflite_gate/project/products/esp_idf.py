"""ESP-IDF: a project's top CMakeLists.txt, with its sdkconfig, its partition table and its managed components."""

from __future__ import annotations

import os

from tflite_gate.core.text import line_of
from tflite_gate.project.products.cmake import CMake
from tflite_gate.project.products.facts import STEP, Fact
from tflite_gate.project.products.firmware import (
    Data,
    beside,
    enable_psram,
    lift_limit,
    on_board,
    on_unknown_board,
    set_clock,
    set_memory,
    set_partitions,
)
from tflite_gate.project.products.kconfig import Kconfig
from tflite_gate.targets.board_names import esp_chip
from tflite_gate.targets.boards import PSRAM_WINDOWS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.project.products.facts import Product, Sources

_PSRAM_KEYS = ("SPIRAM", "SPIRAM_SUPPORT", *(f"{chip.upper()}_SPIRAM_SUPPORT" for chip in PSRAM_WINDOWS))
_FLASH_KEYS = {f"ESPTOOLPY_FLASHSIZE_{1 << power}MB": f"{1 << power}M" for power in range(8)}
# The app partitions of the built-in tables, from components/partition_table/*.csv.
_TABLE_KEYS = {
    "PARTITION_TABLE_SINGLE_APP": "1M",
    "PARTITION_TABLE_SINGLE_APP_LARGE": "1500K",
    "PARTITION_TABLE_TWO_OTA": "1M",
    "PARTITION_TABLE_TWO_OTA_LARGE": "1700K",
}
_CLOCKS = (160, 240, 80, 120, 360, 400)  # in MHz, the commonest first
_LOCK = "dependencies.lock"


def read(path: str, sources: Sources) -> list[Product]:
    if "project.cmake" not in (sources.text(path) or ""):
        return []
    cmake = CMake(path, sources)
    # PlatformIO writes such a file for its own ESP-IDF projects, and names the board itself.
    if "cmake/project.cmake" not in cmake or "espidf" in (sources.text(beside(path, "platformio.ini")) or ""):
        return []
    defaults = [beside(path, it.value) for it in cmake.values("SDKCONFIG_DEFAULTS")]
    defaults = defaults or [beside(path, "sdkconfig.defaults")]
    packages = components(beside(path), "main", sources)
    if not (chips := _chips(path, cmake, defaults, sources)):
        why = Fact("", "no sdkconfig names the chip; put CONFIG_IDF_TARGET in sdkconfig.defaults", path)
        kernels = Fact("esp-nn", "ESP-IDF's ESP-NN", path)
        return [on_unknown_board(why).replace(traits={"kernels": kernels}, packages=packages)]
    return [_product(path, chip, defaults, sources).replace(packages=packages) for chip in chips]


def add_psram(product: Product, config: Kconfig) -> None:
    if switch := config.enabled(*_PSRAM_KEYS):
        enable_psram(product, switch)


def add_clock(product: Product, config: Kconfig) -> None:
    """Power management lets the firmware raise its clock as it runs, so the part's highest stands then."""
    # Before ESP-IDF 5, the keys began with the chip's name. A file of defaults holds only the choice.
    chip = (esp_chip(product.target.value) or "").upper()
    prefixes = ("ESP_DEFAULT_CPU_FREQ_MHZ", f"{chip}_DEFAULT_CPU_FREQ")
    choice = config.enabled(*(f"{prefix}_{mhz}" for prefix in prefixes for mhz in _CLOCKS))
    if choice and not config.enabled("PM_ENABLE"):
        set_clock(product, choice.replace(value=f"{choice.value.rpartition('_')[2]}MHz"))


def components(project: str, main: str, sources: Sources) -> list[Fact]:
    """Returns the managed components. The lock file gives the version, unless a manifest pins another."""
    asked: dict[str, Fact] = {}
    locked = _locked(os.path.join(project, _LOCK), sources)
    manifests = [os.path.join(project, main, "idf_component.yml")]
    for manifest in manifests if locked else [*manifests, *sources.glob(project, "components/*/idf_component.yml")]:
        for name, entry in Data.read(manifest, sources)["dependencies"].items():
            version = entry.text or entry["version"].text
            asked.setdefault(_full_name(name), Fact((name, version), f"{name} {version}".strip(), manifest, entry.line))
    pinned = {
        name: it for name, it in asked.items() if it.value[1].lstrip("=")[:1].isdigit() and "*" not in it.value[1]
    }
    return [it for name, it in (asked | locked | pinned).items() if name != "espressif/idf"]


def _full_name(component: str) -> str:
    name = component.replace("__", "/")
    return name if "/" in name else f"espressif/{name}"


def _locked(path: str, sources: Sources) -> dict[str, Fact]:
    """Reads the lock file by its fixed indents, because YAML takes too long over its hashes."""
    found, name = {}, ""
    for number, line in enumerate(sources.script(path).split("\n"), 1):
        if line.startswith("    version: "):
            sources.spend(len(name), path)
            version = line.partition(":")[2].strip(" '\"")
            found[_full_name(name)] = Fact((name.replace("__", "/"), version), f"{name} {version}", path, number)
        elif line.startswith("  ") and not line.startswith("   "):
            name = line.strip(" :")
    return found


def _chips(path: str, cmake: CMake, defaults: list[str], sources: Sources) -> list[Fact]:
    if named := [it for it in cmake.values("IDF_TARGET") if "$" not in it.value]:
        return named
    if chip := Kconfig([beside(path, "sdkconfig"), *reversed(defaults)], sources).get("IDF_TARGET"):
        return [chip]
    lock = sources.text(beside(path, _LOCK)) or ""
    if (start := lock.find("\ntarget: ")) >= 0:
        name = lock[start + 1 :].partition("\n")[0].partition(":")[2].strip()
        return [Fact(name, f"target {name}", beside(path, _LOCK), line_of(lock, start + 1))]
    by_chip = sources.glob(beside(path), "sdkconfig.defaults.esp32*")
    return [Fact(it.rpartition(".")[2], f"the defaults for {it.rpartition('.')[2]}", it) for it in by_chip]


def _product(path: str, chip: Fact, defaults: list[str], sources: Sources) -> Product:
    sources.spend(STEP * STEP * len(defaults), path)
    layers = [layer for it in reversed(defaults) for layer in (f"{it}.{chip.value}", it)]
    config = Kconfig([beside(path, "sdkconfig")], sources) or Kconfig(layers, sources)
    product = on_board(chip)
    if product.unknowns:
        product.traits["kernels"] = chip.replace(value="esp-nn", words="ESP-IDF's ESP-NN")
    elif not config:
        lift_limit(product, "ram", Fact("", "there is no sdkconfig or sdkconfig.defaults to tell of PSRAM", path))
        lift_limit(product, "flash", Fact("", "there is no sdkconfig or sdkconfig.defaults to give its size", path))
    if plain_c := config.enabled("NN_ANSI_C"):
        product.traits["simd"] = plain_c.replace(value=None, words="ESP-NN without its vector code")
    add_psram(product, config)
    add_clock(product, config)
    if size := config.enabled(*_FLASH_KEYS):
        set_memory(product, "flash", size.replace(value=_FLASH_KEYS[size.value], words="of flash"))
    if config.enabled("PARTITION_TABLE_CUSTOM"):
        table = config.get("PARTITION_TABLE_CUSTOM_FILENAME")
        set_partitions(product, beside(path, table.value if table else "partitions.csv"), sources)
    elif table := config.enabled(*_TABLE_KEYS):
        set_memory(product, "flash", table.replace(value=_TABLE_KEYS[table.value], words="in the app partition"))
    return product
