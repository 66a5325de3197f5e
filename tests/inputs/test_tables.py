import numpy as np
import pytest

from support.data import echo, write
from tflite_gate.data.tables import Table, spreadsheet_text
from tflite_gate.project.settings.samples import CsvSettings

ROWS = [[1.5, -2, 300], [0.25, 5, 6]]
PLAIN = "1.5,-2,300\n0.25,5,6\n"


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("utf-16-le"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "   "),
        PLAIN.replace(",", ", "),
        PLAIN.replace("\n", ",\n"),
        PLAIN.replace("-", "\u2212"),
        "1,5;-2;300\n0,25;5;6",
        "1.5;-2;300\n0.25;5;6",
        "sep=;\n1,5;-2;300\n0,25;5;6",
        '"1,5","-2","300"\n"0,25","5","6"',
        "\n1.5,-2,3e2\n,,\n\n.25,+5,6.0\n\n",
        "# from numpy\n" + PLAIN,
        "a,b,c\n" + PLAIN,
        "a,b,c,label\ng,g,g,\n" + PLAIN.replace("\n", ",cat\n"),
        "Sensor log, 2024\nRoom 7\n\na,b,c\n" + PLAIN,
        ("Température\nx,y,z\n" + PLAIN).encode("cp1252"),
        ",a,b,c\n0,1.5,-2,300\n1,0.25,5,6\n",
        "a,label,b,c\n1.5,cat,-2,300\n0.25,dog,5,6\n",
    ],
)
def test_each_spelling_gives_the_same_values_and_pins(read, content):
    echo(x=[1, 3])
    write("data/a.csv", content)
    write("plain/a.csv", PLAIN)
    assert [case.inputs[0][0].tolist() for case in read()] == ROWS
    assert [case.pin for case in read()] == [case.pin for case in read(inputs="plain")]


@pytest.mark.parametrize(
    ("content", "words", "cure", "cured"),
    [
        ("1;2;3\n1,234;5;6", "line 2: in '1,234' the comma may mark", "csv: {decimal: comma}", 1.234),
        ("1;2;3\n1.234;5;6", "line 2: in '1.234' the point may mark", "csv: {decimal: comma}", 1234),
        ('1,2,3\n"1,234",5,6', "line 2: in '1,234' the comma may mark", "csv: {decimal: point}", 1234),
        ("0,1,2\n4,5,6\n7,8,9", "line 1 (0, 1, 2) may be data, or a header", "csv: {header: true}", 7),
        ("0,1,2\n4,5,6", "set `csv: {header: true}`", "csv: {header: false}", 4),
        ("9,1,2,3\n9,4,5,6", "its rows have 4 values, but 'x' takes [1, 3]; if one", "labels: {column: first}", 4),
        ("at,a,b,c\nnoon,1,2,3\n1pm,4,5,6", "its rows have 4 values", "csv: {ignore: at}", 4),
    ],
)
def test_what_is_ambiguous_is_asked_for(refusal, values, content, words, cure, cured):
    echo(x=[1, 3])
    write("data/a.csv", content)
    assert words in refusal()
    assert values(cure)[1][0] == pytest.approx(cured)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("1,2,3\n4,5\n", "line 2 has 2 values, but the table has 3 columns"),
        ("1,2\n4,5,6\n", "its rows have 2 values"),
        ("1,2,3\n4,,6\n", "line 2: a cell is empty"),
        ("1,2,x3\n4,5,6\n", "line 1: 'x3' is not a number"),
        ("#DIV/0!,2,3\n4,5,6\n", "line 1: '#DIV/0!' is not a number"),
        ("n/a,n/a,n/a\n4,5,6\n", "line 1: 'n/a' is not a number"),
        ("1,2,3\nTotal,5,6\n", "line 2: 'Total' is not a number"),
        ("1,5;2;3\n4.5;5;6\n", "line 2: '4.5' is not a number; the file's decimal mark is the comma"),
        ('1,2,3\n"4,5,6\n', "line 2: a quote is never closed"),
        ("a,b,c\n", "line 1: 'a' is not a number"),
        ("a,b,c,label\n", "it holds a header, but no row of values"),
        ("1,2,3\n4,5,6\0\n", "line 2: '6\0' is not a number"),
        ("\n\n", "it holds no row"),
        (b"PK\x03\x04", "save it as CSV"),
    ],
)
def test_no_row_is_dropped_or_guessed(refusal, content, words):
    echo(x=[1, 3])
    write("data/a.csv", content)
    assert words in refusal()


def test_thousands_where_the_file_shows_its_decimal_mark(values):
    echo(x=[1, 3])
    write("data/a.csv", "1.200;1\xa0200,5;1.200,25\n")
    assert values() == [[1200, 1200.5, 1200.25]]


def test_a_sample_in_several_rows(values, refusal):
    echo(x=[1, 2, 3, 1])
    write("data/a.csv", PLAIN * 2)
    assert values() == [np.ravel(ROWS).tolist()] * 2
    write("data/a.csv", PLAIN + "7,8,9")
    assert "is 2 rows of 3, but the last sample, from line 3, has 1" in refusal()
    write("data/a.csv", "1,2\n3,4\n5,6")
    assert "its rows have 2 values, but 'x' takes [1, 2, 3, 1]" in refusal()


def test_an_open_length_is_the_row_or_the_file(read):
    write("data/a.csv", "1,2,3\n4,5,6,7,8\n")
    assert [case.inputs[0].shape for case in read(model=echo(x=[1, -1]))] == [(1, 3), (1, 5)]
    write("data/a.csv", PLAIN)
    assert [case.inputs[0].shape for case in read(model=echo(x=[1, -1, 3]))] == [(1, 2, 3)]


def test_whole_numbers_for_a_quantized_input_need_their_meaning(values, refusal):
    echo(x=[1, 2], type="int8", scale=0.5)
    write("data/a.csv", "2,4\n6,8\n")
    assert "it holds whole numbers only" in refusal()
    assert values("input_values: quantized") == [[1, 2], [3, 4]]
    write("data/a.csv", "2,4\n6,8.5\n")
    assert values() == [[2, 4], [6, 8.5]]
    assert "line 2: it holds values that 'x', which is int8, cannot, such as 8.5" in refusal("input_values: quantized")


def test_inputs_by_column_name(read, refusal):
    echo(speed=[1, 1], force=[1, 2])
    write("data/a.csv", "force_0,speed,force_1,note\n1,2,3,4\n")
    assert "no input for the column note" in refusal()
    assert [array.tolist() for array in read("csv: {ignore: note}")[0].inputs] == [[[2]], [[1, 3]]]


def test_each_line_of_a_text_is_a_string(values):
    echo(x=[1], type="string")
    write("data/a.txt", "Hello, world\r\n\r\ncafé; 1\r\n")
    assert values() == [[b"Hello, world"], ["café; 1".encode()]]


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ("1,2,a|b", ["1", "2", "a|b"]),
        ("1,2,a;b", ["1", "2", "a;b"]),
        ("1,2,a\tb", ["1", "2", "a\tb"]),
        ("x,y,p|q\n1,2,a|b", ["1", "2", "a|b"]),
        ("1|2|a;b", ["1", "2", "a;b"]),
        ("1,5|2,5|a", ["1,5", "2,5", "a"]),
        ("a.jpg;1,5", ["a.jpg", "1,5"]),
        ("a.wav|Well, no", ["a.wav", "Well, no"]),
    ],
)
def test_a_mark_inside_a_cell_is_not_the_delimiter(content, cells):
    assert list(Table(write("a.csv", content), CsvSettings(), None).rows())[-1].cells == cells


@pytest.mark.parametrize(
    "name",
    [
        *("=1+1", "+c", "-a", "-inf", "-1+2", "@b", "\tx", "\rx", " =1", "\uff1d1", "'a"),
        *("007", "1.10", "1e5", "1-2", "3/4", "2024-01-02", "12:30", "5 pm", "10%", "(3)", "SEPT2", "1-Mar", "TRUE"),
        "1234567890123456",
    ],
)
def test_a_name_that_a_spreadsheet_would_change_is_marked_as_text(name):
    assert spreadsheet_text(name) == f"'{name}"


@pytest.mark.parametrize("name", ["cat", "a=b", "7", "-0.25", "-1.5e-05", "001.png", "may", "mars2", "2 boxes", ""])
def test_other_names_and_plain_numbers_stay(name):
    assert spreadsheet_text(name) == name
