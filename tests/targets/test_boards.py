import json

import pytest

from tflite_gate.core.errors import bare
from tflite_gate.core.units import KIB, MIB
from tflite_gate.targets.board_names import OTHER_NAMES, find_board, hint, part_of
from tflite_gate.targets.boards import BOARDS, SHORT_NAMES


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("esp32dev", "esp32-wroom-32ue-n4"),
        ("esp32c3", "esp32-c3-mini-1-n4"),
        ("Teensy4.1", "teensy41"),
        ("nucleo_f401re", "stm32f401re"),
        ("NUCLEO-L476RG", "stm32l476rg"),
        ("nucleo_u575zi_q", "stm32u575zi"),
        ("STM32F411RETx", "stm32f411ce"),
        ("genericSTM32F407VET6", "stm32f407ve"),
        ("disco_f746ng", "stm32f746g-disco"),
        ("arduino:mbed_nano:nano33ble", "nano33ble"),
        ("STMicroelectronics:stm32:Nucleo_64:pnum=NUCLEO_F446RE,opt=osstd", "stm32f446re"),
        ("nrf5340dk/nrf5340/cpuapp", "nrf5340-xxaa"),
        ("xiao_esp32s3_esp32s3_procpu", "esp32-s3-wroom-1-n8r8"),
        ("pico2_w", "rp2350-pico2"),
    ],
)
def test_a_board_goes_by_its_build_systems_names(cli, name, part):
    (target,) = json.loads(cli("targets", name, "--format", "json").out)["targets"]
    assert (target["stands_for"] or target["name"], target["ram"]) == (part, find_board(part).ram)


@pytest.mark.parametrize(
    "name",
    ["nrf5340dk/nrf5340/cpunet", "portenta_h7_m4", "nucleo_f401rb", "stm32f769i_disco", "pico_plus2_rp2350b_m33", "::"],
)
def test_another_core_or_memory_is_another_board(name):
    assert find_board(name) is None


def test_the_options_of_an_fqbn_change_the_memory():
    plain, large = (find_board(f"esp32:esp32:esp32s3:{it}") for it in ("PSRAM=disabled", "FlashSize=16M,PSRAM=opi"))
    assert (plain.ram < 512 * KIB, plain.flash, large.ram, large.flash) == (True, 8 * MIB, 32 * MIB, 16 * MIB)


def test_no_name_stands_for_two_boards():
    pairs = [(it.name, it.name) for it in BOARDS] + list(SHORT_NAMES.items())
    pairs += [(name, part) for part, names in OTHER_NAMES.items() for name in names.split()]
    assert [name for name, part in pairs if not part_of(name) == part_of(bare(name)) == part] == []
    assert all(find_board(name) for name, _ in pairs)


@pytest.mark.parametrize(
    ("typed", "meant"), [("nano33bel", "nano33ble"), ("tensy41", "teensy41"), ("sm32f401re", "stm32f401re")]
)
def test_a_typo_is_corrected(typed, meant):
    assert hint(typed, []) == f"did you mean '{meant}'?"


@pytest.mark.parametrize(
    "chip", ["GD32F470", "stm32f5", "esp32c5", "esp32-c2", "esp32h2", "stm32l401re", "at32f407vg", "teensy36", "uno"]
)
def test_another_chip_is_no_typo(cli, chip):
    outcome = cli("targets", chip)
    assert (outcome.code, "did you mean" in outcome.err, "`extends: tflm`" in outcome.err) == (2, False, True)


@pytest.mark.parametrize(("typed", "part"), [("stm32f407", "stm32f407vg"), ("apollo", "apollo3-blue")])
def test_a_line_of_parts_is_answered_with_its_members(typed, part):
    assert hint(typed, []).startswith("name the exact part: ")
    assert part in hint(typed, [])
