import datetime
from dataclasses import replace

import flowio
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hpcmm import InputError
from hpcmm.tables import Table, convert_time, layout, read_table, reader

CLEAN = "time,blot,value\n0,none,0.5\n30,faint,1.234\n60,strong,\n"
COLUMNS = ["time", "blot", "value"]
VARIANTS = {
    "semicolons": "time;blot;value\n0;none;0,5\n30;faint;1,234\n60;strong;\n",
    "quoted commas": 'time,blot,value\n0,none,"0,5"\n30,faint,"1,234"\n60,strong,\n',
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "mark and line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "letter case": CLEAN.replace("time,blot", "TIME,Blot"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "padding": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "title": "Blot 7, by time, HeLa\nDate,2024\n\n" + CLEAN,
    "comments": "# " + CLEAN + "# lane 4, lost\n",
    "repeated header": CLEAN.replace("60,", "time,blot,value\n60,"),
    "rule": CLEAN.replace("0,none", "-,,---\n0,none"),
    "missing": CLEAN.replace("strong,", "strong,N/A"),
    "short row": CLEAN.replace("strong,", "strong"),
    "units in cells": CLEAN.replace("30,", "0.5 h,").replace("60,", "1:00:00,"),
    "spaces between": "time blot value\n0 none 0.5\n30 faint 1.234\n60 strong NA\n",
    "lined up": "The value of a blot by time\n\nTime (min)  blot    value  my notes\n----  --  --  --\n"
    "    0       none    0,5    a b\n   30 min   faint   1,234  -\n# a lost lane here\n   60       strong  -      -\n",
    "simulator": "# value against time blot\n#   time   blot   value\n"
    " 0.0e0  none  5.0e-1\n 30  faint  1.234\n 60  strong  nan\n",
    "spaces above tabs": "# time blot value\n0\tnone\t0.5\n30\tfaint\t1.234\n60\tstrong\tNA\n",
    "from R": '"time" "blot" "value"\n"1" 0 "none" 0.5\n"2" 30 "faint" 1.234\n"3" 60 "strong" NA\n',
    "comment sign as a cell": "#\t" + CLEAN.replace(",", "\t"),
    "indented header": "\t" + CLEAN.replace(",", "\t"),
    "lined-up header": CLEAN.replace("time,", "time,,").replace(",", "\t"),
    "numbered rows": "#,time,blot,value,notes\n1,0,none,0.5,\n2,30,faint,1.234,\n4,60,strong,,\n",
    "heading without cells": CLEAN.replace("value", "value,notes"),
    "markdown": "```\n|time|blot|value|\n|:-|:-:|--|\n|0|none|0.5|\n|30|faint|1.234|\n|60|strong||\n```\n",
    "totals": CLEAN + "Mean,,0.867\nTotal:,,1.734\n",
    "minutes and seconds": CLEAN.replace("\n0,", "\n0:00,").replace("30,", "30:00,"),
    "unit in header": CLEAN.replace("time", "Time (minutes)"),
}


@pytest.fixture
def read(tmp_path):
    def read(text, *arguments, name="table.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / name, *arguments, **options)

    return read


def assert_clean(table):
    assert_array_equal(table.times("time", "min", "s"), [0, 1800, 3600])
    assert table.texts("blot").tolist() == ["none", "faint", "strong"]
    assert_array_equal(table.numbers("value"), [0.5, 1.234, np.nan])


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_variants_read_as_the_clean_file(read, text):
    table = read(text, COLUMNS)
    assert_clean(table)
    assert_clean(Table.from_bytes("stored", table.to_bytes()))


def test_stored_form_ignores_layout(read):
    tables = [read(VARIANTS[name], COLUMNS) for name in ("tabs", "title", "padding")]
    assert len({replace(table, notes=[]).to_bytes() for table in tables}) == 1
    assert b"HeLa" not in tables[1].to_bytes()


def test_notes_and_declared_names_are_kept(read):
    table = read(VARIANTS["title"].replace("none", "null").replace("time,blot", "time_h,blot"), COLUMNS)
    table.subset(np.array([0])).times("time_h", None, "s")
    table.declare("blot", ["null"])
    stored = Table.from_bytes("stored", table.subset(np.array([0, 1])).to_bytes())
    assert stored.notes == table.notes
    assert "as a title" in stored.notes[1] and stored.notes[-1] == "The heading 'time_h' gives times in h."
    assert stored.texts("blot").tolist() == ["null", "faint"]


def test_a_table_of_an_old_store_reads_as_it_did():
    stored = b"""{"columns": ["time_s", "t (h)", "band"], "decimal": ".", "aliases": {}, "has_header": true,
        "data": [["60", "120"], ["1", "2"], ["-", "faint"]]}"""
    first = Table.from_bytes("stored", stored)
    for table in (first, Table.from_bytes("again", first.to_bytes())):
        table.declare("band", ["-", "faint"])
        assert table.texts("band").tolist() == ["", "faint"]
        assert table.times("time_s", None, "min").tolist() == table.times("t", None, "min").tolist() == [60, 120]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;value\n1;1,234\n", r"line 2, column 'value': '1,234' could be 1234 or 1.234.*decimal"),
        ("a;value\n1;1.234\n", "could be"),
        ("Title\n\na,value\n1,2\n\n2,high\n", r"table.csv, line 6, column 'value': 'high' is not a number"),
        ("a,value\n1,ND\n", "leave the cell empty"),
        ("a,value\n1,1_000\n", "not a plain number"),
        ("a,value\n1,inf\n", "not a number"),
        ("a,value\n1,5 uM\n", "not a plain number"),
        ("a,value\n1,2,5\n", "line 2 has 3 cells"),
        ('a,value\n"x,1\ny,2\n', "line 2: a quote"),
        ("value,value\n1,2\n", "could be 'value' .column 1. and 'value' .column 2."),
        ("a,valeu\n1,2\n", "Did you mean 'valeu'"),
        ("a,value\n", "no rows"),
        ("a,value\nmin,%\n1,2\n", "line 2 looks like a row of units"),
        ("", "is empty"),
        ("a,value\n1,2\n".encode("utf-16-le"), "not plain text"),
        ("a value sd\n1 2 3\n2 4\n3 4 5\n4 5 6\n", "line 3 has fewer cells"),
        ("cell count value\n1 2\n3 4\n", "shifted|fewer cells"),
        ("A (nM, total),value,sd\n1,2,3\n4,5,6\n", "headings may be shifted"),
        ("#,a,value\n0,10\n5,6\n7,8,9\n", "headings may be shifted"),
        ("#,a,value,sd\n1,0,10\n2,5,6\n", "headings may be shifted"),
        ("#\ta\tvalue\tsd\n0\t10\t1\t\n5\t6\t1\t\n", "headings may be shifted"),
    ],
)
def test_what_is_unclear_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, ["value"]).numbers("value")


@given(
    st.lists(st.tuples(st.text("abµ°é\u2013", min_size=2), st.floats(-1e9, 1e9)), min_size=2, max_size=6),
    st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    st.sampled_from([",", ";", "\t", " ", "    "]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_any_encoding_and_separator(tmp_path_factory, rows, encoding, separator, end):
    rows = [(f"x{word}", number) for word, number in rows]
    path = tmp_path_factory.getbasetemp() / "saved.txt"
    lines = [f"name{separator}µM{end}", *(f"{word}{separator}{number:.17e}{end}" for word, number in rows)]
    path.write_bytes("".join(lines).encode(encoding))
    table = read_table(path)
    assert list(zip(table.texts("name").tolist(), table.numbers("µM"), strict=True)) == rows


def test_spaces_inside_cells_separate_nothing(read):
    assert read("cell count\n1\n2\n").columns == ["cell count"]
    assert read("time\n5 min\n6 min\n", ["time"]).columns == ["time"]
    assert read("My sets\nk1, k2\n1, 2\n").columns == ["k1", "k2"]
    assert read("time\tpERK band\n0\tvery faint\n", ["time", "pERK"]).columns == ["time", "pERK band"]


def test_an_observable_called_total_is_data(read):
    assert len(read("name,time,value\nA,5,1\nB,5,2\ntotal,5,3\n")) == 3
    assert len(read("statistic,value\nmean,1\nmean,3\nmean,2\n")) == 3


@pytest.mark.parametrize(
    ("heading", "cell", "minutes"),
    [
        *((heading, "120", 2) for heading in ("time_s", "t [sec]", "Time/s", "TimeSeconds", "time.s.", "seconds")),
        *((heading, "2", 120) for heading in ("time in hours", "Time (hrs post dose)", "hpi", "hours_D")),
        ("time (weeks)", "1", 10080),
        ("time_24h_plate", "7", 7),
        ("time (h)", "26:30", 1590),
        ("time (hh:mm)", "-0:30", -30),
        ("time (mm:ss)", "1:30.6", 1.51),
        ("time (h:mm:ss)", "1:00:30", 60.5),
    ],
)
def test_a_unit_in_a_heading_is_honoured(read, heading, cell, minutes):
    assert read(f"{heading},a\n{cell},1\n").times(heading, None, "min") == pytest.approx([minutes])


@pytest.mark.parametrize("heading", ["time (m)", "time_months", "Zeit (Std)", "time after second dose", "h_min_days"])
def test_an_unclear_unit_must_be_declared(read, heading):
    table = read(f"{heading},a\n2,1\n")
    with pytest.raises(InputError, match="no unit of time that can be converted"):
        table.times(heading, None, "min")
    assert table.times(heading, "h", "min") == [120]


def test_two_parts_need_a_unit(read):
    with pytest.raises(InputError, match=r"line 2.*could be h:mm or mm:ss"):
        read("time,a\n1:30,1\n").times("time", None, "min")


def test_declared_or_proven_decimal_mark(read):
    assert read("a;b\n1;1,234\n", decimal=",").numbers("b") == 1.234
    assert read("a;b\n0,5;1.234\n").numbers("b") == 1234
    assert read('a,b\n0.5,"1,234"\n').numbers("b") == 1234


def test_units(read):
    table = read("dose,time (h),a\n5 µg/mL,inf,1 mM\n7ug/ml,90 s,2 mm\n")
    assert_array_equal(table.numbers("dose", "ug/mL"), [5, 7])
    assert_array_equal(table.times("time", None, "min"), [np.inf, 1.5])
    assert convert_time(2, "days", "h") == 48
    for call in (lambda: table.numbers("dose", "ng/mL"), lambda: table.numbers("a", "mM")):
        with pytest.raises(InputError, match="not a number in"):
            call()
    with pytest.raises(InputError, match="declared to be in s"):
        table.times("time", "s", "s")


def test_a_dash_is_a_grade_among_pluses(read):
    table = read("a,b\n-,-\n++,strong\n")
    assert (table.texts("a")[0], table.texts("b")[0]) == ("-", "")
    assert read("a,b\n1,-\n2,+0.5\n").texts("b")[0] == ""


def test_expected_names_among_values_are_no_header(read):
    assert read("observable,t,y\ntBID,0,1\ntBID,1,2\n", ["tBID"]).columns == ["observable", "t", "y"]


@pytest.mark.parametrize("top", ["", "Exported cells\n", "0,1\n"])
def test_no_header(read, top):
    table = read(top + "1.5,2\n3,4\n5,6\n", header=None)
    assert not table.has_header
    assert_array_equal(table.numbers("1"), [1.5, 3, 5])


def test_subset_keeps_lines(read):
    assert read(VARIANTS["title"], COLUMNS).subset(np.array([False, True, True])).where(0).endswith("line 6")


def test_limits(read, monkeypatch):
    monkeypatch.setattr(layout, "MAX_CELLS", 5)
    with pytest.raises(InputError, match="limit of 5 cells"):
        read(CLEAN)
    monkeypatch.setattr(reader, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="limit of 10 bytes"):
        read(CLEAN)


def test_data_frame():
    times = pd.to_timedelta([0, 30, 60], "min")
    frame = pd.DataFrame({"Time": times, "blot": ["none", " faint", "strong"], "value": ["0,5", 1.234, None]})
    assert_clean(read_table(frame.set_index("Time")))


def test_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Read me"])
    page = book.create_sheet("Data")
    page.append(["A title"])
    page.append([*COLUMNS, "dose", "alive", "sum"])
    page.append([0, "none", 0.5, 10, 0.94, "=1+1"])
    page.append([datetime.time(0, 30), "faint", 1.234])
    page.append([60, "strong", "#N/A"])
    page.merge_cells("D3:D5")
    page["E3"].number_format = "0%"
    book.save(path)
    table = read_table(path, COLUMNS)
    assert_clean(table)
    assert_array_equal(table.numbers("dose"), [10, 10, 10])
    assert table.numbers("alive", "%")[0] == 94
    with pytest.raises(InputError, match="sheet 'Data', row 3, column 'sum'"):
        table.numbers("sum")
    with pytest.raises(InputError, match="could be on Sheet or Data"):
        read_table(path)
    assert_clean(read_table(path, sheet="data"))


@pytest.mark.parametrize("name", ["a.xlsx", "a.fcs", "a.xls"])
def test_damaged_files(read, name):
    with pytest.raises(InputError, match="cannot be read"):
        read(CLEAN, name=name)


def test_fcs(tmp_path):
    events = np.random.default_rng(0).normal(size=(20, 2))
    with (tmp_path / "cells.fcs").open("wb") as file:
        flowio.create_fcs(file, events.ravel(), ["Nd142Di", "Er167Di"], ["pCD3z", "pErk"])
    table = read_table(tmp_path / "cells.fcs")
    for found in (table, Table.from_bytes("stored", table.to_bytes())):
        assert_allclose(np.column_stack([found.numbers("pcd3z"), found.numbers("Er167Di")]), events, rtol=1e-6)


def test_published_files(outside):
    folder = outside / "data" / "aearm"
    table = read_table(folder / "fluorescence_data.csv", ["Time"])
    assert_array_equal(table.numbers("time"), pd.read_csv(folder / "fluorescence_data.csv")["# Time"])
    workbook = folder / "Cell_Viability_Data.xlsx"
    doses = [float(text.split()[0]) for text in pd.read_excel(workbook)["TRAIL_Conc"]]
    assert_array_equal(read_table(workbook).numbers("TRAIL_Conc", "ng/mL"), doses)
