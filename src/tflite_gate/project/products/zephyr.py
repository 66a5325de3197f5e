"""Zephyr and the nRF Connect SDK: an application's prj.conf. Each board that its files name is a product."""

from __future__ import annotations

import os
from itertools import chain

from tflite_gate.project.products.cmake import CMake
from tflite_gate.project.products.facts import STEP, Fact, at_most
from tflite_gate.project.products.firmware import Data, beside, enable_psram, lift_limit, on_board, on_unknown_board
from tflite_gate.project.products.kconfig import Kconfig
from tflite_gate.targets.target import ETHOS_U_CONFIGURATIONS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.project.products.facts import Product, Sources

_HOSTS = ("native_", "qemu_", "unit_testing")
_NPU_KEYS = {prefix + npu.upper().replace("-", "_"): npu for npu in ETHOS_U_CONFIGURATIONS for prefix in ("", "ARM_")}
_SDKS = {"zephyr": "zephyr", "nrf": "sdk-nrf", "sdk-nrf": "sdk-nrf"}  # by their names in a manifest


def read(path: str, sources: Sources) -> list[Product]:
    cmake = CMake(beside(path, "CMakeLists.txt"), sources)
    if sources.text(path) is None or not ("Zephyr" in cmake or "ZEPHYR_BASE" in cmake):
        return []
    products: dict[str, Product] = {}
    boards: dict[str, Fact] = {}
    for named in cmake.values("BOARD") or chain(_by_file_names(path, sources), _by_manifests(path, sources)):
        sources.spend(STEP * STEP, path)
        boards.setdefault(named.value, named)
    for named in at_most(boards.values(), "boards", path):
        board, *qualifiers = named.value.split("/")
        board = board.partition("@")[0]  # a revision changes no memory
        if board.startswith(_HOSTS):
            continue
        product = on_board(named.replace(value="/".join([board, *qualifiers])))
        # A board's own file may leave out the SoC, which is the first qualifier, or all of them.
        names = ("_".join([board, *qualifiers[start:]]) for start in (0, 1, len(qualifiers)))
        paths = [*(beside(path, "boards", f"{name}.conf") for name in names), path]
        products.setdefault(board if product.unknowns else product.target.value, _configured(product, paths, sources))
    unnamed = on_unknown_board(Fact("", "no file names the board; put set(BOARD NAME) in CMakeLists.txt", path))
    return list(products.values()) or [_configured(unnamed, [path], sources)]


def _by_file_names(path: str, sources: Sources) -> Iterator[Fact]:
    for file in sources.glob(beside(path), "boards/*"):
        name, suffix = os.path.splitext(os.path.basename(file))
        if suffix in (".conf", ".overlay"):
            yield Fact(name, f"board {name}", file)


def _by_manifests(path: str, sources: Sources) -> Iterator[Fact]:
    """Yields the boards of Twister's sample.yaml, and of the CMakePresets.json that nRF Connect writes."""
    sample = Data.read(beside(path, "sample.yaml"), sources)
    tests = [sample["common"], *(test for _, test in sample["tests"].items())]
    lists = [test[key] for test in tests for key in ("platform_allow", "integration_platforms")]
    presets = Data.read(beside(path, "CMakePresets.json"), sources)["configurePresets"].entries()
    for boards in (*lists, *(preset["cacheVariables"]["BOARD"] for preset in presets)):
        for entry in boards.entries():
            yield from (entry.fact(f"board {name}").replace(value=name) for name in entry.text.split())


def _configured(product: Product, paths: list[str], sources: Sources) -> Product:
    config, application = Kconfig(paths, sources), paths[-1]
    if module := config.enabled("TENSORFLOW_LITE_MICRO"):
        cmsis_nn = config.enabled("TENSORFLOW_LITE_MICRO_CMSIS_NN_KERNELS")
        reference = module.replace(value="reference", words="the reference kernels, as CMSIS-NN's are not enabled")
        product.traits["kernels"] = cmsis_nn.replace(value="cmsis-nn") if cmsis_nn else reference
        product.packages.append(_sdk(application, sources) or module.replace(value=("zephyr", "")))
    if driver := config.enabled("ETHOS_U", "ARM_ETHOS_U"):
        product.traits["accelerator"] = driver.replace(value="ethos-u")
        if npu := config.enabled(*_NPU_KEYS):
            product.traits["npu"] = npu.replace(value=_NPU_KEYS[npu.value])
    if psram := config.enabled("ESP_SPIRAM"):
        enable_psram(product, psram)
    elif (controller := config.enabled("MEMC")) and not product.unknowns:
        lift_limit(product, "ram", controller.replace(words=f"{controller.words} adds external RAM of unknown size"))
    return product


def _sdk(path: str, sources: Sources) -> Fact | None:
    """Returns the revision of Zephyr, or of the SDK that brings it, from the west.yml in or above the application."""
    for name in ("west.yml", "../west.yml"):
        for project in Data.read(beside(path, name), sources)["manifest"]["projects"].entries():
            if sdk := _SDKS.get(project["name"].text):
                revision = project["revision"]
                return revision.fact(f"{sdk} {revision.text}".strip()).replace(value=(sdk, revision.text))
    return None
