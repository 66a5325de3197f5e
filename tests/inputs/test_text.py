"""Short files, which give the least evidence of their encoding."""

from io import BytesIO

import pytest

from support.data import echo, write
from tflite_gate.core.text import text_lines

WESTERN = [
    "Größe\nHöhe\nBreite",
    "Gewicht\nGröße\nTemperatur",
    "a.jpg,klein\nb.jpg,Größe\nc.jpg,mittel",
    "Größe,b,c\n" + "1,2,3\n" * 3000 + "4,5,6",
    "1,2,cat\n" * 3000 + "4,5,Käse",
    "café\nthé\neau",
    "créée\nété",
    "coração\nação\nnão",
    "niño\naño\nsí",
    "l\u2019eau\nfeu",
    "µs,m²\n1,2",
    "1\xa0200,5;3",
    "€\n£",
    "20 °C",
    "é",
    "1,2,cat\n" * 140_000 + "4,5,Käse",
]
CHINESE = [
    "猫\n狗\n鸟",
    "猫,狗",
    "是\n否",
    "石头\n剪刀\n布",
    "a.jpg,张开",
    "0 背景\n1 人",
    "左\n右\n上\n下",
    "温度C",
    "温度(℃),runs,good\n1,2,3",
    "1,2,cat\n" * 3000 + "4,5,飞机",
]
OTHERS = [
    "2\n0\n1",
    "\u22121.5,2",
    "▁a\n<unk>\n|",
    "犬\nねこ",
    "mèo\nchó\nngười",
    "😀\n😎",
    "°",
    "ää\nöö",
    "猫狗" * 40000,
]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp1252") for text in WESTERN),
        *((text, "gb2312") for text in CHINESE),
        *((text, it) for text in WESTERN + CHINESE + OTHERS for it in ("utf-8", "utf-8-sig", "utf-16")),
        *((text, it) for text in (*WESTERN[:6], OTHERS[0]) for it in ("utf-16-le", "utf-16-be")),
    ],
    ids=lambda value: ascii(value[-12:]),
)
@pytest.mark.parametrize("end", ["\n", "\r\n"], ids=["LF", "CRLF"])
def test_each_documented_encoding_needs_no_setting(text, encoding, end):
    content = f"{text}\n".replace("\n", end).encode(encoding)
    assert list(text_lines(BytesIO(content), None)) == text.split("\n")


@pytest.mark.parametrize(("word", "encoding"), [("あ、猫", "shift_jis"), ("貓", "big5"), ("кот", "cp1251")])
def test_the_key_names_any_other(values, word, encoding):
    echo(x=[1], type="string")
    write("data/a.txt", word.encode(encoding))
    assert values(f"encoding: {encoding}") == [[word.encode()]]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ((), "it is not text in UTF-8, UTF-16, Windows-1252 or GB2312"),
        (("encoding: utf-8",), "it is not utf-8 text (invalid start byte)"),
        (("encoding: klingon",), "klingon"),
        (("encoding: base64",), "base64"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_key(refusal, lines, words):
    echo(x=[1, 2])
    write("data/a.csv", "あ、猫,b\n1,2\n".encode("shift_jis"))
    message = refusal(*lines)
    assert words in message
    assert "encoding" in message


def test_a_large_utf_16_file_may_start_with_any_character():
    text = "像素,b\n" + "1,2\n" * 200_000
    assert next(text_lines(BytesIO(text.encode("utf-16")), None)) == "像素,b"
