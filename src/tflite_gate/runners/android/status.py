"""What a phone is, and its heat and battery, from Android's own reports."""

from __future__ import annotations

import re

from tflite_gate.runners.android.link import Link
from tflite_gate.runners.devices import Fingerprint, abi_of
from tflite_gate.runners.thermometer import Conditions

# Android 12 added the first. The last is often just the vendor, such as qcom.
_CHIP_PROPERTIES = ("ro.soc.model", "ro.board.platform", "ro.hardware.chipname", "ro.hardware")
# Facts of our own follow getprop's, in its format. Linux boards run adbd too, and need a runner built for glibc.
_QUESTIONS = r"""
getprop
echo "[machine]: [$(uname -m)]"
echo "[board]: [$(tr '\0' '\n' </proc/device-tree/compatible | tail -n 1)]"
echo "[linker]: [$(ls "${ANDROID_ROOT:-/system}"/bin/linker* | head -n 1)]"
echo "[adreno]: [$(cat /sys/class/kgsl/kgsl-3d0/gpu_model)]"
dumpsys SurfaceFlinger | grep '^GLES: ' || cmd gpu vkjson | grep -E '"(deviceName|driverVersion)"'
"""

# The types of android.os.Temperature that bear on inference. Some others are volts or amperes.
_SENSOR_TYPES = {"0": "cpu", "1": "gpu", "2": "battery", "3": "skin", "9": "npu", "10": "tpu", "13": "soc"}


def read_fingerprint(link: Link) -> Fingerprint:
    return parse_fingerprint(link.shell(_QUESTIONS, "describe itself").stdout)


def parse_fingerprint(report: str) -> Fingerprint:
    pairs = re.findall(r"^\[([^\]\n]+)\]: \[(.*)\]\r?$", report, re.MULTILINE)
    facts = {name: value.strip() for name, value in pairs if value.strip().lower() not in ("", "unknown")}
    machine = facts.get("machine", "unknown")
    gpu, driver = _graphics(report)
    return Fingerprint(
        chip=next((facts[name] for name in (*_CHIP_PROPERTIES, "board") if name in facts), machine),
        system="android" if "linker" in facts else "linux",
        abi=facts.get("ro.product.cpu.abi") or abi_of(machine),
        android_version=facts.get("ro.build.version.release"),
        model=facts.get("ro.product.model"),
        build=facts.get("ro.build.fingerprint"),
        gpu=gpu or facts.get("adreno"),
        driver=driver,
    )


def _graphics(report: str) -> tuple[str | None, str | None]:
    """SurfaceFlinger prints `GLES: vendor, renderer, version`, unless it draws with Vulkan."""
    if gles := re.search(r"^GLES: [^,\n]*, (.+?), (OpenGL ES(?:-CM)? [\d.]+) *(.*?)\s*$", report, re.MULTILINE):
        return gles[1], gles[3] or gles[2]
    name = re.search(r'"deviceName"\s*:\s*"(.+)"', report)
    version = re.search(r'"driverVersion"\s*:\s*(\d+)', report)
    return name[1] if name else None, f"Vulkan {int(version[1]):#x}" if version else None


def read_conditions(link: Link) -> Conditions:
    return parse_conditions(link.shell("dumpsys thermalservice; dumpsys battery", "report its heat").stdout)


def parse_conditions(dump: str) -> Conditions:
    thermal, _, battery_dump = dump.partition("Current Battery Service state:")
    # Vendors append sections that repeat these names, so the first of each counts.
    battery = dict(reversed(re.findall(r"^ +([\w ]+): (\S+)\s*$", battery_dump, re.MULTILINE)))
    numbers = {name: int(text) for name, text in battery.items() if re.fullmatch(r"-?[0-9]+", text)}
    has_battery = battery.get("present") != "false"
    temperatures = _temperatures(thermal)
    if has_battery and "temperature" in numbers:
        temperatures["battery"] = numbers["temperature"] / 10
    has_level = has_battery and "level" in numbers
    # With no thermal HAL, the status stays 0 however hot the phone gets.
    status = None if "HAL Ready: false" in thermal else re.search(r"^Thermal Status: ([0-6])\b", thermal, re.MULTILINE)
    return Conditions(
        thermal_status=int(status[1]) if status else None,
        temperatures=temperatures,
        battery_percent=round(100 * numbers["level"] / (numbers.get("scale") or 100)) if has_level else None,
    )


def _temperatures(thermal: str) -> dict[str, float]:
    """The cached readings, which come first in the dump, can be hours old."""
    block = re.search(r"^Current temperatures from HAL:\s*?\n((?:[ \t].*\n?)*)", thermal, re.MULTILINE)
    hottest: dict[str, float] = {}
    for value, sensor_type in re.findall(r"mValue=(-?\d+\.\d+), mType=(\d+),", block[1] if block else ""):
        if kind := _SENSOR_TYPES.get(sensor_type):
            celsius = round(float(value), 1)
            hottest[kind] = max(celsius, hottest.get(kind, celsius))
    return hottest
