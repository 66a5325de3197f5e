"""Sorts a linked firmware's sections into flash and RAM, which an ELF file does not tell apart."""

from __future__ import annotations

from collections.abc import Iterable

from tflite_gate.core.records import Record
from tflite_gate.core.units import KIB, MIB
from tflite_gate.project.firmware.elf import RISC_V, XTENSA, Elf, Section

# Arm's memory map for Cortex-M. Some makers put flash into the upper part of its SRAM region.
_SRAM = range(0x2000_0000, 0x2800_0000)
_EXTERNAL = 0x6000_0000
# Where Espressif's chips have their own RAM, from ESP-IDF's soc.h: the data bus, the instruction bus of the ESP32 and
# S2, of the S3 and C3, of the C6, of the P4, and the RTC memory.
_ESPRESSIF_RAM = (
    range(0x3FC8_0000, 0x4000_0000),
    range(0x4002_0000, 0x400C_2000),
    range(0x4037_0000, 0x403E_0000),
    range(0x4080_0000, 0x4088_0000),
    range(0x4FF0_0000, 0x5020_0000),
    range(0x600F_E000, 0x6010_0000),
)
_WINDOW = 16 * MIB  # memories of different kinds are nearly always mapped further apart
_MOST_PADDING = KIB
_MOST_ALIGNMENT = 256
# Where code runs and where it is stored, if two buses reach one flash: an STM32F7's ITCM bus, the secure view of an
# STM32 with TrustZone, and an XMC4000's cached view.
_FLASH_ALIASES = ((0x0020_0000, 0x0800_0000), (0x0C00_0000, 0x0800_0000), (0x0800_0000, 0x0C00_0000))


class Layout(Record):
    """The sections by the memory that they take. One that start-up code copies, such as .data, is in two lists.

    `flash` is the chip that the firmware starts from, and `ram` is all banks on the microcontroller itself.
    `spare_ram` is the heaps and stacks that the linker script stretches over whatever RAM is left.
    """

    flash: list[Section] = []
    other_flash: list[Section] = []
    ram: list[Section] = []
    external_ram: list[Section] = []
    spare_ram: list[Section] = []


def total(sections: Iterable[Section]) -> int:
    return sum(section.size for section in sections)


def lay_out(elf: Elf) -> Layout:
    is_espressif = elf.machine == XTENSA or (elf.machine == RISC_V and any(map(_in_espressif_ram, elf.sections)))
    layout = _on_espressif(elf.sections) if is_espressif else _on_flat_memory(elf.sections)
    spare = _stretched(layout.ram)
    return layout.replace(ram=[it for it in layout.ram if it not in spare], spare_ram=spare)


def largest_block(sections: list[Section]) -> list[Section]:
    """Returns the largest run of sections that follow each other, and so must lie in one bank."""
    blocks: list[list[Section]] = []
    for section in sections:
        if not blocks or not 0 <= section.address - blocks[-1][-1].end < _MOST_PADDING:
            blocks.append([])
        blocks[-1].append(section)
    return max(blocks, key=total, default=[])


def fullest_region(sections: list[Section]) -> list[Section]:
    """Returns the most that starts within one MiB of addresses, which few parts share among several banks."""
    regions: dict[int, list[Section]] = {}
    for section in sections:
        regions.setdefault(section.address // MIB, []).append(section)
    return max(regions.values(), key=total, default=[])


def _on_flat_memory(sections: list[Section]) -> Layout:
    copied = [it for it in sections if it.is_copied and not _is_aliased(it)]
    in_place = [it for it in sections if it.content and it not in copied and not _is_blank(it)]
    mapped = _in_flash(in_place, copied)
    flash_windows = {it.load_address // _WINDOW for it in mapped}
    empty_windows = {it.address // _WINDOW for it in sections if not it.content}
    # The variables are somewhere, so if nothing lies apart from the code, they share its window.
    ram_windows = {it.address // _WINDOW for it in copied} or empty_windows - flash_windows or empty_windows

    def is_in_ram(section: Section) -> bool:
        """The flags do not decide alone: flash has writable tables, and empty sections that set pages aside."""
        window = section.load_address // _WINDOW
        is_variable = section.is_writable or not section.content
        return section in copied or window not in flash_windows or (window in ram_windows and is_variable)

    ram = list(filter(is_in_ram, sections))
    on_chip = [it for it in ram if it.address < _EXTERNAL] or ram
    layout = Layout(ram=on_chip, external_ram=[it for it in ram if it not in on_chip])
    # The firmware starts from the flash that holds the variables' initial values, or else from the lowest.
    starts = [it.load_address // _WINDOW for it in (*copied, *mapped) if it.load_address not in _SRAM]
    for section in (
        it for it in sections if starts and it.content and (it.is_copied or it in in_place or it not in ram)
    ):
        is_stored_in_ram = section.load_address in _SRAM or (section in in_place and section not in mapped)
        is_apart = section.load_address // _WINDOW != starts[0] and not is_stored_in_ram
        (layout.other_flash if is_apart else layout.flash).append(section)
    return layout


def _is_aliased(section: Section) -> bool:
    """Such a section has two addresses, but nothing copies it."""
    return any(0 <= section.address - run == section.load_address - stored < _WINDOW for run, stored in _FLASH_ALIASES)


def _in_flash(in_place: list[Section], copied: list[Section]) -> list[Section]:
    """Leaves out RAM that the script fills with no copy in flash: SRAM, and a bank such as CCM with only variables."""
    outside = [it for it in in_place if it.address not in _SRAM]
    constants = [it for it in outside if not it.is_writable]
    windows = {it.load_address // _WINDOW for it in (*constants, *copied)}
    return [it for it in outside if not constants or it.address >= _EXTERNAL or it.load_address // _WINDOW in windows]


def _is_blank(section: Section) -> bool:
    """Buffers in a section that the script does not mark NOLOAD are stored as zeros, at their address in RAM."""
    return section.is_writable and not section.content.strip(b"\0")


def _on_espressif(sections: list[Section]) -> Layout:
    """The bootloader loads RAM from the flash image and maps the rest of it, so load addresses say nothing."""
    layout = Layout()
    for section in sections:
        if section.content:
            layout.flash.append(section)
        # These only keep the linker from using one memory twice, where two buses reach it.
        if any(word in section.name for word in ("dummy", "reserved_for", "noload")):
            continue
        if _in_espressif_ram(section):
            layout.ram.append(section)
        elif not section.content and not section.name.startswith(".flash"):
            layout.external_ram.append(section)
    return layout


def _in_espressif_ram(section: Section) -> bool:
    # The ESP32-S2 maps its flash where the ESP32 has RAM.
    return not section.name.startswith(".flash") and any(section.address in window for window in _ESPRESSIF_RAM)


def _stretched(ram: list[Section]) -> list[Section]:
    """Returns each heap or stack that reaches from the variables to a round address, or to a stack that ends at one."""
    stretched: list[Section] = []
    for section in (it for it in ram if it.is_heap_or_stack and not _is_round(it.size)):
        follows = any(_adjoins(it, section) and it not in stretched for it in ram)
        above = (it for it in ram if it.is_heap_or_stack and _adjoins(section, it))
        if follows and any(it.end % KIB == 0 for it in (section, *above)):
            stretched.append(section)
    return stretched


def _adjoins(lower: Section, upper: Section) -> bool:
    return 0 <= upper.address - lower.end < _MOST_ALIGNMENT


def _is_round(size: int) -> bool:
    """A size that somebody chose is round, but for its alignment."""
    return size % 256 < 8 or size % 1000 == 0
