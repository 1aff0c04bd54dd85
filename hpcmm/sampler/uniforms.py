"""The random numbers of sweeps."""

import itertools
from collections.abc import Iterator

import numpy as np


def uniforms_from(streams: list[np.random.Generator], shape: tuple[int, int], used: int = 0) -> Iterator[np.ndarray]:
    """Each replica's row, sweep by sweep, past the first `used`. Each overwrites the last, to stay cached."""
    numbers = np.empty((len(streams) * shape[0], shape[1]))
    own = list(zip(streams, np.split(numbers, len(streams)), strict=True))
    for sweep in itertools.count():
        for stream, rows in own:
            stream.random(out=rows)
        if sweep >= used:
            yield numbers
