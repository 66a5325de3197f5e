"""Reads the sections and symbols of a linked firmware."""

from __future__ import annotations

import io
import re
import struct
from collections.abc import Iterator
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import P_FLAGS, SH_FLAGS
from elftools.elf.elffile import ELFFile

from tflite_gate.core.errors import GateError
from tflite_gate.core.files import map_file
from tflite_gate.core.records import Record
from tflite_gate.model.faults import is_lfs_pointer

ARM, RISC_V, XTENSA = "ARM", "RISC-V", "Tensilica Xtensa"

_USE_THE_ELF = "name the linker's own output, which ends in .elf, .axf or .out"
_OTHER_FORMATS = {
    b":": "an Intel HEX file",
    b"S0": "an S-record file",
    b"UF2\n": "a UF2 file",
    b"!<arch>": "a static library",
}
_VARIABLE_OR_FUNCTION = (1, 2)  # STT_OBJECT and STT_FUNC
_MOST_SECTIONS, _LONGEST_NAME = 4096, 1024
_MOST_OVERLAP = 2
_LENGTH = re.compile(r"L?(\d+)")


class Section(Record):
    """A section that takes memory. Its `content` is stored at `load_address`, and is empty for one such as .bss."""

    name: str
    address: int
    size: int
    load_address: int
    content: bytes = b""
    is_writable: bool = False

    # Lists of sections are searched often, and comparing their fields would take seconds in a file with thousands.
    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def is_copied(self) -> bool:
        return bool(self.content) and self.load_address != self.address

    @property
    def is_heap_or_stack(self) -> bool:
        return _names_heap_or_stack(self.name) and not self.content


class Symbol(Record):
    name: str
    address: int
    size: int


class Elf(Record):
    """`sections` are in the order of their addresses, and `symbols` largest first. A stripped file has no symbols."""

    machine: str
    bits: int
    sections: list[Section]
    symbols: list[Symbol]

    def symbols_in(self, sections: list[Section]) -> Iterator[Symbol]:
        return (symbol for symbol in self.symbols if any(it.address <= symbol.address < it.end for it in sections))


def read_elf(path: str) -> Elf:
    """Raises GateError, with the cause, if the file is not a linked program."""
    data = bytes(map_file(path))
    if not data.startswith(b"\x7fELF"):
        raise GateError(_foreign_format(data))
    try:
        file = ELFFile(io.BytesIO(data))
        if file["e_type"] not in ("ET_EXEC", "ET_DYN"):
            raise GateError(f"the file is an object file or a core dump, not a linked program; {_USE_THE_ELF}")
        if max(file.num_sections(), file.num_segments()) > _MOST_SECTIONS:
            raise GateError(f"the ELF file has more than {_MOST_SECTIONS:,} sections; merge them in the linker script")
        # pyelftools' own objects parse whatever a section holds or links to, so only the headers are taken.
        segments = [it for it in _headers(file, data, "ph", file.num_segments()) if it["p_type"] == "PT_LOAD"]
        headers = _headers(file, data, "sh", file.num_sections())
        sections, stored = [], 0
        for section in _sections(file, headers, segments, data) if headers else _segments_as_sections(segments, data):
            if (stored := stored + len(section.content)) > _MOST_OVERLAP * len(data):
                raise ELFError("its sections overlap")
            sections.append(section)
        symbols = sorted(set(_symbols(file, headers, data)), key=lambda it: (-it.size, it.name))
    except (ELFError, ConstructError, struct.error, ValueError, OverflowError, AssertionError, IndexError) as error:
        raise GateError(f"the ELF file is truncated or damaged ({error}); link it again") from None
    if not any(section.content for section in sections):
        raise GateError("the ELF file holds no code or data: it has debug information alone, or is damaged")
    return Elf(file.get_machine_arch(), file.elfclass, sorted(sections, key=lambda it: it.address), symbols)


def _foreign_format(data: bytes) -> str:
    if not data:
        return "the file is empty; link it again"
    if is_lfs_pointer(data):
        return "the file is a Git LFS pointer, not the firmware that it points to; run `git lfs pull`"
    kind = next((kind for start, kind in _OTHER_FORMATS.items() if data.startswith(start)), None)
    what = f"{kind}, not an ELF file" if kind else "not an ELF file, and a .bin or a map has no sections to measure"
    return f"the file is {what}; {_USE_THE_ELF}"


def _names_heap_or_stack(name: str) -> bool:
    return "heap" in name.lower() or "stack" in name.lower()


def _headers(file: Any, data: bytes, kind: str, count: int) -> list[Any]:
    """Returns the headers of the segments, for `ph`, or of the sections, for `sh`."""
    layout, size = getattr(file.structs, f"Elf_{kind[0].upper()}hdr"), file[f"e_{kind}entsize"]
    return [layout.parse(_content(data, file[f"e_{kind}off"] + number * size, size)) for number in range(count)]


def _name(data: bytes, table: Any, offset: int) -> str:
    start = table["sh_offset"] + offset
    return data[start : start + _LONGEST_NAME].partition(b"\0")[0].decode(errors="replace")


def _sections(file: ELFFile, headers: list[Any], segments: list[Any], data: bytes) -> Iterator[Section]:
    for section in headers:
        name = _name(data, headers[file.get_shstrndx()], section["sh_name"])
        address, size, offset, flags = (section[f"sh_{field}"] for field in ("addr", "size", "offset", "flags"))
        if not flags & SH_FLAGS.SHF_ALLOC:
            # The scripts of CMSIS, Nordic and the Pico SDK set the heap and the stack aside in sections of this kind.
            if size and address and _names_heap_or_stack(name):
                yield Section(name, address, size, address)
        elif size and section["sh_type"] == "SHT_NOBITS":
            yield Section(name, address, size, address)
        elif size:
            # By its place in the file, since Keil puts sections with any address into one segment.
            holders = (it for it in segments if 0 <= offset - it["p_offset"] < it["p_filesz"])
            load_address = next((it["p_paddr"] + offset - it["p_offset"] for it in holders), address)
            is_writable = bool(flags & SH_FLAGS.SHF_WRITE)
            yield Section(name, address, size, load_address, _content(data, offset, size), is_writable)


def _segments_as_sections(segments: list[Any], data: bytes) -> Iterator[Section]:
    """Some tools strip the table of sections too."""
    for number, segment in enumerate(segments):
        name, address, stored = f"segment {number}", segment["p_vaddr"], segment["p_filesz"]
        if stored:
            content, is_writable = _content(data, segment["p_offset"], stored), bool(segment["p_flags"] & P_FLAGS.PF_W)
            yield Section(name, address, stored, segment["p_paddr"], content, is_writable)
        if segment["p_memsz"] > stored:
            yield Section(name, address + stored, segment["p_memsz"] - stored, address + stored)


def _content(data: bytes, offset: int, size: int) -> bytes:
    if offset + size > len(data):
        raise ELFError(f"it has {len(data):,} bytes, but a section ends at byte {offset + size:,}")
    return data[offset : offset + size]


def _symbols(file: Any, headers: list[Any], data: bytes) -> Iterator[Symbol]:
    """Unpacks the table at once. `iter_symbols` takes seconds over the labels that RISC-V's compiler leaves in it."""
    layout = ("<" if file.little_endian else ">") + ("IIIB3x" if file.elfclass == 32 else "IB3xQQ")
    for table in [it for it in headers if it["sh_type"] == "SHT_SYMTAB"][:1]:  # a program has at most one
        for row in struct.iter_unpack(layout, _content(data, table["sh_offset"], table["sh_size"])):
            name, address, size, info = row if file.elfclass == 32 else (row[0], row[2], row[3], row[1])
            if size and info & 0xF in _VARIABLE_OR_FUNCTION:
                yield Symbol(_unmangled(_name(data, headers[table["sh_link"]], name)), address, size)


def _unmangled(name: str) -> str:
    """Returns the last part of a C++ name, such as `arena` for `_ZN12_GLOBAL__N_15arenaE` or `_ZZ5setupvE5arena`."""
    if not (start := re.match(r"_Z[ZN]*K?", name)):
        return name
    position, last = start.end(), name
    while length := _LENGTH.match(name, position):
        position = length.end() + int(length[1])
        last = name[length.end() : position]
        position += 2 if name.startswith("vE", position) else 0
    return last
