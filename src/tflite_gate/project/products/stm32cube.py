"""STM32Cube: CubeMX's .ioc file, CubeIDE's .cproject, or the linker script alone."""

from __future__ import annotations

import os

from tflite_gate.core.text import line_of
from tflite_gate.core.units import MIB, parse_size
from tflite_gate.project.products.facts import Fact
from tflite_gate.project.products.firmware import beside, lift_limit, on_board, set_memory
from tflite_gate.targets.boards import BOARDS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.project.products.facts import Product, Sources

_PACK = "STMicroelectronics.X-CUBE-AI."
_OWN_RUNTIME = "STM32Cube.AI"
_IDE_FOLDERS = (".", "STM32CubeIDE", "CM7")
_BUILD_FILES = (".cproject", "Makefile", "CMakeLists.txt")
_EXTERNAL_RAM_SIGNALS = ("=FMC_SDCLK", "=FMC_NBL0", "=FSMC_NBL0", "MEMTYPE_HYPERBUS", "MEMTYPE_APMEM")
_LARGEST_INTERNAL_RAM = 5 * MIB  # an STM32N6 has 4.2


def read(path: str, sources: Sources) -> list[Product]:
    """Of a project's files, only the one that tells most gives a product."""
    if not (chip := _chip(path, sources)):
        return []
    regions = list(_regions(_linker_script(path, chip.value, sources), sources))
    product = on_board(chip)
    # The parts of one line, such as STM32U585, differ only in the memory that the script gives.
    if product.unknowns and regions and (kin := [it.name for it in BOARDS if it.name[:9] == chip.value[:9].lower()]):
        product = on_board(chip.replace(value=kin[0]))
    for memory in ("ram", "flash"):
        if sizes := [it for kind, it in regions if kind == memory]:
            set_memory(product, memory, max(sizes, key=lambda size: size.value))
    ioc = (sources.text(path) or "") if path.endswith(".ioc") else ""
    signal = next((it for it in _EXTERNAL_RAM_SIGNALS if it in ioc), None)
    if signal and not any(kind == "ram" and it.value > _LARGEST_INTERNAL_RAM for kind, it in regions):
        why = "the pins drive external RAM, whose size the linker script does not give"
        lift_limit(product, "ram", Fact("", why, path, line_of(ioc, ioc.index(signal))))
    if ioc and (pack := _after(path, _PACK, sources, ends="\n_")):
        _add_cube_ai(product, pack, ioc)
    elif kernels := _kernels(path, sources):
        product.traits["kernels"] = kernels
    return [product]


def _chip(path: str, sources: Sources) -> Fact | None:
    if path.endswith(".ioc"):
        chip = _after(path, "\nMcu.UserName=", sources) or _after(path, "\nProjectManager.DeviceId=", sources)
    elif sources.glob(beside(path), "*.ioc"):
        chip = None
    elif path.endswith(".cproject"):
        is_generated = os.path.basename(beside(path)) in _IDE_FOLDERS and sources.glob(beside(path, ".."), "*.ioc")
        chip = None if is_generated else _after(path, 'value="STM32', sources, ends='"', keep="STM32")
    elif path.upper().endswith("_FLASH.LD") and sources.text(path) and not sources.text(beside(path, ".cproject")):
        name = os.path.basename(path).partition("_")[0]
        chip = Fact(name, name, path)
    else:
        chip = None
    return chip if chip and chip.value.upper().startswith("STM32") and "STM32MP" not in chip.value else None


def _after(path: str, mark: str, sources: Sources, ends: str = "\n", keep: str = "") -> Fact | None:
    """Returns what follows a mark in a file, up to one of the characters in `ends`."""
    text = f"\n{sources.text(path) or ''}"
    if (start := text.find(mark)) < 0:
        return None
    value = text[start + len(mark) : start + len(mark) + 300]
    for end in ends:
        value = value.partition(end)[0]
    return Fact(keep + value.strip(), keep + value.strip(), path, line_of(text, start + len(mark)) - 1)


def _linker_script(path: str, chip: str, sources: Sources) -> str:
    if path.lower().endswith(".ld"):
        return path
    names = [f"{chip.upper()}_FLASH.ld", f"{chip}_FLASH.ld", f"{chip[:9]}XX_FLASH.ld", f"{chip[:9]}xx_FLASH.ld"]
    for folder in _IDE_FOLDERS:
        project = sources.text(beside(path, folder, ".cproject")) or ""
        before, suffix, _ = project.partition(".ld")
        chosen = [before[-200:].rpartition('"')[2].rpartition("${ProjName}/")[2].removeprefix("../") + suffix]
        for name in [*chosen, *names] if suffix else names:
            if sources.text(script := beside(path, folder, name)):
                return script
    return beside(path, names[0])


def _regions(path: str, sources: Sources) -> Iterator[tuple[str, Fact]]:
    """Yields `ram` or `flash` with the size of each region of a linker script, or none if one cannot be read."""
    code, *commented = sources.script(path).split("/*")
    for rest in commented:
        comment, _, after = rest.partition("*/")
        code += "\n" * comment.count("\n") + after
    start = code.find("MEMORY")
    lines = code[start:].partition("}")[0].split("\n") if start >= 0 else []
    found = []
    for number, line in enumerate(lines, line_of(code, max(start, 0))):
        head, _, rest = line.partition(":")
        if "=" not in rest:
            continue
        name, _, access = head.rpartition("{")[2].strip().partition("(")
        is_ram = "RAM" in name.upper() or ("w" in access.lower() and "FLASH" not in name.upper())
        terms = "".join(rest.rpartition("=")[2].split()).strip("()").replace("-", "+-").split("+")
        try:
            size = sum(-parse_size(it[1:].upper()) if it[:1] == "-" else parse_size(it.upper()) for it in terms)
        except ValueError:
            return
        found.append(("ram" if is_ram else "flash", Fact(size, f"in the region {name.strip()}", path, number)))
    yield from found


def _kernels(path: str, sources: Sources) -> Fact | None:
    """TFLite Micro uses CMSIS-NN only if the build defines CMSIS_NN, or in old releases compiles its folder."""
    files = [beside(path, folder, name) for folder in _IDE_FOLDERS for name in _BUILD_FILES]
    texts = {it: text for it in files if (text := sources.text(it))}
    for name, text in texts.items():
        for mark in ("CMSIS_NN", "cmsis_nn", "cmsis-nn", "CMSIS/NN"):
            if mark in text:
                return Fact("cmsis-nn", "CMSIS-NN", name, line_of(text, text.index(mark)))
    return next((Fact("reference", "the reference kernels, as the build has no CMSIS-NN", it) for it in texts), None)


def _add_cube_ai(product: Product, pack: Fact, ioc: str) -> None:
    version = ".".join(pack.value.split(".")[:3])
    product.packages.append(pack.replace(value=("X-CUBE-AI", version), words=f"X-CUBE-AI {version}"))
    if (start := ioc.find(f"={_OWN_RUNTIME}")) >= 0:
        why = "X-CUBE-AI converts the model for ST's own runtime, whose operators and memory are not TFLite Micro's"
        runtime = Fact("runtime", why, pack.path, line_of(ioc, start))
        product.unknowns.append(runtime)
        # It needs less RAM than TFLite Micro, and can compress the weights.
        product.traits |= {it: runtime.replace(value=None, words=f"no limit on {it}") for it in ("ram", "flash")}
