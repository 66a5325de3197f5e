"""Microcontrollers by exact part, and the short names that stand for them.

`ram` is the largest contiguous block, because the arena is one array. Nothing is reserved for the firmware.
"""

from __future__ import annotations

from tflite_gate.core.units import KIB, MIB
from tflite_gate.targets.runtimes import MICRO
from tflite_gate.targets.target import Target

SHORT_NAMES = {
    "gd32f303": "gd32f303cc",
    "gd32f407": "gd32f407vg",
    "msp432": "msp432p401r",
    "stm32f4": "stm32f407vg",
    "stm32h7": "stm32h743zi",
    "esp32": "esp32-wroom-32ue-n4",
    "esp32-s3": "esp32-s3-wroom-1-n8",
    "nrf52840": "nrf52840-xxaa",
    "rp2040": "rp2040-pico",
    "cortex-m55-ethos-u": "hx6538",
}

_CORTEX_M4F = Target("", MICRO, pointer_bytes=4, kernels="cmsis-nn", simd="dsp")
_CORTEX_M7 = _CORTEX_M4F
_CORTEX_M0 = _CORTEX_M4F.replace(simd=None, has_fpu=False)
_CORTEX_M55_ETHOS_U = _CORTEX_M4F.replace(simd="mve", accelerator="ethos-u")
_XTENSA = Target("", MICRO, pointer_bytes=4, kernels="esp-nn")

_GD32F30X = "CMSIS pack GD32F30x 2.2.1, as listed in probe-rs (targets/GD32F30x_Series.yaml)"
_GD32F4XX = "CMSIS pack GD32F4xx 3.0.3, as listed in probe-rs (targets/GD32F4xx_Series.yaml)"
_STM32F4 = "CMSIS pack STM32F4 2.17.1, as listed in probe-rs (targets/STM32F4_Series.yaml)"
_STM32H7 = "CMSIS pack STM32H7 3.1.1, as listed in probe-rs (targets/STM32H7_Series.yaml)"


def _board(core: Target, name: str, ram: int, flash: int, description: str, source: str, memory: str = "") -> Target:
    return core.replace(name=name, ram=ram, flash=flash, description=description, source=source, memory_note=memory)


# fmt: off
BOARDS = (
    _board(_CORTEX_M4F, "gd32f303cc", 48 * KIB, 256 * KIB, "GigaDevice GD32F303CC, Cortex-M4F", _GD32F30X),
    _board(_CORTEX_M4F, "gd32f303re", 64 * KIB, 512 * KIB, "GigaDevice GD32F303RE, Cortex-M4F", _GD32F30X),
    _board(_CORTEX_M4F, "gd32f303vg", 96 * KIB, MIB, "GigaDevice GD32F303VG, Cortex-M4F", _GD32F30X),
    _board(_CORTEX_M4F, "gd32f407ve", 128 * KIB, 512 * KIB, "GigaDevice GD32F407VE, Cortex-M4F", _GD32F4XX,
           "Another 64 KiB of tightly coupled RAM lies apart."),
    _board(_CORTEX_M4F, "gd32f407vg", 128 * KIB, MIB, "GigaDevice GD32F407VG, Cortex-M4F", _GD32F4XX,
           "Another 64 KiB of tightly coupled RAM lies apart."),
    _board(_CORTEX_M4F, "msp432p401r", 64 * KIB, 256 * KIB, "TI MSP432P401R, Cortex-M4F",
           "Zephyr (dts/arm/ti/msp432p401r.dtsi)"),
    _board(_CORTEX_M4F, "stm32f401re", 96 * KIB, 512 * KIB, "ST STM32F401RE, Cortex-M4F", _STM32F4),
    _board(_CORTEX_M4F, "stm32f407vg", 128 * KIB, MIB, "ST STM32F407VG, Cortex-M4F", _STM32F4,
           "Another 64 KiB of core-coupled RAM lies apart."),
    _board(_CORTEX_M4F, "stm32f411ce", 128 * KIB, 512 * KIB, "ST STM32F411CE, Cortex-M4F", _STM32F4),
    _board(_CORTEX_M4F, "stm32f429zi", 192 * KIB, 2 * MIB, "ST STM32F429ZI, Cortex-M4F", _STM32F4,
           "Another 64 KiB of core-coupled RAM lies apart."),
    _board(_CORTEX_M4F, "stm32f446re", 128 * KIB, 512 * KIB, "ST STM32F446RE, Cortex-M4F", _STM32F4),
    _board(_CORTEX_M7, "stm32h743zi", 512 * KIB, 2 * MIB, "ST STM32H743ZI, Cortex-M7", _STM32H7,
           "RAM is the AXI SRAM; blocks of 288, 128 and 64 KiB lie apart."),
    _board(_CORTEX_M7, "stm32h747xi", 512 * KIB, 2 * MIB, "ST STM32H747XI, on its Cortex-M7", _STM32H7,
           "RAM is the AXI SRAM; blocks of 288, 128 and 64 KiB lie apart."),
    _board(_XTENSA, "esp32-wroom-32ue-n4", 0x2C200, 4 * MIB, "Espressif ESP32-WROOM-32UE-N4, Xtensa LX6",
           "ESP-IDF (esp_system/ld/esp32/memory.ld.in) and Zephyr (esp32_wroom_32ue_n4.dtsi)",
           "RAM is the linker's data segment; the rest of the 320 KiB of DRAM is heap only, and Bluetooth takes "
           "64 KiB. The flash is external: set `flash` to your app partition."),
    _board(_XTENSA, "esp32-s3-wroom-1-n8", 0x53700, 8 * MIB, "Espressif ESP32-S3-WROOM-1-N8, Xtensa LX7",
           "ESP-IDF (esp_system/ld/esp32s3/memory.ld.in) and Zephyr (esp32s3_wroom_n8.dtsi)",
           "RAM is the linker's data segment, shared with code in IRAM. The flash is external: set `flash` to your "
           "app partition."),
    _board(_XTENSA, "esp32-s3-wroom-1-n8r8", 8 * MIB, 8 * MIB, "Espressif ESP32-S3-WROOM-1-N8R8, arena in PSRAM",
           "Zephyr (esp32s3_wroom_n8r8.dtsi)",
           "RAM is the external PSRAM. The flash is external: set `flash` to your app partition."),
    _board(_CORTEX_M4F, "nrf52840-xxaa", 256 * KIB, MIB, "Nordic nRF52840-xxAA, Cortex-M4F",
           "probe-rs (targets/nRF52_Series.yaml)"),
    _board(_CORTEX_M0, "rp2040-pico", 256 * KIB, 2 * MIB, "RP2040 on a Raspberry Pi Pico, Cortex-M0+",
           "Pico SDK (pico_standard_link/memmap_default.ld)",
           "Two more banks of 4 KiB hold the stacks. The flash is external, and other boards have more."),
    _board(_CORTEX_M55_ETHOS_U, "hx6538", 2 * MIB - 0x1F000, 16 * MIB,
           "Himax HX6538 on a Grove Vision AI V2, Cortex-M55 with Ethos-U55",
           "Himax's Seeed_Grove_Vision_AI_Module_V2 SDK (TFLM_yolov8_od_S_only.ld, project_case1_blp_wlcsp.json)",
           "RAM is the linker's SRAM region; 256 KiB each of code and data TCM lie apart. The flash is external."),
)
# fmt: on
