"""Microcontrollers by exact part, and the short names that stand for them. `board_names` has their other names.

`ram` is the largest contiguous block, because the arena is one array. Nothing is reserved for the firmware.

The clock is the highest that the part is rated for. It is from ST's STM32_open_pin_data, ESP-IDF's Kconfig.cpu, the
Pico SDK's platform_defs.h, Zephyr's pages on Ambiq's, Nuvoton's and TI's boards, and otherwise mostly PlatformIO's.
Those of the nRF5340, nRF54L15, nRF9160 and HX6538 were not checked against their makers' documents.
"""

from __future__ import annotations

from tflite_gate.core.units import KIB, MHZ, MIB
from tflite_gate.targets.runtimes import MICRO
from tflite_gate.targets.target import CORES, Target

SHORT_NAMES = {
    "gd32f303": "gd32f303cc",
    "gd32f407": "gd32f407vg",
    "msp432": "msp432p401r",
    "stm32f4": "stm32f407vg",
    "stm32f7": "stm32f746zg",
    "stm32h7": "stm32h743zi",
    "stm32l4": "stm32l476rg",
    "stm32u5": "stm32u585ai",
    "esp32": "esp32-wroom-32ue-n4",
    "esp32-s2": "esp32-s2-wroom",
    "esp32-s3": "esp32-s3-wroom-1-n8",
    "esp32-c3": "esp32-c3-mini-1-n4",
    "esp32-c6": "esp32-c6-wroom-1-n8",
    "nrf52840": "nrf52840-xxaa",
    "nrf5340": "nrf5340-xxaa",
    "rp2040": "rp2040-pico",
    "rp2350": "rp2350-pico2",
    "teensy4": "teensy40",
    "apollo3": "apollo3-blue",
    "apollo4": "apollo4-plus",
}
# The most PSRAM that each of Espressif's chips can map, from ESP-IDF's "Support for External RAM".
PSRAM_WINDOWS = {"esp32": 4 * MIB, "esp32s2": 10752 * KIB, "esp32s3": 32 * MIB, "esp32p4": 64 * MIB}

_CORTEX_M4F, _CORTEX_M7, _CORTEX_M33, _CORTEX_M55, _CORTEX_M0 = (
    Target("", MICRO, pointer_bytes=4, kernels="cmsis-nn", core=core, **CORES[core])
    for core in ("cortex-m4", "cortex-m7", "cortex-m33", "cortex-m55", "cortex-m0+")
)
_ESP32, _ESP32_C, _ESP32_S3, _ESP32_P4 = (
    Target("", MICRO, pointer_bytes=4, kernels="esp-nn", core=core, **CORES[core])
    for core in ("xtensa", "risc-v", "esp32-s3", "esp32-p4")
)
_ESP32_S2 = _ESP32.replace(has_fpu=False)
_ETHOS_U = _CORTEX_M55.replace(accelerator="ethos-u")
_RP2040, _RP2350 = _CORTEX_M0.replace(cores=2), _CORTEX_M33.replace(cores=2)  # pico-tflmicro uses both

_GD32F30X = "CMSIS pack GD32F30x 2.2.1, as listed in probe-rs (targets/GD32F30x_Series.yaml)"
_GD32F4XX = "CMSIS pack GD32F4xx 3.0.3, as listed in probe-rs (targets/GD32F4xx_Series.yaml)"
_STM32F4 = "CMSIS pack STM32F4 2.17.1, as listed in probe-rs (targets/STM32F4_Series.yaml)"
_STM32F7 = "CMSIS pack STM32F7 2.16.0, as listed in probe-rs (targets/STM32F7_Series.yaml)"
_STM32G4 = "CMSIS pack STM32G4 1.6.0, as listed in probe-rs (targets/STM32G4_Series.yaml)"
_STM32H5 = "CMSIS pack STM32H5 1.3.0, as listed in probe-rs (targets/STM32H5_Series.yaml)"
_STM32H7 = "CMSIS pack STM32H7 3.1.1, as listed in probe-rs (targets/STM32H7_Series.yaml)"
_STM32L4 = "CMSIS pack STM32L4 2.7.0, as listed in probe-rs (targets/STM32L4_Series.yaml)"
_STM32U5 = "CMSIS pack STM32U5 2.2.1, as listed in probe-rs (targets/STM32U5_Series.yaml)"
_NRF52 = "probe-rs (targets/nRF52_Series.yaml)"
_HIMAX = "Himax's Seeed_Grove_Vision_AI_Module_V2 SDK (TFLM_yolov8_od_S_only.ld, project_case1_blp_wlcsp.json)"

_CORE_COUPLED = "Another 64 KiB of core-coupled RAM lies apart."
_WITH_DTCM = "RAM is the DTCM and the SRAM that follows it."
_AXI_SRAM = "RAM is the AXI SRAM; blocks of 288, 128 and 64 KiB lie apart."
_PARTITION = "The flash is external: set `flash` to your app partition."
_SHARED_WITH_CODE = f"RAM is the linker's data segment, shared with code in IRAM. {_PARTITION}"
_PSRAM = f"RAM is the external PSRAM. {_PARTITION}"
_STACK_BANKS = "Two more banks of 4 KiB hold the stacks. The flash is external, and other boards have more."
_TEENSY = "RAM is either of two blocks of 512 KiB. The model is copied to the first unless it is PROGMEM."
_BOOTLOADER = "The flash is what the bootloader leaves."


def _board(
    core: Target, mhz: int, name: str, ram: int, flash: int, description: str, source: str, memory: str = ""
) -> Target:
    return core.replace(
        clock=mhz * MHZ, name=name, ram=ram, flash=flash, description=description, source=source, memory_note=memory
    )


# fmt: off
BOARDS = (
    _board(_CORTEX_M4F, 120, "gd32f303cc", 48 * KIB, 256 * KIB, "GigaDevice GD32F303CC, Cortex-M4F", _GD32F30X),
    _board(_CORTEX_M4F, 120, "gd32f303re", 64 * KIB, 512 * KIB, "GigaDevice GD32F303RE, Cortex-M4F", _GD32F30X),
    _board(_CORTEX_M4F, 120, "gd32f303vg", 96 * KIB, MIB, "GigaDevice GD32F303VG, Cortex-M4F", _GD32F30X),
    _board(_CORTEX_M4F, 168, "gd32f407ve", 128 * KIB, 512 * KIB, "GigaDevice GD32F407VE, Cortex-M4F", _GD32F4XX,
           "Another 64 KiB of tightly coupled RAM lies apart."),
    _board(_CORTEX_M4F, 168, "gd32f407vg", 128 * KIB, MIB, "GigaDevice GD32F407VG, Cortex-M4F", _GD32F4XX,
           "Another 64 KiB of tightly coupled RAM lies apart."),
    _board(_CORTEX_M4F, 48, "msp432p401r", 64 * KIB, 256 * KIB, "TI MSP432P401R, Cortex-M4F",
           "Zephyr (dts/arm/ti/msp432p401r.dtsi)"),
    _board(_CORTEX_M4F, 84, "stm32f401cc", 64 * KIB, 256 * KIB, "ST STM32F401CC, Cortex-M4F", _STM32F4),
    _board(_CORTEX_M4F, 84, "stm32f401re", 96 * KIB, 512 * KIB, "ST STM32F401RE, Cortex-M4F", _STM32F4),
    _board(_CORTEX_M4F, 168, "stm32f405rg", 128 * KIB, MIB, "ST STM32F405RG, Cortex-M4F", _STM32F4, _CORE_COUPLED),
    _board(_CORTEX_M4F, 168, "stm32f407ve", 128 * KIB, 512 * KIB, "ST STM32F407VE, Cortex-M4F", _STM32F4,
           _CORE_COUPLED),
    _board(_CORTEX_M4F, 168, "stm32f407vg", 128 * KIB, MIB, "ST STM32F407VG, Cortex-M4F", _STM32F4, _CORE_COUPLED),
    _board(_CORTEX_M4F, 100, "stm32f411ce", 128 * KIB, 512 * KIB, "ST STM32F411CE, Cortex-M4F", _STM32F4),
    _board(_CORTEX_M4F, 100, "stm32f413zh", 320 * KIB, 1536 * KIB, "ST STM32F413ZH, Cortex-M4F", _STM32F4),
    _board(_CORTEX_M4F, 180, "stm32f429zi", 192 * KIB, 2 * MIB, "ST STM32F429ZI, Cortex-M4F", _STM32F4, _CORE_COUPLED),
    _board(_CORTEX_M4F, 180, "stm32f429i-disc1", 8 * MIB, 2 * MIB, "ST STM32F429 Discovery, arena in SDRAM",
           "Zephyr (stm32f429i_disc1.dts)", "RAM is the external SDRAM; without it, use stm32f429zi."),
    _board(_CORTEX_M4F, 180, "stm32f446re", 128 * KIB, 512 * KIB, "ST STM32F446RE, Cortex-M4F", _STM32F4),
    _board(_CORTEX_M4F, 180, "stm32f469ni", 320 * KIB, 2 * MIB, "ST STM32F469NI, Cortex-M4F", _STM32F4, _CORE_COUPLED),
    _board(_CORTEX_M7, 216, "stm32f746zg", 320 * KIB, MIB, "ST STM32F746ZG, Cortex-M7", _STM32F7, _WITH_DTCM),
    _board(_CORTEX_M7, 216, "stm32f746g-disco", 8 * MIB, 16 * MIB, "ST STM32F746 Discovery, arena in SDRAM",
           "Zephyr (stm32f746g_disco.dts)",
           "RAM is the half of the external SDRAM that its 16-bit bus reaches, and flash the external QSPI flash; "
           "without them, use stm32f746zg."),
    _board(_CORTEX_M7, 216, "stm32f767zi", 512 * KIB, 2 * MIB, "ST STM32F767ZI, Cortex-M7", _STM32F7, _WITH_DTCM),
    _board(_CORTEX_M7, 216, "stm32f769ni", 512 * KIB, 2 * MIB, "ST STM32F769NI, Cortex-M7", _STM32F7, _WITH_DTCM),
    _board(_CORTEX_M4F, 170, "stm32g474re", 128 * KIB, 512 * KIB, "ST STM32G474RE, Cortex-M4F", _STM32G4),
    _board(_CORTEX_M33, 250, "stm32h563zi", 640 * KIB, 2 * MIB, "ST STM32H563ZI, Cortex-M33", _STM32H5),
    _board(_CORTEX_M7, 550, "stm32h723zg", 320 * KIB, MIB, "ST STM32H723ZG, Cortex-M7", _STM32H7,
           "RAM is the AXI SRAM; blocks of 128, 32 and 16 KiB lie apart."),
    _board(_CORTEX_M7, 480, "stm32h743zi", 512 * KIB, 2 * MIB, "ST STM32H743ZI, Cortex-M7", _STM32H7, _AXI_SRAM),
    _board(_CORTEX_M7, 480, "stm32h747xi", 512 * KIB, 2 * MIB, "ST STM32H747XI, on its Cortex-M7", _STM32H7, _AXI_SRAM),
    _board(_CORTEX_M7, 480, "stm32h753zi", 512 * KIB, 2 * MIB, "ST STM32H753ZI, Cortex-M7", _STM32H7, _AXI_SRAM),
    _board(_CORTEX_M7, 480, "portenta-h7", 8 * MIB, 16 * MIB, "Arduino Portenta H7 or GIGA R1, arena in SDRAM",
           "ArduinoCore-mbed (Portenta_SDRAM/src/SDRAM.h) and Zephyr (arduino_giga_r1_stm32h747xx_m7.dts)",
           "RAM is the external SDRAM, and flash the external QSPI flash; without them, use stm32h747xi."),
    _board(_CORTEX_M4F, 80, "stm32l432kc", 64 * KIB, 256 * KIB, "ST STM32L432KC, Cortex-M4F", _STM32L4),
    _board(_CORTEX_M4F, 80, "stm32l475vg", 96 * KIB, MIB, "ST STM32L475VG, Cortex-M4F", _STM32L4,
           "Another 32 KiB lies apart."),
    _board(_CORTEX_M4F, 80, "stm32l476rg", 96 * KIB, MIB, "ST STM32L476RG, Cortex-M4F", _STM32L4,
           "Another 32 KiB lies apart."),
    _board(_CORTEX_M4F, 80, "stm32l496zg", 320 * KIB, MIB, "ST STM32L496ZG, Cortex-M4F", _STM32L4),
    _board(_CORTEX_M4F, 120, "stm32l4r5zi", 640 * KIB, 2 * MIB, "ST STM32L4R5ZI, Cortex-M4F", _STM32L4),
    _board(_CORTEX_M4F, 120, "stm32l4s5vi", 640 * KIB, 2 * MIB, "ST STM32L4S5VI, Cortex-M4F", _STM32L4),
    _board(_CORTEX_M33, 160, "stm32u575zi", 768 * KIB, 2 * MIB, "ST STM32U575ZI, Cortex-M33", _STM32U5),
    _board(_CORTEX_M33, 160, "stm32u585ai", 768 * KIB, 2 * MIB, "ST STM32U585AI, Cortex-M33", _STM32U5),
    _board(_CORTEX_M33, 160, "stm32u5a5zj", 2496 * KIB, 4 * MIB, "ST STM32U5A5ZJ, Cortex-M33", _STM32U5),
    _board(_ESP32, 240, "esp32-wroom-32ue-n4", 0x2C200, 4 * MIB, "Espressif ESP32-WROOM-32UE-N4, Xtensa LX6",
           "ESP-IDF (esp_system/ld/esp32/memory.ld.in) and Zephyr (esp32_wroom_32ue_n4.dtsi)",
           "RAM is the linker's data segment; the rest of the 320 KiB of DRAM is heap only, and Bluetooth takes "
           f"64 KiB. {_PARTITION}"),
    _board(_ESP32, 240, "esp32-cam", PSRAM_WINDOWS["esp32"], 4 * MIB, "Espressif ESP32 on an ESP32-CAM, arena in PSRAM",
           "ESP-IDF (soc/esp32/include/soc/soc.h) and PlatformIO (esp32cam.json)", _PSRAM),
    _board(_ESP32_S2, 240, "esp32-s2-wroom", 0x2A000, 4 * MIB, "Espressif ESP32-S2-WROOM, Xtensa LX7",
           "ESP-IDF (esp_system/ld/esp32s2/memory.ld.in) and PlatformIO (esp32-s2-saola-1.json)", _SHARED_WITH_CODE),
    _board(_ESP32_S3, 240, "esp32-s3-wroom-1-n8", 0x53700, 8 * MIB, "Espressif ESP32-S3-WROOM-1-N8, Xtensa LX7",
           "ESP-IDF (esp_system/ld/esp32s3/memory.ld.in) and Zephyr (esp32s3_wroom_n8.dtsi)", _SHARED_WITH_CODE),
    _board(_ESP32_S3, 240, "esp32-s3-wroom-1-n8r8", 8 * MIB, 8 * MIB, "Espressif ESP32-S3-WROOM-1-N8R8, arena in PSRAM",
           "Zephyr (esp32s3_wroom_n8r8.dtsi)", _PSRAM),
    _board(_ESP32_S3, 240, "esp32-s3-wroom-1-n16r8", 8 * MIB, 16 * MIB,
           "Espressif ESP32-S3-WROOM-1-N16R8, arena in PSRAM", "Zephyr (esp32s3_wroom_n16r8.dtsi)", _PSRAM),
    _board(_ESP32_C, 160, "esp32-c3-mini-1-n4", 0x4E710, 4 * MIB, "Espressif ESP32-C3-MINI-1-N4, RISC-V",
           "ESP-IDF (esp_system/ld/esp32c3/memory.ld.in) and PlatformIO (esp32-c3-devkitm-1.json)", _SHARED_WITH_CODE),
    _board(_ESP32_C, 160, "esp32-c6-mini-1-n4", 0x6E610, 4 * MIB, "Espressif ESP32-C6-MINI-1-N4, RISC-V",
           "ESP-IDF (esp_system/ld/esp32c6) and PlatformIO (esp32-c6-devkitm-1.json)", _SHARED_WITH_CODE),
    _board(_ESP32_C, 160, "esp32-c6-wroom-1-n8", 0x6E610, 8 * MIB, "Espressif ESP32-C6-WROOM-1-N8, RISC-V",
           "ESP-IDF (esp_system/ld/esp32c6) and PlatformIO (esp32-c6-devkitc-1.json)", _SHARED_WITH_CODE),
    _board(_ESP32_P4, 400, "esp32-p4", 0x8DFC0, 16 * MIB, "Espressif ESP32-P4, RISC-V",
           "ESP-IDF (esp_system/ld/esp32p4/memory.ld.in) and M5Stack's Tab5",
           f"{_SHARED_WITH_CODE} Chips before revision 3 have it in two blocks, the larger of 384 KiB."),
    _board(_ESP32_P4, 400, "esp32-p4nrw32", 32 * MIB, 16 * MIB, "Espressif ESP32-P4NRW32, arena in PSRAM",
           "The specifications of M5Stack's Tab5 and Guition's JC8012P4A1C", _PSRAM),
    _board(_CORTEX_M4F, 64, "nrf52832-xxaa", 64 * KIB, 512 * KIB, "Nordic nRF52832-xxAA, Cortex-M4F", _NRF52),
    _board(_CORTEX_M4F, 64, "nrf52833-xxaa", 128 * KIB, 512 * KIB, "Nordic nRF52833-xxAA, Cortex-M4F", _NRF52),
    _board(_CORTEX_M4F, 64, "nrf52840-xxaa", 256 * KIB, MIB, "Nordic nRF52840-xxAA, Cortex-M4F", _NRF52),
    _board(_CORTEX_M4F, 64, "nano33ble", 256 * KIB, 960 * KIB, "Arduino Nano 33 BLE or Sense, nRF52840, Cortex-M4F",
           "ArduinoCore-mbed (boards.txt)", f"{_BOOTLOADER} Mbed OS takes some of the RAM."),
    _board(_CORTEX_M33, 128, "nrf5340-xxaa", 512 * KIB, MIB, "Nordic nRF5340-xxAA, on its application Cortex-M33",
           "probe-rs (targets/nRF53_Series.yaml)", "The network core has another 64 KiB."),
    _board(_CORTEX_M33, 128, "nrf54l15", 256 * KIB, 1536 * KIB, "Nordic nRF54L15, Cortex-M33",
           "probe-rs (targets/nRF54L_Series.yaml)"),
    _board(_CORTEX_M33, 64, "nrf9160", 256 * KIB, MIB, "Nordic nRF9160, Cortex-M33",
           "probe-rs (targets/nRF91_Series.yaml)"),
    _board(_RP2040, 200, "rp2040-pico", 256 * KIB, 2 * MIB, "RP2040 on a Raspberry Pi Pico, Cortex-M0+",
           "Pico SDK (pico_standard_link/memmap_default.ld)", _STACK_BANKS),
    _board(_RP2040, 200, "nanorp2040connect", 256 * KIB, 16 * MIB, "RP2040 on an Arduino Nano RP2040 Connect",
           "Pico SDK (rp2040/memmap_default.ld, arduino_nano_rp2040_connect.h)"),
    _board(_RP2350, 150, "rp2350-pico2", 512 * KIB, 4 * MIB, "RP2350 on a Raspberry Pi Pico 2, Cortex-M33",
           "Pico SDK (rp2350/memmap_default.ld, pico2.h)", _STACK_BANKS),
    _board(_CORTEX_M7, 600, "teensy40", 512 * KIB, 1984 * KIB, "PJRC Teensy 4.0, i.MX RT1062, Cortex-M7",
           "PlatformIO (teensy40.json)", _TEENSY),
    _board(_CORTEX_M7, 600, "teensy41", 512 * KIB, 7936 * KIB, "PJRC Teensy 4.1, i.MX RT1062, Cortex-M7",
           "Teensy's core (teensy4/imxrt1062_t41.ld)", f"{_TEENSY} If you fitted PSRAM, set `ram` to its size."),
    _board(_CORTEX_M4F, 120, "wio-terminal", 192 * KIB, 496 * KIB, "Seeed Wio Terminal, SAMD51, Cortex-M4F",
           "PlatformIO (seeed_wio_terminal.json)", _BOOTLOADER),
    _board(_CORTEX_M4F, 96, "apollo3-blue", 384 * KIB, 976 * KIB, "Ambiq Apollo3 Blue, Cortex-M4F",
           "Zephyr (apollo3_evb.yaml)", f"{_BOOTLOADER} SparkFun's bootloader takes another 16 KiB."),
    _board(_CORTEX_M4F, 192, "apollo4-plus", 2816 * KIB, 1952 * KIB, "Ambiq Apollo4 Plus, Cortex-M4F",
           "Zephyr (ambiq_apollo4p.dtsi)", "RAM is the TCM and the SRAM that follows it."),
    _board(_CORTEX_M55, 250, "apollo510", 3 * MIB, 4 * MIB, "Ambiq Apollo510, Cortex-M55",
           "Zephyr (apollo510_evb.yaml)"),
    _board(_ETHOS_U.replace(npu="ethos-u55-256"), 220, "m55m1", 1344 * KIB, 2 * MIB,
           "Nuvoton M55M1, Cortex-M55 with Ethos-U55-256", "Zephyr (numaker_m55m1.dts) and Nuvoton's samples for it"),
    _board(_ETHOS_U.replace(npu="ethos-u55-64"), 400, "hx6538", 2 * MIB - 0x1F000, 16 * MIB,
           "Himax HX6538 on a Grove Vision AI V2, Cortex-M55 with Ethos-U55-64", _HIMAX,
           "RAM is the linker's SRAM region; 256 KiB each of code and data TCM lie apart. The flash is external."),
    _board(_ETHOS_U, 400, "cortex-m55-ethos-u", 2 * MIB - 0x1F000, 16 * MIB, "A Cortex-M55 with any Ethos-U", _HIMAX,
           "The figures are those of the HX6538: set `ram`, `flash`, `clock` and `npu` to your part's."),
)
# fmt: on
