"""A sampler's state as named arrays, and back."""

from collections.abc import Mapping, Sequence

import numpy as np

from hpcmm.sampler.state import State, leaves, refilled

# Raise this when the arrays change, other than by a new move. An older run then goes on from its chains alone.
LAYOUT = 3
_MOVE_AXES = {"tallies.moves": 1, "tuning.scales": 1, "tuning.memory.moves": 1}


def to_arrays(state: State, moves: Sequence[str]) -> dict[str, np.ndarray]:
    arrays = dict(leaves(state)) | {"archive.rows": state.archive.rows[:, : state.archive.size]}
    return {name: np.array(value) for name, value in (arrays | {"layout": LAYOUT, "moves": moves}).items()}


def is_current(arrays: Mapping[str, np.ndarray]) -> bool:
    return bool(arrays.get("layout") == LAYOUT)


def from_arrays(arrays: Mapping[str, np.ndarray], blank: State, moves: Sequence[str]) -> State:
    """A move that the arrays do not know starts untried."""
    found, stored = {name: np.array(arrays[name], order="C") for name, _ in leaves(blank)}, arrays["moves"].tolist()
    places = [stored.index(move) if move in stored else -1 for move in moves]
    for name, axis in _MOVE_AXES.items():
        untried = np.full_like(found[name].take([0], axis), name == "tuning.scales")
        found[name] = np.concatenate([found[name], untried], axis).take(places, axis)
    room = blank.archive.rows.shape[1] - found["archive.rows"].shape[1]
    found["archive.rows"] = np.pad(found["archive.rows"], ((0, 0), (0, room), (0, 0)))
    return refilled(blank, (array if array.ndim else array.item() for array in found.values()))


def ladder_and_states(arrays: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """What every layout holds: the ladder, and (rung, row, d) the archive's rows in use and then the chains'."""
    rows, points = arrays["archive.rows"], arrays["chains.points"].swapaxes(0, 1)
    return arrays["tuning.betas"], np.concatenate([rows[:, rows.shape[1] // 2 :], points], axis=1)
