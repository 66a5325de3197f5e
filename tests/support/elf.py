"""Writes small ELF files for an Arm core, with tables that no linker would make."""

import struct

FLASH, RAM = 0x0800_0000, 0x2000_0000
PROGBITS, SYMTAB, STRTAB, NOBITS = 1, 2, 3, 8
WRITABLE, ALLOCATED = 1, 2

_HEADER = struct.Struct("<4s3B9x2H5I6H")
_NAMES = b"\0.text\0.data\0.bss\0.heap\0.symtab\0.strtab\0_ZN12_GLOBAL__N_15arenaE\0"
_START = _HEADER.size + 32


def firmware(code, copies=1, symbols=1, name_bytes=0):
    """`code` lies in `copies` sections. Each of the `symbols` has a name that is longer by `name_bytes`."""
    names = _NAMES[:-1] + b"a" * name_bytes + b"\0"
    table = b"".join(struct.pack("<3I2BH", _NAMES.index(b"_Z"), RAM + 4 + n, 1024, 1, 0, 3) for n in range(symbols))
    body = code + b"data" + table + names
    data, symbols_start, names_start = (_START + len(code) + it for it in (0, 4, 4 + len(table)))

    def section(name, kind, flags, address, offset, size, link=0, entry=0):
        return struct.pack("<10I", _NAMES.index(name), kind, flags, address, offset, size, link, 0, 1, entry)

    sections = [
        bytes(40),
        section(b".strtab", STRTAB, 0, 0, names_start, len(names)),
        section(b".symtab", SYMTAB, 0, 0, symbols_start, len(table), link=1, entry=16),
        section(b".bss", NOBITS, ALLOCATED | WRITABLE, RAM + 4, 0, 1024),
        section(b".heap", NOBITS, ALLOCATED | WRITABLE, RAM + 1028, 0, 3068),
        section(b".data", PROGBITS, ALLOCATED | WRITABLE, RAM, data, 4),
        *(section(b".text", PROGBITS, ALLOCATED, FLASH + n * len(code), _START, len(code)) for n in range(copies)),
    ]
    places = (_HEADER.size, _START + len(body), 0, _HEADER.size, 32, 1, 40, len(sections), 1)
    segment = struct.pack("<8I", 1, _START, FLASH, FLASH, len(code) + 4, len(code) + 4, 5, 4)
    return _HEADER.pack(b"\x7fELF", 1, 1, 1, 2, 40, 1, FLASH, *places) + segment + body + b"".join(sections)
