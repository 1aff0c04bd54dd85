"""Stores that were copied while they ran, in part, or to a disk that ignores case."""

import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import example, given
from hypothesis import strategies as st

import hpcmm
from hpcmm.store import RunStore, Tree, TreeWriter


def calibrate(problem, path, steps):
    return hpcmm.calibrate(problem, path, max_steps=steps, progress=False)


@pytest.mark.parametrize("stale", ["posterior/k", "posterior/draw", "sample_stats/step", "tempering/log_likelihood"])
def test_a_copy_across_a_checkpoint_shows_the_earlier_draws(decay, tmp_path, stale):
    problem, path = hpcmm.load(decay()), tmp_path / "run.zarr"
    before = calibrate(problem, path, 300).posterior
    (chunk,) = path.glob(f"{stale}/c*")
    older, run = chunk.read_bytes(), calibrate(problem, path, 600)
    chunk.write_bytes(older)
    xr.testing.assert_identical(run.posterior, before)
    assert "copy was taken during a checkpoint" in run.summary().verdict.headline
    with xr.open_datatree(path, engine="zarr") as tree:
        padding = tree[stale].isel(draw=slice(before.sizes["draw"], None)).values
    assert padding.size and not (padding > np.iinfo(np.int64).min).any()
    with pytest.raises(hpcmm.InputError, match="older than the rest"):
        RunStore(path).read(*stale.split("/"))
    with pytest.raises(hpcmm.InputError, match="copied during a checkpoint"):
        calibrate(problem, path, 900)


def test_the_zeros_that_padded_format_2_are_no_draws(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format2.zip"), path := tmp_path / "run.zarr")
    real = RunStore(path).read("posterior", "k1")
    (path / "zarr.json").write_text(
        (path / "zarr.json").read_text().replace("[4, 40", "[4, 45").replace("[40]", "[45]")
    )
    assert RunStore(path).draws == 45
    np.testing.assert_array_equal(hpcmm.open_run(path).posterior["k1"], real)


def test_a_snapshot_of_another_checkpoint_is_not_resumed(decay, tmp_path):
    problem, path = hpcmm.load(decay()), tmp_path / "run.zarr"
    older = next(calibrate(problem, path, 200).path.glob("snapshot*")).read_bytes()
    next(calibrate(problem, path, 300).path.glob("snapshot*")).write_bytes(older)
    with pytest.raises(hpcmm.InputError, match="another checkpoint"):
        calibrate(problem, path, 400)


def test_a_missing_chunk_is_refused_and_is_nan_to_xarray(decay, tmp_path):
    run = calibrate(hpcmm.load(decay()), tmp_path / "run.zarr", 300)
    (run.path / "posterior/k/c.0.0").unlink()
    with pytest.raises(hpcmm.InputError, match="damaged"):
        run.posterior  # noqa: B018
    assert np.isnan(xr.open_zarr(run.path, group="posterior")["k"]).all()


@given(chunk=st.integers(2, 6), first=st.integers(1, 12), more=st.integers(1, 6))
def test_padding_is_told_from_any_values(tmp_path_factory, chunk, first, more):
    path = tmp_path_factory.mktemp("tree") / "t.zarr"
    values = np.resize([np.nan, 0.0, -np.inf, -np.nan], first + more)
    with TreeWriter.create(path, "test", {}, lambda new: new.declare("g", "x", ("n",), values, 0, chunk)) as writer:
        writer.append("g", "x", values[:first])
        writer.commit()
        older = {file: file.read_bytes() for file in path.glob("g/x/c*")}
        writer.append("g", "x", values[first:])
        writer.commit()
    np.testing.assert_array_equal(Tree(path, "test").read("g", "x"), values)
    for file, content in older.items():
        file.write_bytes(content)
    if first % chunk:
        with pytest.raises(hpcmm.InputError, match="damaged"):
            Tree(path, "test").read("g", "x")


@given(st.lists(st.text("kKdD~2./%\u00e9\u00c9e\u0301", min_size=1, max_size=3), min_size=1, max_size=6, unique=True))
@example(["Kd", "kd", "KD", "kd~2", "ZARR.json", "long" * 90, "long" * 91])
def test_any_names_survive_a_disk_that_ignores_case(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("tree") / "t.zarr"

    def fill(writer):
        for number, name in enumerate(names):
            writer.put("g", name, ("row",), [number])

    TreeWriter.create(path, "test", {}, fill).close()
    files = [unicodedata.normalize("NFC", file.name).lower().rstrip(".") for file in (path / "g").iterdir()]
    assert len(set(files)) == len(names) + 1
    assert [Tree(path, "test").read("g", name)[0] for name in names] == list(range(len(names)))
    seen = xr.open_zarr(path, group="g").values()
    assert {array.long_name: int(array[0]) for array in seen} == {name: names.index(name) for name in names}
