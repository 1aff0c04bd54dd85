"""The two DREAM(ZS) moves (ter Braak and Vrugt 2008; Laloy and Vrugt 2012), and one along a given direction.

Each writes a candidate for one point from rows of an archive. All randomness comes in as uniform numbers.
"""

import numpy as np

from hpcmm.jit import compiled, inlined

# A ridge is long in some regions and ends at once in others, so lengths vary over this many e-folds.
_LENGTH_RANGE = 2.5


@inlined
def pick(cumulative: np.ndarray, uniform: float) -> int:
    """An index drawn from cumulative probabilities."""
    index = 0
    while index < len(cumulative) - 1 and uniform >= cumulative[index]:
        index += 1
    return index


@inlined
def distinct_rows(rows: int, first: float, second: float) -> tuple[int, int]:
    a = int(first * rows)
    return a, (a + 1 + int(second * (rows - 1))) % rows


@compiled
def select_coordinates(
    allowed: np.ndarray, crossover: float, uniforms: np.ndarray, fallback: float, selected: np.ndarray
) -> int:
    """Put each allowed coordinate in `selected` with probability `crossover`, at least one. Gives the count."""
    count = 0
    for coordinate in allowed:
        selected[count] = coordinate
        count += uniforms[coordinate] < crossover
    if count == 0:
        selected[0] = allowed[int(fallback * len(allowed))]
    return max(count, 1)


@compiled
def differential(
    candidate: np.ndarray,
    archive: np.ndarray,
    selected: np.ndarray,
    gamma: float,
    jitter: float,
    noise: float,
    row_uniforms: np.ndarray,
    uniforms: np.ndarray,
) -> None:
    """Add gamma (1 + e) times differences of archive rows, and a tiny noise, to the selected coordinates.

    The move is symmetric. `uniforms` is (2, d).
    """
    for pair in range(len(row_uniforms) // 2):
        a, b = distinct_rows(len(archive), row_uniforms[2 * pair], row_uniforms[2 * pair + 1])
        for i in selected:
            stretch = 1 + jitter * (2 * uniforms[0, i] - 1)
            candidate[i] += gamma * stretch * (archive[a, i] - archive[b, i])
    for i in selected:
        candidate[i] += noise * (2 * uniforms[1, i] - 1)


@compiled
def snooker(
    candidate: np.ndarray, archive: np.ndarray, spread: np.ndarray, scale: float, uniforms: np.ndarray
) -> float:
    """Move along the line through archive row z, by the projection of the difference of rows a and b.

    Gives the log correction, (d - 1) log(|x' - z| / |x - z|). The projection is in units of `spread`.
    """
    z = archive[int(uniforms[0] * len(archive))]
    a, b = distinct_rows(len(archive), uniforms[1], uniforms[2])
    along, length = 0.0, 0.0
    for i in range(len(z)):
        direction = (candidate[i] - z[i]) / spread[i]
        along += direction * (archive[a, i] - archive[b, i]) / spread[i]
        length += direction * direction
    if length == 0:
        return -np.inf
    stretch = scale * (1.2 + uniforms[3]) * along / length
    for i in range(len(z)):
        candidate[i] += stretch * (candidate[i] - z[i])
    return (len(z) - 1) * np.log(abs(1 + stretch))


@compiled
def slide(
    candidate: np.ndarray,
    archive: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    scale: float,
    uniforms: np.ndarray,
) -> None:
    """Move along a sparse direction, by a difference of archive rows in its first coordinate. It is symmetric."""
    a, b = distinct_rows(len(archive), uniforms[0], uniforms[1])
    length = scale * np.exp(_LENGTH_RANGE * (0.3 - uniforms[2])) * (archive[a, indices[0]] - archive[b, indices[0]])
    for place in range(len(indices)):
        candidate[indices[place]] += length * weights[place]
