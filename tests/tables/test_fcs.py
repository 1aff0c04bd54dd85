import flowio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hpcmm import InputError
from hpcmm.tables import Table, read_table

TRUE = np.array([[100.0, 10, 5], [20, 300, 7]])
SPILL = np.array([[1, 0.3], [0.1, 1]])
SEEN = np.column_stack([TRUE[:, :2] @ SPILL, TRUE[:, 2]]).astype("<f4")
CHANNELS = [{"N": "FL1", "S": "A"}, {"N": "FL2", "S": "B"}, {"N": "SSC"}]


def data_set(events, channels, keywords=None, version="3.1", slip=0, more=False, supplement=""):
    """`events` is an array (event, channel) in the type to store, or raw bytes that `keywords` describe."""
    data, start = bytes(events), 1024
    end = start + len(data) - 1
    text = {"$BYTEORD": "1,2,3,4", "$PAR": len(channels), "$NEXTDATA": (end + 1) * more}
    described = {"E": "0,0", "R": 1024}
    if isinstance(events, np.ndarray):
        text |= {"$DATATYPE": "I" if events.dtype.kind == "u" else "F", "$TOT": len(events)}
        described["B"] = 8 * events.itemsize
    if version != "2.0":
        text |= {"$BEGINDATA": start, "$ENDDATA": end + slip}
    if supplement:
        text |= {"$BEGINSTEXT": end + 1, "$ENDSTEXT": end + len(supplement)}
    for number, channel in enumerate(channels, 1):
        text |= {f"$P{number}{key}": value for key, value in (described | channel).items()}
    segment = "|" + "".join(f"{key}|{value}|" for key, value in (text | (keywords or {})).items())
    header = f"FCS{version}    {58:8}{57 + len(segment):8}{start:8}{end + slip:8}{0:8}{0:8}"
    return (header + segment).ljust(start).encode() + data + supplement.encode()


@pytest.fixture
def read(tmp_path):
    def read(content, name="cells.fcs", **options):
        (tmp_path / name).write_bytes(content)
        return read_table(tmp_path / name, **options)

    return read


def values(table):
    return np.column_stack(table.data)


@pytest.mark.parametrize(
    "options",
    [
        {"keywords": {"$SPILLOVER": "2,FL1,FL2,1,0.3,0.1,1"}},
        {"keywords": {"SPILL": "2, FL2, FL1, 1, 0.1, 0.3, 1"}},
        {"keywords": {"$SPILLOVER": "2,1,2,1,0.3,0.1,1"}},
        {"keywords": {"$SPILL": "2,A,B,1,0.3,0.1,1"}},
        {"keywords": {"$SPILLOVER": "3,FL1,FL2,FL9,1,0.3,0.2,0.1,1,0,0,0,1"}},
        {"keywords": {"$COM": "", "$SPILLOVER": "2,FL1,FL2,1,0.3,0.1,1"}},
        {"supplement": "|$SPILLOVER|2,FL1,FL2,1,0.3,0.1,1|"},
    ],
)
def test_spillover_is_applied_once(read, options):
    table = read(content := data_set(SEEN, CHANNELS, **options))
    for found in (table, Table.from_bytes("stored", table.to_bytes())):
        assert_allclose(values(found), TRUE, rtol=1e-6)
        assert "The file's spillover matrix is applied to 2 channels." in found.notes
    assert_array_equal(values(read(content, compensate=False)), SEEN)


@pytest.mark.parametrize(
    ("prefix", "matrix"),
    [("Comp-", "2,FL1,FL2,1,0.3,0.1,1"), ("FJComp-", "2,FJComp-FL1,FJComp-FL2,1,0.3,0.1,1"), ("", "2,FL1,FL2")],
)
def test_what_needs_no_compensation_gets_none(read, prefix, matrix):
    channels = [{"N": prefix + channel["N"]} for channel in CHANNELS]
    assert_array_equal(values(read(data_set(SEEN, channels, {"SPILL": matrix}))), SEEN)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ("2,FL1,FL9,1,0.3,0.1,1", "'FL9' spills into other channels"),
        ("2,FL1,FL2,1,1,1,1", "no inverse"),
        ("2,FL1,FL2,1,0.3,1", "3 numbers for 2 channels"),
        ("2,FL1,FL2,100,30,10,100", "diagonal"),
    ],
)
def test_a_matrix_that_cannot_be_applied_is_refused(read, matrix, message):
    with pytest.raises(InputError, match=f"{message}.*compensate = false"):
        read(data_set(SEEN, CHANNELS, {"$SPILLOVER": matrix}))


def test_amplification_and_gain(read):
    channels = [{"N": "a", "E": "4,0", "G": 8}, {"N": "b", "G": 8}, {"N": "c", "E": "2,0.1"}, {"N": "Time", "G": 5}]
    stored = np.array([[256, 80, 512 + 4096, 30]], "<u2")  # a flag stands above the range
    assert_allclose(values(read(data_set(stored, channels, {"$TIMESTEP": 0.1}))), [[10, 10, 1, 3]])
    assert_allclose(values(read(data_set(np.array([[200]], "<f4"), [{"N": "a", "E": "4,1"}]))), [[200]])


def test_spillover_is_taken_out_on_the_linear_scale(read):
    channels = [{"N": "a", "E": "4,1"}, {"N": "b", "G": 2}]
    content = data_set(np.array([[512, 100]], "<u2"), channels, {"$SPILLOVER": "2,a,b,1,0.2,0,1"})
    assert_allclose(values(read(content)), [[100, 30]])


@given(
    st.lists(
        st.sampled_from([("I", 8), ("I", 16), ("I", 24), ("I", 32), ("F", 32), ("D", 64)]), min_size=1, max_size=5
    ),
    st.sampled_from(["little", "big"]),
    st.sampled_from([-1, 0, 1]),
)
def test_mixed_types_of_version_3_2(tmp_path_factory, types, order, slip):
    def pack(value, kind, bits):
        if kind == "I":
            return int(value).to_bytes(bits // 8, order)
        return np.array(value, f"{'<>'[order == 'big']}f{bits // 8}").tobytes()

    wanted = [[2**bits - row if kind == "I" else -row / 4 for kind, bits in types] for row in (1, 2, 3)]
    data = b"".join(pack(value, *form) for row in wanted for value, form in zip(row, types, strict=True))
    channels = [{"N": f"c{i}", "B": bits, "R": 2**bits, "DATATYPE": kind} for i, (kind, bits) in enumerate(types)]
    keywords = {"$DATATYPE": "F", "$TOT": 3, "$BYTEORD": "4,3,2,1" if order == "big" else "1,2,3,4"}
    path = tmp_path_factory.getbasetemp() / "Data.001"
    path.write_bytes(data_set(data, channels, keywords, "3.2", slip))
    assert_array_equal(values(read_table(path)), wanted)


def test_flowio_reads_a_plain_file_alike(read, tmp_path):
    stored = np.random.default_rng(0).integers(2**16, size=(50, 2)).astype(">u2")
    keywords = {"$MODE": "L", "$BYTEORD": "4,3,2,1"}
    table = read(data_set(stored, [{"N": "a", "E": "4,0.1", "R": 1000}, {"N": "b", "G": 3}], keywords))
    assert_allclose(values(table), flowio.FlowData(tmp_path / "cells.fcs").as_array(), rtol=1e-14)


def test_the_two_copies_in_an_lmd_file(read):
    shown = data_set(
        np.array([[512], [256]], "<u2"), [{"N": "FL1 LOG", "S": "CD3", "E": "4,1"}], None, "2.0", more=True
    )
    content = shown + data_set(SEEN, CHANNELS, {"$SPILLOVER": "2,1,2,1,0.3,0.1,1"}, "3.0")
    assert_allclose(read(content, "a.LMD", expect=["CD3"]).numbers("CD3"), [100, 10])
    assert_allclose(values(read(content, "a.LMD", expect=["FL1"])), TRUE, rtol=1e-6)


def test_one_of_several_samples_must_be_chosen(read):
    content = data_set(SEEN, CHANNELS, more=True) + data_set(2 * SEEN, CHANNELS)
    with pytest.raises(InputError, match="data sets 1 to 2"):
        read(content)
    assert_array_equal(values(read(content, sheet="2")), 2 * SEEN)


@pytest.mark.parametrize(
    "content",
    [
        data_set(SEEN, CHANNELS)[:-1],
        data_set(SEEN, CHANNELS, {"$TOT": 1}),
        data_set(SEEN, CHANNELS, {"$PAR": 4}),
        data_set(SEEN, CHANNELS, {"$BYTEORD": "3,4,1,2"}),
        data_set(SEEN, CHANNELS, {"$DATATYPE": "A"}),
        data_set(SEEN, CHANNELS, {"$MODE": "U"}),
    ],
    ids=["cut short", "events", "channels", "byte order", "text", "histograms"],
)
def test_what_cannot_be_read_is_refused(read, content):
    with pytest.raises(InputError, match="cannot be read as FCS"):
        read(content)
