"""Arduino: a sketch. The IDE keeps no board with it, so without a project file its includes must tell."""

from __future__ import annotations

import os

from tflite_gate.core.text import line_of
from tflite_gate.model.c.includes import include_lines, is_in_comment
from tflite_gate.project.products.facts import STEP, Fact, at_most
from tflite_gate.project.products.firmware import (
    Data,
    beside,
    lift_limit,
    on_board,
    on_unknown_board,
    set_memory,
    set_partitions,
)
from tflite_gate.targets.board_names import esp_chip, find_board

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.project.products.facts import Product, Sources

_ANY_ESP32 = "esp32"
# A board, what it is called, and the headers that point to it. The first row that matches decides, because a sensor's
# library also works on other boards, while a core's headers do not.
_HEADERS = (
    ("esp32-cam", "an ESP32 with a camera and PSRAM", "esp_camera.h eloquent_esp32cam.h"),
    (_ANY_ESP32, "an ESP32", "TensorFlowLite_ESP32.h tflm_esp32.h esp_heap_caps.h esp_timer.h esp_log.h esp_system.h "
     "esp_sleep.h esp_now.h esp_task_wdt.h esp32-hal-psram.h driver/i2s.h driver/i2s_std.h driver/i2s_pdm.h ESP_I2S.h"),
    ("portenta-h7", "a Portenta H7 or a GIGA R1", "SDRAM.h himax.h Arduino_H7_Video.h Arduino_GigaDisplay_GFX.h"),
    ("nicla_sense_me", "a Nicla Sense ME", "Arduino_BHY2.h"),
    ("nanorp2040connect", "a Nano RP2040 Connect", "Arduino_LSM6DSOX.h"),
    ("nano33ble", "a Nano 33 BLE", "Arduino_LSM9DS1.h Arduino_BMI270_BMM150.h Arduino_HTS221.h Arduino_LPS22HB.h "
     "Arduino_HS300x.h Arduino_APDS9960.h Arduino_OV767X.h TinyMLShield.h"),
)  # fmt: skip


def read(path: str, sources: Sources) -> list[Product]:
    main = beside(path, f"{os.path.basename(os.path.dirname(os.path.abspath(path)))}.ino")
    is_tab = main != os.path.normpath(path) and sources.text(main) is not None
    is_platformio = os.path.basename(beside(path)) == "src" and sources.text(beside(path, "../platformio.ini"))
    if sources.text(path) is None or is_tab or is_platformio:
        return []
    products = _by_project_file(path, sources) or [_by_editor_files(path, sources) or _by_includes(path, sources)]
    for product in products:
        if esp_chip(product.target.value):
            set_partitions(product, beside(path, "partitions.csv"), sources)
    return products


def _by_project_file(path: str, sources: Sources) -> list[Product]:
    """Reads Arduino CLI's sketch.yaml. Without a default profile, each profile is a product."""
    project = Data.read(beside(path, "sketch.yaml"), sources) or Data.read(beside(path, "sketch.yml"), sources)
    default = project["profiles"][project["default_profile"].text]
    products = []
    for profile in (
        [default] if default else at_most((it for _, it in project["profiles"].items()), "profiles", project.path)
    ):
        fqbn = profile["fqbn"] or project["default_fqbn"]
        product = _by_fqbn(fqbn.fact()) if fqbn.text else _by_includes(path, sources)
        for library in profile["libraries"].entries():
            name, _, version = library.text.partition("(")
            if name:
                product.packages.append(library.fact().replace(value=(name.strip(), version.strip(") "))))
        products.append(product)
    return products or ([_by_fqbn(project["default_fqbn"].fact())] if project["default_fqbn"].text else [])


def _by_editor_files(path: str, sources: Sources) -> Product | None:
    """Reads the Cloud Editor's sketch.json, and the settings of VS Code's extension in or above the sketch."""
    if (fqbn := Data.read(beside(path, "sketch.json"), sources)["cpu"]["fqbn"]).text:
        return _by_fqbn(fqbn.fact())
    for folder in (".", ".."):
        settings = Data.read(beside(path, folder, ".vscode/arduino.json"), sources)
        sketch = os.path.basename(settings["sketch"].text.replace("\\", "/"))
        if (board := settings["board"]).text and (folder == "." or sketch in ("", os.path.basename(path))):
            return _by_fqbn(board.fact().replace(value=f"{board.text}:{settings['configuration'].text}"))
    return None


def _by_fqbn(fqbn: Fact) -> Product:
    product = on_board(fqbn)
    if (configured := find_board(fqbn.value)) and (plain := find_board(configured.name)):
        if configured.ram != plain.ram:
            set_memory(product, "ram", fqbn.replace(value=configured.ram, words="of PSRAM at most"))
        if configured.flash != plain.flash:
            set_memory(product, "flash", fqbn.replace(value=configured.flash, words="of flash"))
    return product


def _by_includes(path: str, sources: Sources) -> Product:
    included: dict[str, Fact] = {}
    files = [path]
    for file in files:
        for header in _includes(file, sources):
            included.setdefault(header.value, header)
            # Only the sketch's own files count, because a vendored library has code for every board.
            if header.words[0] == '"' and "/" not in header.value:
                own = beside(file, header.value)
                files += (it for it in (own, f"{os.path.splitext(own)[0]}.cpp") if it not in files)
    for board, title, headers in _HEADERS:
        if clue := next((included[it] for it in headers.split() if it in included), None):
            product = on_board(clue.replace(value=board, words=f"{title}, to judge by {clue.value}"))
            if esp_chip(board):
                why = clue.replace(words=f"{clue.value} does not tell which ESP32; name it in a sketch.yaml")
                lift_limit(product, "ram", why)
                lift_limit(product, "flash", why)
            return product
    return on_unknown_board(Fact("", "the sketch does not name its board; put `default_fqbn:` in a sketch.yaml", path))


def _includes(path: str, sources: Sources) -> Iterator[Fact]:
    text = sources.text(path) or ""
    sources.spend(STEP * text.count("include"), path)
    sources.spend_on_search(len(text), path)
    for spelling, position in at_most(include_lines(text), "headers", path):
        sources.spend_on_search(position, path)
        if not is_in_comment(text, position):
            yield Fact(spelling[1:-1], spelling, path, line_of(text, position))
