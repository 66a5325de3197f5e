"""The fuzzer's harnesses, on a few seeded edits of its own seeds. `make fuzz` is the long run."""

import json
import random
from functools import cache
from pathlib import Path

import pytest

from fuzz.parsers import EDGES, PARSERS
from support.goldens import ARRAYS, GOLDEN, copy_format_1
from support.needs import need_linux
from tflite_gate.goldens.manifest import DamagedGolden
from tflite_gate.goldens.store import load_golden

EDITS = dict.fromkeys(("model", "flexbuffer", "c-array", "resolver", "runner"), 100)


@cache
def seeds_of(name):
    if name == "runner":
        need_linux("the runner's harness")
    return list(PARSERS[name].seeds())


@pytest.mark.parametrize("name", PARSERS)
def test_the_seeds_are_sound(name):
    seeds = seeds_of(name)
    assert all(map(PARSERS[name].harness, seeds[:: 1 + len(seeds) // 20]))


@pytest.mark.parametrize("name", PARSERS)
def test_an_edited_seed_is_accepted_or_refused(name):
    parser, verdicts = PARSERS[name], set()
    pieces = [word.encode() for word in parser.words] or [edge.to_bytes(4, "little") for edge in EDGES]

    chance = random.Random(name)
    for _ in range(EDITS.get(name, 15)):
        content = bytearray(chance.choice(seeds_of(name)))
        for _ in range(chance.randint(1, 3)):
            start, piece = chance.randrange(len(content) + 1), chance.choice(pieces)
            content[start : start + (chance.randint(0, 8) if parser.words else len(piece))] = piece
        verdicts.add(parser.harness(bytes(content)))
    # A reader of build files skips what it does not know, so a few edits may well leave it content.
    assert verdicts == {True, False} or (name not in EDITS and not parser.harness(b""))


def places(value):
    """Each container of a JSON document with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def test_any_value_in_a_manifest_is_read_or_called_damage(cli):
    copy_format_1()
    path = GOLDEN / "manifest.json"
    manifest, verdicts = json.loads(path.read_text()), []
    del manifest["tflite_gate_golden"]
    for container, key in list(places(manifest))[:70]:
        sound = container[key]
        for container[key] in (None, "text", -1, 0.5, 10**400, [], {}):
            path.write_text(json.dumps({"tflite_gate_golden": 1, **manifest}))
            try:
                load_golden(str(GOLDEN))
            except DamagedGolden:
                verdicts.append("damaged")
            else:
                verdicts.append(cli("check").code)
        container[key] = sound
    assert set(verdicts) == {"damaged", 0, 1}


def test_any_changed_byte_of_a_golden_s_arrays_is_harmless_or_called_damage():
    copy_format_1()
    sound, expected, damaged = Path(GOLDEN, ARRAYS).read_bytes(), load_golden(str(GOLDEN)).arrays, 0
    chance = random.Random(0)
    for position in range(len(sound)):
        Path(GOLDEN, ARRAYS).write_bytes(sound[:position] + chance.randbytes(1) + sound[position + 1 :])
        try:
            arrays = load_golden(str(GOLDEN)).arrays
        except DamagedGolden:
            damaged += 1
        else:
            assert {key: it.tobytes() for key, it in arrays.items()} == {
                key: it.tobytes() for key, it in expected.items()
            }
    assert damaged > len(sound) / 2
