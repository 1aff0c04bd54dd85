import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from hpcmm.measurement.features.reader import Feature, Reader
from hpcmm.measurement.features.transforms import apply_steps

GRID = np.linspace(0, 10, 401)
CURVES = {"wave": lambda t: 2 + np.sin(t), "switch": lambda t: 8 * expit(2 * (t - 4.31)), "flat": np.ones_like}


def read(observable, time=0.0, of=None, curves=CURVES, interpolate=False, **feature):
    reader = Reader([Feature(observable, of or observable, **feature)], np.array([[0, 0, time]]), 1, GRID, interpolate)
    readings = np.empty(1)
    reader.read(np.array([[curves[name](reader.times) for name in reader.observables]]), 0, readings[None])
    return readings[0]


@pytest.mark.parametrize(
    ("observable", "feature", "expected"),
    [
        ("wave", {"time": 1.234}, 2 + np.sin(1.234)),
        ("wave", {"time": 1.234, "interpolate": True, "normalize": "min-max"}, (1 + np.sin(1.234)) / 2),
        ("wave", {"time": 1.234, "normalize": "max", "log10": True}, np.log10((2 + np.sin(1.234)) / 3)),
        ("wave", {"time": 1.234, "read": "rate"}, np.cos(1.234)),
        ("wave", {"time": 1.234, "read": "area"}, 2 * 1.234 + 1 - np.cos(1.234)),
        ("wave", {"at": "end"}, 2 + np.sin(10)),
        ("wave", {"at": "end", "read": "area"}, 21 - np.cos(10)),
        ("wave", {"at": "peak"}, 3),
        ("wave", {"at": "trough", "read": "time"}, 1.5 * np.pi),
        ("wave", {"at": "maximum", "read": "time"}, 0.5 * np.pi),
        ("wave", {"at": "maximum", "number": 2, "read": "time"}, 2.5 * np.pi),
        ("wave", {"at": "minimum"}, 1),
        ("wave", {"at": "inflection", "number": 2, "read": "time"}, 2 * np.pi),
        ("wave", {"at": "inflection", "read": "rate"}, -1),
        ("wave", {"at": "falls_to", "level": 1.5, "read": "time"}, 7 * np.pi / 6),
        ("switch", {"at": "peak_rate", "read": "rate"}, 4),
        ("switch", {"at": "peak_rate", "read": "time"}, 4.31),
        ("switch", {"at": "peak_rate"}, 4),
        ("wave", {"at": "peak_rate", "of": "switch"}, 2 + np.sin(4.31)),
        ("switch", {"at": "half_maximum", "read": "time"}, 4.31),
        ("switch", {"at": "rises_to", "level": 6, "read": "time"}, 4.31 + np.log(3) / 2),
        ("switch", {"at": "rises_to", "level": 9, "read": "time"}, np.inf),
        ("switch", {"at": "rises_to", "level": 9, "read": "time", "otherwise": 10}, 10),
        ("switch", {"at": "maximum"}, np.nan),
        ("wave", {"at": "minimum", "number": 2}, np.nan),
        ("flat", {"normalize": "min-max"}, np.nan),
    ],
)
def test_closed_forms(observable, feature, expected):
    assert read(observable, **feature) == pytest.approx(expected, abs=1e-3, nan_ok=True)


@given(st.floats(3, 7))
def test_the_peak_rate_time_moves_smoothly_between_grid_points(centre):
    curves = {"switch": lambda t: expit(2 * (t - centre))}
    assert read("switch", curves=curves, at="peak_rate", read="time") == pytest.approx(centre, abs=1e-4)


def test_solver_noise_makes_no_turning_point():
    curves = {"plateau": lambda t: np.minimum(t, 5) + 1e-3 * np.sin(40 * t)}
    assert np.isnan(read("plateau", curves=curves, at="maximum"))


@pytest.mark.parametrize(
    ("step", "oracle"), [("standardize", StandardScaler()), ("min-max", MinMaxScaler()), ("pca", PCA(2))]
)
def test_steps_agree_with_scikit_learn_and_learn_from_known_rows(step, oracle):
    rng = np.random.default_rng(0)
    x, known = rng.normal(size=(2, 30, 3)) @ rng.normal(size=(3, 3)), np.arange(30) < 22
    expected, found = oracle.fit(x[1, known]).transform(x[1]), apply_steps([step], x, known, 2)[1]
    assert found == pytest.approx(expected * (np.sign(oracle.components_[:, 0]) if step == "pca" else 1))


def test_a_constant_is_standardized_to_zero_and_has_no_range():
    x = np.array([[[0.1, row] for row in range(7)]])
    assert apply_steps(["standardize"], x, slice(None))[0] == pytest.approx(StandardScaler().fit_transform(x[0]))
    assert np.isnan(apply_steps(["min-max"], np.full((1, 7, 1), 0.1), slice(None))).all()
