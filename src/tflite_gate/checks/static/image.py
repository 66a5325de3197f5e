"""Checks the linked firmware: that it fits the part, and that it holds the current model in flash."""

from __future__ import annotations

import os
from itertools import islice

from tflite_gate.checks.static.memory import share_of
from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Rule, Skipped
from tflite_gate.core.paths import display_path, work_tree_path
from tflite_gate.core.records import Record
from tflite_gate.core.units import format_size, some

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from tflite_gate.checks.static import Subject
    from tflite_gate.core.findings import Finding, Result
    from tflite_gate.project.firmware.elf import Elf, Section, Symbol
    from tflite_gate.project.firmware.layout import Layout
    from tflite_gate.targets.target import Target

_MOST_MODELS = 256

FIRMWARE_MISSING = Rule(
    "firmware-missing",
    "error",
    "The ELF file that `firmware` names has not been built",
    """Neither the image's size nor the model in it was checked. In a commit hook, which has `--staged` or
    `--affected`, this is a warning. If some of your CI jobs do not build the firmware, make it a warning under
    `rules:`, and run `tflite-gate check --strict` in the job that does.""",
)
FIRMWARE_ARCHITECTURE = Rule(
    "firmware-architecture",
    "error",
    "The firmware was linked for another architecture than the target's",
    """The file that `firmware` names is a program for a computer, or for another kind of core than any of the model's
    targets has. Its sizes say nothing of those targets.""",
)
FIRMWARE_MODEL = Rule(
    "firmware-model",
    "error",
    "The linked firmware does not hold the current model",
    """The image is searched for the model's bytes. It may hold an older model, or none, because the linker discards an
    array that nothing uses. In a commit hook this is a warning, since the last build may be older than the commit.
    Ignore the rule if the firmware loads the model from a file system or a partition.""",
)
FIRMWARE_MODEL_IN_RAM = Rule(
    "firmware-model-in-ram",
    "error",
    "The linked firmware keeps the model in RAM",
    """TFLite Micro reads a model where it lies, so a copy in RAM takes the model's size a second time. Start-up code
    copies an array that is not `const`, and on a Teensy 4 any that is not `PROGMEM`. Ignore the rule if the copy is
    meant, for speed. It is a warning for an image that runs from RAM as a whole.""",
)
FIRMWARE_FLASH = Rule(
    "firmware-flash",
    "error",
    "The linked firmware is larger than the target's flash",
    """Code, constants, the model and the variables' initial values are held against the target's `flash`. Its `reserve`
    is not taken off, because that stands for the rest of the firmware, which the image has.""",
)
FIRMWARE_RAM = Rule(
    "firmware-ram",
    "error",
    "The linked firmware needs more RAM than the target has",
    """Variables, code that is copied to RAM, and the heap and stack that the linker script sets aside are held against
    the target's `ram`, without its `reserve`. A board's `ram` is its largest bank, so each block of the image is held
    to it alone. A `ram` below the board's is a budget for all banks together. An overrun that rests on a guess about
    the banks, or on an arena that comes from the heap, is a warning.""",
)
FIRMWARE_SIZE = Rule(
    "firmware-size",
    "note",
    "The flash and RAM that the linked firmware takes",
    """The note gives the totals of the image that `firmware` names, with its largest symbols, or if it is stripped,
    its largest sections.""",
)

_LARGEST_COUNT = 3


class Image(Record):
    """A firmware as one target is held to it. `board` is the built-in one that the target goes back to, if any."""

    name: str
    elf: Elf
    layout: Layout
    board: Target | None

    def largest(self, sections: list[Section]) -> str:
        symbols = _sizes(self.elf.symbols_in(sections))
        return f"{_sizes(_by_size(sections))}{f'; the largest symbols are {symbols}' if symbols else ''}"

    def details(self, sections: list[Section], limit: int | None) -> dict[str, object]:
        listed = [{"name": it.name, "address": it.address, "bytes": it.size} for it in sections]
        return {"firmware": self.name, "bytes": _total(sections), "limit_bytes": limit, "sections": listed}


def check(subject: Subject) -> Iterator[Result]:
    from tflite_gate.project.firmware.elf import read_elf
    from tflite_gate.project.firmware.layout import lay_out

    job, path = subject.job, subject.settings.firmware
    assert path is not None
    # Git seldom holds a build product, so a copy of the index has to make do with the work tree's.
    path = path if os.path.exists(path) else work_tree_path(path)
    name = display_path(path)
    if not os.path.exists(path):
        yield FIRMWARE_MISSING.finding(
            f"there is no {name}, so the firmware's size and the model in it were not checked",
            "Build the firmware before this check, or correct `firmware` in the config. If a later job builds it, set "
            f"`{FIRMWARE_MISSING.id}: warning` under `rules:`, and run `tflite-gate check --strict` there.",
            severity="warning" if job.precedes_build else None,
        )
        return
    try:
        elf = read_elf(path)
    except GateError as error:
        raise GateError(f"firmware {name}: {error}") from None
    if not _runs_on(elf, subject.target):
        yield _other_architecture(subject, name, elf)
        return
    image = Image(name, elf, lay_out(elf), _board_of(subject.target))
    for finding in _check_model(subject, image):
        if finding.rule == FIRMWARE_MODEL.id and job.precedes_build:
            # An old build must not stop the very commit that makes the firmware smaller.
            yield finding.replace(severity="warning")
            yield Skipped(FIRMWARE_SIZE.id, f"{name} was not built from this model, so its size was not checked")
            return
        yield finding
    yield from _check_flash(subject, image)
    yield from _check_ram(subject, image)
    yield _summary(subject, image)


def _board_of(target: Target) -> Target | None:
    from tflite_gate.targets.board_names import find_board

    return find_board((target.base or target.name).partition("@")[0].partition(" #")[0])


def _machines(target: Target) -> tuple[str, ...]:
    """Returns the architectures that the target's part can run, and none if the part is not known."""
    from tflite_gate.project.firmware.elf import ARM, RISC_V, XTENSA
    from tflite_gate.targets.board_names import esp_chip, part_of

    if not (board := _board_of(target)):
        return ()
    if chip := esp_chip(board.name):
        return (XTENSA,) if chip in ("esp32", "esp32s2", "esp32s3") else (RISC_V,)
    return (ARM, RISC_V) if (part_of(board.name) or "").startswith("rp2350") else (ARM,)


def _runs_on(elf: Elf, target: Target) -> bool:
    machines = _machines(target)
    return elf.machine in machines and elf.bits == 32 if machines else elf.machine not in ("x86", "x64", "AArch64")


def _other_architecture(subject: Subject, name: str, elf: Elf) -> Result:
    target = subject.target
    needed = " or ".join(_machines(target)) or "a microcontroller"
    message = f"{name} is linked for {elf.bits}-bit {elf.machine}, but {target.name} is {needed}"
    if any(it.runtime.has_fixed_arena and _runs_on(elf, it) for it in subject.job.targets):
        return Skipped(FIRMWARE_SIZE.id, message)
    return FIRMWARE_ARCHITECTURE.finding(message, "Name this target's build in `firmware`, or correct `targets`.")


def _check_model(subject: Subject, image: Image) -> Iterator[Finding]:
    data = bytes(subject.job.stored.data)
    in_ram = image.layout.ram + image.layout.external_ram
    places = [(it, it.address + at) for it in image.elf.sections if (at := it.content.find(data)) >= 0]
    others = [] if places else list(_models_in(image.elf))
    if not places and not others:
        places = _compressed_variables(image.elf, in_ram, len(data))[-1:]
    if not places:
        yield _not_held(subject, image, others)
    for section, address in places:
        if section in in_ram:
            yield _held_in_ram(image, section, address, len(data))


def _compressed_variables(elf: Elf, ram: list[Section], size: int) -> list[tuple[Section, int]]:
    """Keil compresses the initial values of variables, which leaves only a symbol's size to go by."""
    if not any(it.name.startswith("__decompress") for it in elf.symbols):
        return []
    return [(it, symbol.address) for it in ram if it.content for symbol in elf.symbols_in([it]) if symbol.size == size]


def _models_in(elf: Elf) -> Iterator[str]:
    """Names each model in the image. Its identifier alone is no proof, since code that verifies a model has it too."""
    from tflite_gate.model.faults import ModelError
    from tflite_gate.model.reader import parse

    tries = 0
    for section in elf.sections:
        at = 0
        while (at := section.content.find(b"TFL3", max(at + 1, 4))) >= 0 and (tries := tries + 1) <= _MOST_MODELS:
            try:
                parse(memoryview(section.content)[at - 4 :])
            except ModelError:
                continue
            yield _place(elf, section, section.address + at - 4)


def _place(elf: Elf, section: Section, address: int) -> str:
    symbol = next((it for it in elf.symbols if it.address == address), None)
    return f"{symbol.name} ({symbol.size:,} bytes) in {section.name}" if symbol else f"{address:#x} in {section.name}"


def _not_held(subject: Subject, image: Image, others: list[str]) -> Finding:
    stored = subject.job.stored
    message = f"{image.name} does not hold this model of {len(stored.data):,} bytes"
    if others:
        export = "" if stored.array else "Write the model's C array again, as with `tflite-gate export c-array`. "
        return FIRMWARE_MODEL.finding(f"{message}, but another: {some(others)}", f"{export}Build the firmware again.")
    return FIRMWARE_MODEL.finding(
        f"{message}, nor any other",
        "Build the firmware again, and see that its code uses the array, or the linker discards it. If the model is "
        f"loaded from a file system or a partition, set `{FIRMWARE_MODEL.id}: ignore` under `rules:`.",
    )


def _held_in_ram(image: Image, section: Section, address: int, size: int) -> Finding:
    message = f"the model takes {format_size(size)} of RAM in {image.name}, at {_place(image.elf, section, address)}"
    if not image.layout.flash:
        fix = "This image runs from RAM as a whole. Name the one that is linked for flash in `firmware`."
        return FIRMWARE_MODEL_IN_RAM.finding(message, fix, severity="warning")
    return FIRMWARE_MODEL_IN_RAM.finding(
        message,
        "Declare the array `const`. If it is, the linker script copies constants to RAM: add `PROGMEM` on a Teensy, or "
        f"`__in_flash()` with the Pico SDK. If the copy is meant, set `{FIRMWARE_MODEL_IN_RAM.id}: ignore` under "
        "`rules:`.",
    )


def _check_flash(subject: Subject, image: Image) -> Iterator[Result]:
    limit, sections = subject.target.flash, image.layout.flash
    if limit is None:
        return
    if _total(sections) > limit:
        yield FIRMWARE_FLASH.finding(
            f"{image.name} takes {share_of(_total(sections), limit)} of flash, most of it in {image.largest(sections)}",
            "Shrink the model, register only its operators (`tflite-gate export resolver`), or build with -Os and "
            "--gc-sections. If the part has more flash, give that as the target's `flash`.",
            details=image.details(sections, limit),
        )
    yield from _unheld(FIRMWARE_FLASH, image, image.layout.other_flash, "another flash")


def _check_ram(subject: Subject, image: Image) -> Iterator[Result]:
    from tflite_gate.project.firmware.layout import fullest_region, largest_block

    limit, ram = subject.target.ram, image.layout.ram
    if limit is None:
        return
    is_budget = _is_budget(subject, image.board)
    certain = ram if is_budget else largest_block(ram)
    likely = ram if is_budget or not image.board else fullest_region(ram)
    arena = _arena_on_heap(subject, image)
    if _total(certain) > limit:
        yield _ram_overflow(image, certain, limit, "")
    elif _total(likely) > limit:
        yield _ram_overflow(image, likely, limit, ", unless they lie in separate banks").replace(severity="warning")
    elif arena and _total(likely) + arena > limit >= arena:
        yield FIRMWARE_RAM.finding(
            f"no variable in {image.name} is large enough for the arena of {format_size(arena)}; with that on the "
            f"heap, the firmware takes {share_of(_total(likely) + arena, limit)} of RAM",
            "Make the arena a static array, so that the linker places it, or shrink it or the other variables.",
            severity="warning",
            details=image.details(likely, limit),
        )
    yield from _unheld(FIRMWARE_RAM, image, image.layout.external_ram, "external RAM")


def _is_budget(subject: Subject, board: Target | None) -> bool:
    """Tells whether the config allows less RAM than the board has. A linker script's figure is again one bank."""
    written = next((it.ram for it in subject.job.named_targets if it.name == subject.target.name), None)
    return bool(board and board.ram and written and written < board.ram)


def _arena_on_heap(subject: Subject, image: Image) -> int:
    """Returns the arena that the model needs if nothing that the linker placed can be that arena, and else 0."""
    memory, ram = subject.memory, image.layout.ram + image.layout.external_ram
    least = (memory.arena_bytes or 0) - (memory.estimated_scratch_bytes or 0) - (memory.release_margin_bytes or 0)
    # What no symbol covers may be a heap, or an array whose symbol was stripped.
    unnamed = (it.size - _total(image.elf.symbols_in([it])) for it in ram)
    sizes = (*unnamed, *(it.size for it in image.elf.symbols_in(ram)))
    return 0 if max(sizes, default=0) >= least else memory.arena_bytes or 0


def _ram_overflow(image: Image, sections: list[Section], limit: int, doubt: str) -> Finding:
    return FIRMWARE_RAM.finding(
        f"the variables of {image.name} take {share_of(_total(sections), limit)} of RAM{doubt}, most of it in "
        f"{image.largest(sections)}",
        "Shrink the arena to what the model needs, or the other buffers, the heap or the stack. If the part has more "
        "RAM, give that as the target's `ram`.",
        details=image.details(sections, limit),
    )


def _unheld(rule: Rule, image: Image, sections: list[Section], memory: str) -> Iterator[Skipped]:
    if sections:
        yield Skipped(rule.id, f"{image.name} has {_sizes(_by_size(sections))} in {memory}, which is held to no limit")


def _summary(subject: Subject, image: Image) -> Finding:
    layout, flash_limit = image.layout, subject.target.flash
    flash, ram = _total(layout.flash), _total(layout.ram)
    message = f"{image.name} takes {format_size(flash)} of flash and {format_size(ram)} of RAM"
    if arena := _arena_on_heap(subject, image):
        message += f", without the arena of {format_size(arena)}, for which no variable is large enough"
    if layout.spare_ram:
        message += f", and leaves the rest to {_sizes(layout.spare_ram)}"
    parts = (("flash", layout.flash), ("RAM", layout.ram))
    largest = {memory: _sizes(image.elf.symbols_in(it)) or _sizes(_by_size(it)) for memory, it in parts if it}
    return FIRMWARE_SIZE.finding(
        message,
        " ".join(f"To save {memory}, start with {names}." for memory, names in largest.items()),
        details={
            "flash": image.details(layout.flash, flash_limit),
            "ram": image.details(layout.ram, subject.target.ram),
        },
    )


def _total(items: Iterable[Section | Symbol]) -> int:
    return sum(it.size for it in items)


def _by_size(sections: list[Section]) -> list[Section]:
    return sorted(sections, key=lambda it: -it.size)


def _sizes(items: Iterable[Section | Symbol]) -> str:
    return ", ".join(f"{it.name} ({format_size(it.size)})" for it in islice(items, _LARGEST_COUNT))
