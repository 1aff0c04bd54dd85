import csv
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcmm.errors import HpcmmError, InputError
from hpcmm.tables import locate, read_table, write_csv

CONTENT = b"a\n1\n"
DIGEST = hashlib.sha256(CONTENT).hexdigest()

words = st.text("=+-@'#\",;\t aN/1.é", min_size=1, max_size=6).map(str.strip).filter(bool)


@given(st.lists(st.tuples(words, st.floats(allow_nan=False, allow_infinity=False)), min_size=1, max_size=8))
def test_written_tables_read_back(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    write_csv(pd.DataFrame(rows, columns=["=name", "value"]), path)
    table = read_table(path, ["=name", "value"])
    assert list(zip(table.texts("=name").tolist(), table.numbers("value"), strict=True)) == rows


def test_missing_and_infinite_values_are_written_by_name(tmp_path):
    frame = pd.DataFrame({"x": [float("nan"), float("inf"), -float("inf")], "n": [1, 2, 3], "t": ["a,b", None, ""]})
    write_csv(frame, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == 'x,n,t\nNaN,1,"a,b"\ninf,2,NaN\n-inf,3,\n'


def test_formulas_stay_text(tmp_path):
    write_csv(pd.DataFrame({"=A1": ["=1+1", "@x", "-a", "+a"], "b": [-1.5] * 4}), tmp_path / "t.csv")
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["'=A1", "'=1+1", "'@x", "'-a", "'+a"]
    assert rows[1][1] == "-1.5"


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(UnicodeError):
        write_csv(pd.DataFrame({"a": ["\ud800"]}, dtype=object), tmp_path / "t.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_data_dir_comes_first(tmp_path):
    for name in ("scenario/data", "copy"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "t.csv").write_bytes(CONTENT)
    assert locate("data/t.csv", tmp_path / "scenario", tmp_path / "copy") == tmp_path / "copy/t.csv"
    assert locate("data/t.csv", tmp_path / "scenario", sha256=DIGEST) == tmp_path / "scenario/data/t.csv"
    with pytest.raises(InputError, match="SHA-256 differs"):
        locate("t.csv", tmp_path / "copy", sha256="0" * 64)
    with pytest.raises(InputError, match="no file"):
        locate("other.csv", tmp_path)


def test_download(tmp_path, monkeypatch):
    monkeypatch.setenv("HPCMM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "served.csv").write_bytes(CONTENT)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/served.csv"
        try:
            with pytest.raises(InputError, match="does not match"):
                locate("t.csv", tmp_path, url=url, sha256="0" * 64)
            with pytest.raises(InputError, match="no `sha256`"):
                locate("t.csv", tmp_path, url=url)
            with pytest.raises(HpcmmError, match="--data-dir"):
                locate("t.csv", tmp_path, url=f"{url}.absent", sha256=DIGEST)
            assert locate("t.csv", tmp_path, url=url, sha256=DIGEST).read_bytes() == CONTENT
            (tmp_path / "served.csv").unlink()
            assert locate("t.csv", tmp_path, url=url, sha256=DIGEST).read_bytes() == CONTENT
        finally:
            server.shutdown()
