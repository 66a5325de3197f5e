"""Sound inputs for each harness, from the project's own examples, test builders and kernel recipes."""

import io
import struct
import zipfile
from importlib import import_module

from flatbuffers import flexbuffers

from fuzz.harnesses import END_OF_EVENTS, END_OF_REPLY, TARGET_BYTES, c_array_writer, dense_model
from probe_kernels.recipes import RECIPES
from support.builder import ModelBuilder, bundle, dense, described, options
from support.c_sources import FORMS, SOUND, array, spellings
from support.elf import firmware
from support.needs import REPOSITORY


def models():
    yield from (path.read_bytes() for path in sorted(REPOSITORY.glob("examples/*/*.tflite")))
    yield _with_metadata()
    yield from _recipes()


def _recipes():
    for recipe in RECIPES.values():
        for kind in _usual_kinds(recipe):
            yield recipe.typed(kind).build()[0]


def _usual_kinds(recipe):
    kinds = recipe.all_kinds()
    return [kind for kind in kinds if set(kind) in ({"float32"}, {"int8"})] or kinds[:1]


def _with_metadata():
    content = io.BytesIO(described(dense(), "labels.txt").build())
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr(zipfile.ZipInfo("labels.txt"), "a\nb\nc\nd\n", zipfile.ZIP_DEFLATED)
    return content.getvalue()


def flexbuffer_maps():
    yield bytes(flexbuffers.Dumps({"list": [1, "two", None, [3.5, {"blob": b"\0\1"}]], "large": 1 << 40}))
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.TypedVectorFromElements("ints", [1, -2, 300])
        builder.FixedTypedVectorFromElements("triple", [0.5, 1.5, 2.5])
        builder.IndirectFloat("far", 0.25)
    yield bytes(builder.Finish())
    for recipe in RECIPES.values():
        case = recipe.typed(recipe.all_kinds()[0])
        if case.options and not case.table:
            yield bytes(flexbuffers.Dumps(case.options))


def c_arrays():
    small = ModelBuilder().build()  # each element costs time, and the model's own fuzzer has the rest
    yield from (text.encode() for text in spellings(small).values())
    for declaration, after in (
        (SOUND, f"const int g_model_len = {len(small)};"),
        ("unsigned char model_tflite[]", "unsigned int model_tflite_len = sizeof(model_tflite);"),
        ("#define N (4 << 7)\n#define A(n) __attribute__((aligned(n)))\nconst uint8_t kModel[N] A(2)", ""),
        ("extern const char m[] ALIGN;\n#if defined(A) && B > 1\n#pragma align 4\n#endif\nconst char m[]", ""),
    ):
        yield (array(declaration, small) + after).encode()


def resolvers():
    for form in FORMS.values():
        yield form.replace("<N>", "<2>").replace("(N)", "(2)").replace("= N ", "= 2 ").encode()
    yield b"""#ifdef BIG
        #define EXTRA 1
        #elif !defined(SMALL)
        #define EXTRA 0
        #endif
        const char kName[] = "Mine"; MicroMutableOpResolver<1 + EXTRA> r;
        void f() { r.AddFullyConnected(Register_FULLY_CONNECTED_INT16()); r.AddCustom(kName, Mine()); }"""
    yield b"AllOpsResolver all; MicroMutableOpResolver<1> none; MicroInterpreter interpreter(model, none);"


def runner_outputs():
    events = b"""@version 2.20.0
@loaded 1200 3400
@node 0 1
@call 0
@answered 50000000
@call 1
@memory 4096
@sample 0 90000000 2000 10
@done"""
    numbers = struct.pack("<4i4b", 2, 1, 4, 4, 1, 2, 3, 4)
    strings = struct.pack("<7i3s", 1, 2, 19, 2, 16, 17, 19, b"abc")
    answer, rejection = struct.pack("<i", 0) + numbers + strings, struct.pack("<2i2s", 1, 2, b"no")
    for replies in (answer + rejection, answer + answer):
        yield b"\0" + events + END_OF_EVENTS + replies


def writable_c_arrays():
    """Elements that are casts or characters are read, but not replaced."""
    return filter(c_array_writer, c_arrays())


def board_replies():
    hello = b"\x80" + struct.pack("<5I", 256, 64_000_000, 4096, 1000, 7) + b"tflm\narmv8.1-m\nclang"
    done, written = b"\x80" + struct.pack("<3IQ", 900, 400, 1, 5000), b"\x80"
    output = [b"\x80" + struct.pack("<I", 4) + piece for piece in (b"\1\2", b"\3\4")]
    cycles = b"\x80" + struct.pack("<2I", 4, 4800)
    start = [hello, hello, b"tflite-gate fault in operator 0\r\n\xc0", done, written, done, *output]
    yield END_OF_REPLY.join([*start, *[written, done, cycles] * 2])


def elf_files():
    yield firmware(dense_model())
    yield firmware(dense().build(), copies=2, symbols=3)


def bundles():
    small = ModelBuilder()
    yield bundle({"a.tflite": small, "labels.txt": b"cat"})
    yield bundle({"inner.task": bundle({"a.tflite": small}), "TF_LITE_EMBEDDER": small})


def repairable_models():
    """The models that the tests of the repairs build, each after a target that objects to it, and the recipes."""

    def tests(name):
        return import_module(f"repair.test_{name}")

    detours = (*tests("detours").ON_HAND, *tests("detours").OF_OTHER_RELEASES)
    pairs = [(it.values[0], it.values[-1]) for it in detours] + [it[1:] for it in tests("equals").CASES.values()]
    pairs += [
        ("android-gpu", tests("fixed_shapes").flatten()),
        ("litert", tests("storage").convolution()),
        ("litert", tests("storage").convolution("DEPTHWISE_CONV_2D")),
        ("litert@2.14", tests("weights").per_channel_dense("float32", version=12)),
        ("litert@2.14", tests("versions").stating(12, dense("int8"))),
        ("tflm@2021-08-16", tests("ports").behind_conversions("uint8")),
        ("tflm", tests("indices").lookup()),
        ("tflm", tests("islands").unary("GELU", "int8", 1 / 16, 0, options("Gelu"), version=2)),
        ("tflm", tests("powers").power(3)),
        ("tflm", tests("shrink").branched()),
        ("tflm", tests("uint8").classifier()),
    ]
    built = [(target, model.build()) for target, model in pairs] + [("tflm", it) for it in _recipes()]
    return [target.encode().ljust(TARGET_BYTES) + content for target, content in built]
