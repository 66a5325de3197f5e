"""Files that ask the readers for a great deal of work get an answer, or a refusal that says why."""

import json
import struct
from pathlib import Path

import pytest

from support import elf
from support.builder import bundle, dense
from support.data import write
from support.hostile import laughs, zip_of
from support.jobs import job_of
from tflite_gate.checks.accuracy.answers import Answer
from tflite_gate.checks.accuracy.labels import LabelFile
from tflite_gate.core.errors import GateError
from tflite_gate.data.class_names import read_names
from tflite_gate.project.settings import Settings
from tflite_gate.rewrite.containers import bundle_with

TFLITE = "org.tensorflow:tensorflow-lite"
UNFOLDS, TOO_MANY = "unfolds to more text than the gate reads", "names more than 512"
PICO = "\npico_sdk_init()"


def lines(line, count):
    """In the line, N stands for its number, and M for the next."""
    return "".join(line.replace("N", str(n)).replace("M", str(n + 1)) + "\n" for n in range(count))


def numbered(name, text, count):
    return {name.replace("N", str(n)): text.replace("M", str(n + 1)) for n in range(count)}


def gradle(script, dependency=f'"{TFLITE}:$v0"'):
    return {"build.gradle": f"{script}\ndependencies {{ implementation {dependency} }}"}


def catalog(text):
    return gradle("", "libs.bundles.a") | {"gradle/libs.versions.toml": text}


@pytest.fixture
def check(cli, configure):
    """Checks a model with these files and settings. Returns the exit code and all that was said."""

    def run(files, settings):
        dense().save(Path("m.tflite"))
        for name, text in files.items():
            write(name, text)
        configure(f"models: [{{path: m.tflite, {settings}}}]")
        outcome = cli("check", "--format", "json")
        return outcome.code, outcome.out

    return run


BUILDS = {
    "size": ({"Podfile": "\n" * (1 << 20) + "a"}, "Podfile is larger than 1 MiB"),
    "Gradle variables": (gradle(lines('def vN = "' + "$vM" * 10 + '"', 20)), UNFOLDS),
    "Gradle lists": (gradle(lines("def vN = [" + "vM, " * 50 + "]", 6) + 'def v6 = "a"', "v0"), UNFOLDS),
    "Gradle blocks": (gradle("{" * 500_000), UNFOLDS),
    "Gradle modules": (
        gradle("", "project(':m0')") | numbered("mN/build.gradle", "dependencies { api project(':mM') }", 600),
        "nested too deeply",
    ),
    "Gradle libraries": (gradle("dependencies {" + lines(f"api '{TFLITE}:2.N'", 600) + "}"), TOO_MANY),
    "catalog": (catalog("[bundles]\na = [" + '"",' * 300_000), UNFOLDS),
    "Podfile variables": ({"Podfile": 'a = "a"\n' + 'a = "#{a}#{a}"\n' * 60}, UNFOLDS),
    "pip includes": (numbered("requirementsN.txt", "-r requirementsM.txt\n" * 2, 60), UNFOLDS),
    "pip libraries": ({"requirements.txt": "tflite-runtime\n" * 600}, TOO_MANY),
    "INI variables": (
        {"platformio.ini": "[env:a]\nboard=${a.v0}\n[a]\nv12=a\n" + lines("vN=" + "${a.vM}" * 10, 12)},
        UNFOLDS,
    ),
    "INI environments": ({"platformio.ini": lines("[env:N]", 600)}, TOO_MANY),
    "CMake variables": ({"CMakeLists.txt": "set(v0 a)\n" + lines("set(vM ${vN} ${vN})", 60) + PICO}, UNFOLDS),
    "sketch": ({"a.ino": "#include <a.h>\n" * 600}, TOO_MANY),
}


@pytest.mark.parametrize("name", BUILDS)
def test_a_build_past_a_limit(check, name):
    files, complaint = BUILDS[name]
    code, said = check(files, f"build_files: {next(iter(files))}")
    assert (code, complaint in said) == (2, True), said


DIAMONDS = numbered("mN/build.gradle", "dependencies { api project(':mM'); api project(':mM') }", 60)
MAZES = {
    "modules that share modules": gradle("", "project(':m0')")
    | DIAMONDS
    | {"m60/build.gradle": gradle("def v0 = '2.14.0'")["build.gradle"]},
    "bundles of bundles": catalog(
        f'[libraries]\nb = "{TFLITE}:2.14.0"\n[bundles]\na = ["b"' + ', "bundles.a"' * 60 + "]"
    ),
    "a file that takes itself in": {"requirements.txt": "-r requirements.txt\ntflite-runtime==2.14.0"},
    "a name that no file has": {"requirements.txt": f"-r a\0b\n-r {'a' * 5000}\ntflite-runtime==2.14.0"},
}


@pytest.mark.parametrize("name", MAZES)
def test_the_runtime_is_found_in_a_tangled_build(check, name):
    assert check(MAZES[name], f"build_files: {next(iter(MAZES[name]))}")[0] == 0
    assert [it.release.label for it in job_of("m.tflite").targets] == ["TFLite 2.14"]


def test_a_build_file_that_links_to_an_endless_file(check):
    Path("Podfile").symlink_to("/dev/zero")
    assert "there is no file Podfile" in check({}, "build_files: Podfile")[1]


def read_labels(path, encoding):
    return list(LabelFile(path, ["a"], Settings(encoding=encoding)).attach(iter([Answer("a", "a", [], None, False)])))


ALIASES, NESTING = "unfold to more than 500,000 values", "nested too deeply"
LABELS = {
    "aliases": (read_names, "a.yaml", laughs(merge=False) + "\nnames: *a12", ALIASES),
    "nested YAML": (read_names, "a.yaml", "- " * 5000, NESTING),
    "label map": (read_names, "a.pbtxt", "item" + " " * 500_000 + "item {" + "a" * 500_000, "holds no `item`"),
    "nested JSON": (read_labels, "a.json", "[" * 100_000, NESTING),
    "folders": (read_labels, "a.csv", "a/" * 200_000 + "\nb", "holds 2 labels for 1 sample"),
}


@pytest.mark.parametrize("name", LABELS)
def test_labels_past_a_limit(name):
    read, path, text, complaint = LABELS[name]
    with pytest.raises(GateError, match=complaint):
        read(str(write(path, text)), None)


def test_the_words_of_a_label_are_not_padded_to_the_longest():
    words = ["a" * 500_000, *["b"] * 100_000]
    assert read_labels(str(write("a.json", json.dumps([words]))), None)[0].label.text == " ".join(words)


@pytest.mark.parametrize("text", [laughs(merge=False) + "\nstages: {a: {outs: [{md5: *a12}]}}", "- " * 5000], ids=len)
def test_a_dvc_lock_past_a_limit(cli, text):
    assert "dvc.lock or its dvc.yaml is damaged" in cli("check", write("dvc.lock", text)).err


IMAGES = {
    "sections": ({"code": b"a", "copies": 5000}, "more than 4,096 sections"),
    "shared bytes": ({"code": bytes(1 << 16), "copies": 40}, "its sections overlap"),
    "shared name": ({"code": b"a", "symbols": 2000, "name_bytes": 1 << 20}, "firmware-model"),
}


@pytest.mark.parametrize("name", IMAGES)
def test_an_elf_file_past_a_limit(check, name):
    fields, complaint = IMAGES[name]
    said = check({"a.elf": elf.firmware(**fields)}, "targets: gd32f407, firmware: a.elf")[1]
    assert complaint in said, said


def sharing(member, count):
    """A bundle whose list of files has the one member under many names."""
    content = bundle({"0000.task": member}, padding=b"")
    start, end = content.rindex(b"PK\1\2"), content.rindex(b"PK\5\6")
    listed = b"".join(content[start:end].replace(b"0000.task", b"%04d.task" % n) for n in range(count))
    return content[:start] + listed + struct.pack("<4s4x2H2I2x", b"PK\5\6", count, count, len(listed), start)


BUNDLES = {
    "shared members": (sharing(sharing(sharing(bundle({"a": b""}), 999), 999), 999), "its files claim more"),
    "models": (bundle({f"{n}.tflite": b"" for n in range(257)}), "holds over 256 models"),
    "levels": (sharing(sharing(sharing(sharing(bundle({"a.tflite": b""}), 1), 1), 1), 1), "nest over 4 deep"),
}


@pytest.mark.parametrize("name", BUNDLES)
def test_a_bundle_past_a_limit(gate, name):
    content, complaint = BUNDLES[name]
    assert complaint in gate("check", write("a.task", content)).finding("not-a-model")["message"]


MEMBERS = bundle({"model": dense(), "labels.txt": b"cat"})
UNWRITABLE = {
    "checksum": (MEMBERS.replace(b"cat", b"dog"), "Bad CRC-32"),
    "packed asset": (zip_of({"zeros": bytes(1 << 20)}), "unpacks to 1 MiB, and the limit is"),
}


@pytest.mark.parametrize("name", UNWRITABLE)
def test_a_bundle_that_cannot_be_written_again(name):
    content, complaint = UNWRITABLE[name]
    with pytest.raises(GateError, match=complaint):
        bundle_with(content, {"model": b"new"})
