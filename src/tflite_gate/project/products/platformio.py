"""PlatformIO: each environment of a platformio.ini is a product."""

from __future__ import annotations

from tflite_gate.core.errors import GateError
from tflite_gate.project.products.facts import STEP, Fact, at_most
from tflite_gate.project.products.firmware import (
    Data,
    beside,
    enable_psram,
    on_board,
    on_unknown_board,
    set_clock,
    set_memory,
    set_partitions,
)
from tflite_gate.project.products.ini import Ini
from tflite_gate.targets.board_names import esp_chip, find_board

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.project.products.facts import Product, Sources

_PSRAM_FLAG = "BOARD_HAS_PSRAM"
_HOSTS = ("native", "linux_x86_64", "linux_i686", "windows_x86")  # these run a project's unit tests


def read(path: str, sources: Sources) -> list[Product]:
    ini = Ini(path, sources)
    defaults = ini.values("platformio", "default_envs")
    for name in defaults:
        if f"env:{name.value}" not in ini.sections and "$" not in name.value:
            raise GateError(f"{name.origin}: `default_envs` names '{name.value}', but there is no [env:{name.value}]")
    every = [section for section in ini.sections if section.startswith("env:")]
    wanted = {f"env:{name.value}" for name in defaults}
    chosen = at_most([section for section in every if section in wanted] or every, "environments", path)
    environments = (_Environment(ini, section, path, sources) for section in chosen)
    return [it.product() for it in environments if not it.text("platform").endswith(_HOSTS)]


class _Environment:
    def __init__(self, ini: Ini, section: str, path: str, sources: Sources) -> None:
        self._ini, self._section, self._path, self._sources = ini, section, path, sources
        folder = ini.value("platformio", "boards_dir")
        manifest = beside(path, folder.value if folder else "boards", f"{self.text('board')}.json")
        self._manifest = Data.read(manifest, sources)

    def text(self, option: str) -> str:
        return " ".join(it.value for it in self._ini.values(self._section, option))

    def product(self) -> Product:
        product = self._board()
        if esp_chip(product.target.value) or "espressif32" in self.text("platform"):
            self._add_espressif(product)
        else:
            if flash := self._setting("upload", "maximum_size"):
                set_memory(product, "flash", flash.replace(words="of flash"))
            # PlatformIO only warns beyond this figure, and a board's arena may lie in other RAM.
            if (ram := self._setting("upload", "maximum_ram_size")) and ram.value.isdecimal() and len(ram.value) < 20:
                board = find_board(product.target.value)
                if board is None or int(ram.value) > (board.ram or 0):
                    set_memory(product, "ram", ram.replace(words="of RAM"))
        if clock := self._setting("build", "f_cpu"):
            set_clock(product, clock.replace(value=clock.value.rstrip("LlUu")), self._applies_f_cpu(product))
        product.packages += map(_library, self._ini.values(self._section, "lib_deps"))
        for option in ("build_flags", "build_src_flags"):
            product.macros += (it for line in self._ini.values(self._section, option) for it in _macros(line))
        self._sources.spend(4 * STEP * (len(product.macros) + len(product.packages)), self._path)
        return product

    def _applies_f_cpu(self, product: Product) -> bool:
        """Most frameworks only pass `f_cpu` on as a macro, and the firmware may well run faster."""
        board = product.target.value
        return self.text("framework") == "arduino" and bool(esp_chip(board) or board.startswith("teensy"))

    def _board(self) -> Product:
        if not (board := self._ini.value(self._section, "board")):
            return on_unknown_board(Fact("", f"[{self._section}] names no board", self._path))
        chip = self._setting("build", "mcu")
        # A manifest tells all about its board. An override only turns one ESP32 into another.
        is_other_chip = chip and esp_chip(board.value) not in (None, chip.value)
        if chip and find_board(chip.value) and (self._manifest or is_other_chip):
            return on_board(chip.replace(words=f"board {board.value}, with the chip {chip.value}"))
        return on_board(board.replace(words=f"board {board.value}"))

    def _setting(self, group: str, name: str) -> Fact | None:
        """Returns an override such as `board_upload.flash_size`, or else what the project's own manifest says."""
        override, own = self._ini.value(self._section, f"board_{group}.{name}"), self._manifest[group][name]
        return override or (own.fact() if own.text else None)

    def _add_espressif(self, product: Product) -> None:
        if flash := self._setting("upload", "flash_size"):
            set_memory(product, "flash", flash.replace(words="of flash"))
        if "espidf" in self.text("framework"):
            from tflite_gate.project.products import esp_idf
            from tflite_gate.project.products.kconfig import Kconfig

            names = (f"sdkconfig.{self._section[4:]}", "sdkconfig.defaults")
            config = Kconfig([beside(self._path, it) for it in names], self._sources)
            esp_idf.add_psram(product, config)
            esp_idf.add_clock(product, config)
            product.packages += esp_idf.components(beside(self._path), "src", self._sources)
        if table := self._setting("build", "partitions"):
            set_partitions(product, beside(self._path, table.value), self._sources)
        flags = [it.fact() for it in self._manifest["build"]["extra_flags"].entries()]
        for option in ("build_flags", "board_build.extra_flags"):
            flags += self._ini.values(self._section, option)
        if switch := next((it for it in flags if _PSRAM_FLAG in it.value), None):
            enable_psram(product, switch.replace(words=_PSRAM_FLAG))
        for option in ("psram_type", "arduino.memory_type"):
            if (kind := self._setting("build", option)) and kind.value.endswith("opi"):
                enable_psram(product, kind.replace(words=f"{option} {kind.value}"))


def _macros(line: Fact) -> Iterator[Fact]:
    for flag in f" {line.value}".replace("'", "").replace('"', "").split(" -")[1:]:
        name, _, value = flag[1:].strip().partition("=")
        if flag.startswith("D") and name.isidentifier():
            yield line.replace(value=(name, value or "1"))


def _library(entry: Fact) -> Fact:
    """Reads `OWNER/NAME @ VERSION`, or `URL#REVISION` with `NAME=` before it or not."""
    is_url = "://" in entry.value or entry.value.startswith("git@")
    name, _, version = entry.value.partition("#" if is_url else "@")
    name = name.rpartition("=")[2] if is_url else name
    return entry.replace(value=(name.strip(), version.strip()))
