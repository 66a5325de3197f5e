"""What is fuzzed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from fuzz import harnesses, projects, seeds

# Values at which sizes, indices, counts and floats change their meaning.
EDGES = (*range(9), 16, 32, 63, 64, 127, 128, 255, 1 << 16, 1 << 30, 0x7F800000, 0x7FC00000, 0x7FFFFFFF, 1 << 31)
EDGES += (0xFFFFFFFF, 0xFFFFFFFE, 0xBF800000)

_C_WORDS = (
    *"{}()[]<>,;=-'\"\\\n",
    *("/*", "*/", "//", "##", 'R"(', "&&", "||", "<<", "0x", "\\x", "\\u", "\\U", "...", "__VA_ARGS__", "defined"),
    *(f"\n#{word} " for word in ("if", "ifdef", "ifndef", "elif", "else", "endif", "define", "undef", "include")),
)
_ARRAY_WORDS = ("const ", "extern ", "alignas(", "uint32_t ", "std::array<", "_tflite[]", "_len = ", "TFL3", "\\0")
_RESOLVER_WORDS = ("MicroMutableOpResolver<", "r.AddRelu();", "AddCustom(", "AddBuiltin(", "using ", "typedef ", "->")
_EVENT_WORDS = ("\n@error ", "\n@call ", "\n@node ", "\n@sample ", "\n@answered ", "-1", "9" * 19)
_NUMBER_WORDS = ("-1", "..", "0x", "9" * 20, "9" * 400, "1e999", "nan", "\xb2", "\0")
_FILE_WORDS = (*"{}()[],;:=+?*#@/'\"\\\n", *_NUMBER_WORDS, "${", "#{", "/*", "&a ", "*a", "\\0", "\\ud800", "null")
_REPLY_WORDS = ("\n--\n", "\n--\ntflite-gate fault: x in operator 0", "\0", "\0\0\0", "9" * 20)

_BUILDS = ("gradle", "cocoapods", "flutter", "npm", "pip")
_BUILDS += ("platformio", "arduino", "esp-idf", "zephyr", "pico", "stm32cube", "micro-library")


@dataclass(frozen=True)
class Parser:
    """`runs` is its part in a full run. `words` are spliced into text; a binary format has its numbers replaced."""

    harness: Callable[[bytes], bool]
    seeds: Callable[[], Iterable[bytes]]
    runs: int
    words: tuple[str, ...] = ()


def _of_files(kind, harness):
    return Parser(harness, partial(projects.samples, kind), 4_000, _FILE_WORDS)


PARSERS = {
    "model": Parser(harnesses.model, seeds.models, 100_000),
    "flexbuffer": Parser(harnesses.flexbuffer, seeds.flexbuffer_maps, 600_000),
    "c-array": Parser(harnesses.c_array, seeds.c_arrays, 50_000, _C_WORDS + _ARRAY_WORDS),
    "resolver": Parser(harnesses.resolver, seeds.resolvers, 50_000, _C_WORDS + _RESOLVER_WORDS),
    "runner": Parser(harnesses.runner, seeds.runner_outputs, 300_000, _EVENT_WORDS),
    **{kind: _of_files(kind, projects.build_files) for kind in _BUILDS},
    "dvc": _of_files("dvc", projects.dvc),
    "box-labels": _of_files("box-labels", projects.box_labels),
    "class-names": _of_files("class-names", projects.class_names),
    "labels": _of_files("labels", projects.labels),
    "table": _of_files("table", projects.table),
    "bundle": Parser(harnesses.bundle, seeds.bundles, 6_000),
    "elf": Parser(harnesses.elf, seeds.elf_files, 6_000),
    "serial": Parser(harnesses.serial, seeds.board_replies, 6_000, _REPLY_WORDS),
    "c-array-writer": Parser(harnesses.c_array_writer, seeds.writable_c_arrays, 4_000, _C_WORDS + _ARRAY_WORDS),
    "repair": Parser(harnesses.repair, seeds.repairable_models, 6_000),
}
