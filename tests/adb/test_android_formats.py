"""Android's reports, in the formats that phones of several makers print."""

import pytest

from tflite_gate.runners.android import parse_conditions, parse_fingerprint
from tflite_gate.runners.thermometer import Conditions


@pytest.mark.parametrize(
    ("report", "chip", "abi"),
    [
        ("[ro.board.platform]: [taro]\n[ro.soc.model]: [SM8450]\n[ro.product.cpu.abi]: [x86]", "SM8450", "x86"),
        ("[ro.soc.model]: [unknown]\n[ro.hardware]: [qcom]\n[ro.board.platform]: [kona]", "kona", "unknown"),
        ("[ro.board.platform]: []\n[ro.hardware.chipname]: [exynos9810]\n[x]: [two\nlines]", "exynos9810", "unknown"),
        ("[machine]: [aarch64]\n[board]: [rockchip,rk3588]", "rockchip,rk3588", "arm64-v8a"),
    ],
)
def test_chip(report, chip, abi):
    fingerprint = parse_fingerprint(report)
    assert (fingerprint.chip, fingerprint.abi) == (chip, abi)


@pytest.mark.parametrize(
    ("report", "gpu", "driver"),
    [
        (
            "GLES: Qualcomm, Adreno (TM) 640, OpenGL ES 3.2 V@415.0 (GIT@a, I)",
            "Adreno (TM) 640",
            "V@415.0 (GIT@a, I)",
        ),
        ("GLES: ARM, Mali-G610 MC6, OpenGL ES 3.2 v1.r54p1-11eac0\r\n", "Mali-G610 MC6", "v1.r54p1-11eac0"),
        ("GLES: Google, ANGLE (ARM, Vulkan 1.3), OpenGL ES 3.2\nGL_OES", "ANGLE (ARM, Vulkan 1.3)", "OpenGL ES 3.2"),
        ('\t"deviceName" : "Mali-G710",\n\t"driverVersion" : 197132288.0,', "Mali-G710", "Vulkan 0xbc00000"),
        ("[adreno]: [Adreno630v2]", "Adreno630v2", None),
        ("", None, None),
    ],
)
def test_graphics(report, gpu, driver):
    fingerprint = parse_fingerprint(report)
    assert (fingerprint.gpu, fingerprint.driver) == (gpu, driver)


def test_only_current_temperatures_count():
    dump = """Thermal Status: 2
Cached temperatures:
\tTemperature{mValue=99.0, mType=0, mName=BIG, mStatus=3}
HAL Ready: true
Current temperatures from HAL:
\tTemperature{mValue=49.071, mType=0, mName=BIG, mStatus=0}
\tTemperature{mValue=41.0, mType=0, mName=LITTLE, mStatus=0}
\tTemperature{mValue=NaN, mType=1, mName=G3D, mStatus=0}
\tTemperature{mValue=4.35, mType=6, mName=vbat, mStatus=0}
\tTemperature{mValue=-5700.0, mType=-1, mName=virtual, mStatus=0}
Current cooling devices from HAL:
\tCoolingDevice{mValue=100.0, mType=0, mName=fan}
"""
    assert parse_conditions(dump) == Conditions(2, {"cpu": 49.1})


@pytest.mark.parametrize("thermal", ["", "Thermal Status: 0\nCached temperatures:\nHAL Ready: false\n"])
def test_the_battery_decides_where_android_does_not(thermal):
    battery = "Current Battery Service state:\n  AC powered: false\n  level: 100\n  scale: 200\n  temperature: 412\n"
    conditions = parse_conditions(f"{thermal}{battery}Vendor state:\n  level: 3\n")
    assert conditions == Conditions(None, {"battery": 41.2}, 50)
    assert conditions.is_hot


def test_a_board_without_sensors():
    conditions = parse_conditions("Current Battery Service state:\n  present: false\n  level: 42\n  temperature: 424\n")
    assert conditions == Conditions()
    assert not conditions.is_hot
