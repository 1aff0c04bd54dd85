import json
import os
import shutil
import subprocess
import warnings

import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st

from hpcmm.errors import HpcmmError, InputError
from hpcmm.store import RunStatus, RunStore, RunWriter, Tree, TreeWriter, store_kind, tree_writer

NAMES = ["k", "blot.slope", "a/b"]
CONDITIONS = np.array(["=1+1", "β"], np.dtypes.StringDType())
TABLE = {"time": [0.0, 60.0], "condition": CONDITIONS, "category": [0, 2], "in/out": [True, False]}


def start(path, names=NAMES, chains=2):
    return RunWriter.start(
        path,
        names=names,
        chains=chains,
        seed=7,
        settings={"chains": chains},
        bundle={"scenario.toml": b"x = 1", "data/a.csv": b"1,2"},
        observed={"blot": TABLE},
        status=RunStatus(),
    )


def add(writer, draws, seed=0, **options):
    points = np.random.default_rng(seed).normal(size=(2, draws, len(NAMES)))
    writer.add_draws(points, {"lp": points.sum(axis=-1)}, **options)
    return points


def open_strictly(path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return xr.open_datatree(path, engine="zarr").load()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.zarr"


def test_xarray_and_the_reader_see_what_was_written(path):
    with start(path) as writer:
        warmup, points = add(writer, 5, warmup=True), add(writer, 30_000, seed=1)
        writer.add_tempering(points, np.array([1.0, 0.5, 0.0]))
        writer.checkpoint(RunStatus(steps=9, sampler={"rate": np.inf}), {"state": np.arange(3)})
    tree, store = open_strictly(path), RunStore(path)
    np.testing.assert_array_equal(tree["posterior"]["blot.slope"], points[..., 1])
    np.testing.assert_array_equal(tree["warmup_posterior"]["k"], warmup[..., 0])
    np.testing.assert_array_equal(tree["sample_stats"]["lp"].sel(chain=1, draw=29_999), points[1, -1].sum())
    np.testing.assert_array_equal(tree["tempering"]["log_likelihood"], points)
    assert tree["posterior"]["k"].dims == ("chain", "draw")
    assert list(tree["observed_data"]["blot.condition"].values) == list(CONDITIONS)
    np.testing.assert_array_equal(store.points(slice(3, None, 7)), points[:, 3::7])
    np.testing.assert_array_equal(store.points(np.array([29_000, 2, 2])), points[:, [29_000, 2, 2]])
    np.testing.assert_equal(store.observed_data(), {"blot": TABLE})
    assert store.bundle() == {"scenario.toml": b"x = 1", "data/a.csv": b"1,2"}
    assert (store.seed, store.status.steps, store.status.sampler) == (7, 9, {"rate": None})
    assert list(store.ladder()) == [1.0, 0.5, 0.0]
    assert list(store.sampler_state()["state"]) == [0, 1, 2]
    unlisted = zarr.open_array(path / "posterior" / "k", mode="r")
    np.testing.assert_array_equal(unlisted[:], points[..., 0])


def test_a_store_without_draws_opens_and_says_so(path):
    with start(path):
        assert open_strictly(path)["posterior"]["k"].shape == (2, 0)
        assert RunStore(path).is_live
    assert not RunStore(path).is_live
    with pytest.raises(InputError, match="no posterior draws yet"):
        RunStore(path).require_draws()


@given(chunk=st.integers(1, 7), lengths=st.lists(st.integers(0, 9), min_size=1, max_size=4))
def test_any_appends_and_resumes_read_back_in_zarr(tmp_path_factory, chunk, lengths):
    path = tmp_path_factory.mktemp("tree") / "t.zarr"
    values = np.arange(2.0 * sum(lengths)).reshape(2, -1) + 1

    def fill(writer):
        writer.declare("g", "x", ("a", "b"), values, 1, chunk)

    TreeWriter.create(path, "test", {}, fill).close()
    for part in np.split(values, np.cumsum(lengths)[:-1], axis=1):
        with TreeWriter.resume(path, "test") as writer:
            writer.append("g", "x", part)
            writer.commit()
    np.testing.assert_array_equal(zarr.open_group(path, mode="r")["g/x"][:], values)
    np.testing.assert_array_equal(Tree(path, "test").read("g", "x"), values)


def test_data_on_disk_stay_invisible_until_the_commit(path, monkeypatch):
    replace_file = tree_writer.replace_file

    def die_at_the_commit(file, *arguments, **options):
        if file == path / "zarr.json":
            raise KeyboardInterrupt
        replace_file(file, *arguments, **options)

    with start(path) as writer:
        first = add(writer, 10)
        writer.checkpoint(RunStatus(steps=10), {"state": np.array(10)})
        add(writer, 10, seed=1)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(tree_writer, "replace_file", die_at_the_commit)
            writer.checkpoint(RunStatus(steps=20), {"state": np.array(20)})
    before = RunStore(path)
    assert (open_strictly(path)["posterior"].sizes["draw"], before.sampler_state()["state"]) == (10, 10)
    with RunWriter.reopen(path) as writer:
        second = add(writer, 4, seed=2)
        writer.checkpoint(RunStatus(steps=14))
    np.testing.assert_array_equal(before.points(slice(None)), first)
    np.testing.assert_array_equal(RunStore(path).points(slice(None)), np.concatenate([first, second], 1))
    assert list(open_strictly(path)["posterior"]["draw"]) == list(range(14))


def test_a_commit_syncs_its_data_before_it_counts(path, monkeypatch):
    synced, fsync = [], os.fsync
    with start(path) as writer:
        add(writer, 3)
        monkeypatch.setattr(os, "fsync", lambda fd: (synced.append(os.fstat(fd).st_ino), fsync(fd)))
        writer.checkpoint(RunStatus(), {"state": np.arange(3)})
    commit = synced.index((path / "zarr.json").stat().st_ino)
    data = [path / "posterior/k/c.0.0", path / "posterior/k", path / "sample_stats", *path.glob("snapshot*")]
    assert {file.stat().st_ino for file in data} <= set(synced[:commit])
    assert path.stat().st_ino in synced[commit:]


def test_a_million_draws_of_forty_parameters_make_few_files(path):
    names = [f"k{index}" for index in range(40)]
    stats = dict.fromkeys(["lp", "log_likelihood", "log_prior", "acceptance", "step"], np.zeros((1, 250_000)))
    with start(path, names, chains=1) as writer:
        for part in range(4):
            writer.add_draws(np.zeros((1, 250_000, 40)), stats, warmup=part == 0)
            writer.add_tempering(np.zeros((1, 250_000, 2)), np.ones(2))
            writer.checkpoint(RunStatus(), {"state": np.arange(3)})
    assert len(list(path.rglob("*"))) < 2_000


def test_a_full_disk_leaves_the_last_checkpoint_good(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "small", disk]).returncode:
        pytest.skip("needs root, to mount a small disk")
    try:
        with start(disk / "run.zarr") as writer:
            points = add(writer, 100)
            writer.checkpoint(RunStatus(steps=100), {"state": np.array(100)})
            add(writer, 50_000)
            with pytest.raises(HpcmmError, match=r"No space left.*last checkpoint"):
                writer.checkpoint(RunStatus(steps=50_100), {"state": np.array(0)})
        store = RunStore(disk / "run.zarr")
        np.testing.assert_array_equal(store.points(slice(None)), points)
        assert store.sampler_state()["state"] == store.status.steps == 100
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def edit_root(path, **attributes):
    root = json.loads((path / "zarr.json").read_text())
    root["attributes"] |= attributes
    (path / "zarr.json").write_text(json.dumps(root))


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 3] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda path: (shutil.rmtree(path), path.mkdir()), "is empty"),
        (lambda path: (path / "zarr.json").unlink(), "not an hpcmm store"),
        (lambda path: (path / "zarr.json").write_text('{"attri'), "damaged"),
        (lambda path: (path / "zarr.json").write_text("{}"), "not an hpcmm store"),
        (lambda path: edit_root(path, hpcmm_format=99), "newer store format 99.*Upgrade"),
        (lambda path: edit_root(path, kind="selection"), "holds a selection"),
        (lambda path: (path / "posterior/k/c.0.0").unlink(), "damaged.*posterior/k"),
        (lambda path: flip_a_bit(path / "posterior/k/c.0.0"), "damaged.*posterior/k"),
        (lambda path: (path / "problem.zip").write_bytes(b""), "damaged.*problem.zip"),
        (lambda path: (path / "snapshot-a.npz").write_bytes(b""), "damaged.*snapshot"),
    ],
)
def test_a_bad_store_is_explained(path, harm, message):
    with start(path) as writer:
        add(writer, 100)
        writer.checkpoint(RunStatus(), {"state": np.arange(3)})
    assert store_kind(path) == "calibration"
    harm(path)
    with pytest.raises(InputError, match=message):
        store = RunStore(path)
        store.points(slice(None)), store.bundle(), store.sampler_state()


def test_other_files_are_never_replaced(path):
    path.mkdir()
    (path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        start(path)
    with pytest.raises(InputError, match="not an hpcmm store"):
        RunWriter.reopen(path)
    assert sorted(path.parent.rglob("*")) == [path, path / "notes.txt"]
