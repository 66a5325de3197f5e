from pathlib import Path

import pytest

from tflite_gate.checks.score.chamber import read_chamber
from tflite_gate.core.errors import GateError
from tflite_gate.project.settings.samples import CsvSettings

PLAIN = "temperature,runs,good\n-20.5,1000,987\n60,500,500\n"


def read(content, encoding=None):
    Path("chamber.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_chamber("chamber.csv", "models/kws.tflite", CsvSettings(), encoding)


def test_another_encoding_needs_the_key():
    content = f"試験、その一\n{PLAIN}".encode("shift_jis")
    with pytest.raises(GateError, match=r"chamber.csv: it is not text in .*`encoding: shift_jis`"):
        read(content)
    assert read(content, "shift_jis").good == 1487


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "Temperature (°C);Runs;Good\n-20,5;1.000;987\n60;500;500\n".encode("cp1252"),
        "Chamber 3\nTemperature,-20 to 60\n\nTemp,Total,Failed,Notes\n"
        '\u221220.5 °C,"1,000",13,frost\n60C,500.0,0\nTotal,1500,13',
        "date,temp_f,passed,failed\n2026-01-02,-4.9,987,13\n2026-01-03,140,500,0\n",
        "device,temperature,runs,good\n-,-,-,-\nall,-20.5,1000,987\nall,60,500,500\nSum,,1500,1487\n",
        "date,temperature,runs,good\n2026-01-02,-20.5,1000,987\n2026-01-03,60,500,500\nTotal,39.5,1500,1487\n",
        "temperature,runs,good\n[K],,\n252.65,1000,987\n333.15,500,500\n",
        "temperature,runs,good\n-20.5,400,397\n85,0,0\ntemperature,runs,good\n60,500,500\n-20.5,600,590\n",
        "model,celsius,runs,good\nkws,-20.5,1000,987\nold_kws.tflite,0,9,0\nmodels\\kws.tflite,60,500,500\n",
        "temperature,cpu temp,result\n" + "-20.5,9,PASS\n" * 987 + "-20.5,9,timeout\n" * 13 + "60,80,1\n" * 500,
    ],
    ids=lambda content: ascii(content[:24]),
)
def test_reads_a_table_as_people_save_it(content):
    series = read(content)
    assert (series.runs, series.good, series.celsius) == (1500, 1487, (-20.5, 60))
    assert series.faults == {"failed at -20.5 C": 13}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("runs,good\n5,5\n", "its columns are runs, good; it needs `temperature`"),
        ("temperature,runs,result\n20,5,pass\n", "it needs two of `runs`, `good` and `failed`"),
        ("temperature,temp (F),runs,good\n", "temperature, temp (F) mean the same"),
        ("temperature,runs,good\n", "it has no run of kws.tflite"),
        ("model,temperature,result\nvww,20,pass\n", "no run of kws.tflite, only of vww"),
        ("temperature,runs,good\n20,5,6\n", "line 2: 5 runs, 6 good do not add up"),
        ("temperature,runs,good,failed\n20,5,4,0\n", "do not add up"),
        ("temperature,runs,good\n20,5,\n", "line 2 has nothing under 'good'"),
        ("temperature,runs,good\n20,5,100,100\n", "line 2 has 4 values, but the table has 3 columns"),
        ("temperature,runs,good\n20,100,98%\n", "'98%' is not a number of runs"),
        ("temperature,runs,good\n20,100,0.98\n", "'0.98' is not a number of runs"),
        ("temperature,runs,good\nnan,5,5\n", "'nan' is not a temperature"),
        ("temperature,runs,good\n298,5,5\n", "no device runs at 298 C; name the unit"),
        ("temperature,result\n20,maybe\n", "'maybe' is not a result"),
        (b"PK\x03\x04", "save it as CSV"),
    ],
)
def test_refuses_what_it_would_have_to_guess(content, message):
    with pytest.raises(GateError, match=r"chamber\.csv") as refusal:
        read(content)
    assert message in str(refusal.value)


def test_names_a_missing_file():
    with pytest.raises(GateError, match=r"cannot read the chamber file lost\.csv"):
        read_chamber("lost.csv", "m.tflite", CsvSettings())
