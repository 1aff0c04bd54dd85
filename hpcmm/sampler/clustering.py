"""Fits a mixture to draws, with as many components as the draws of other chains bear out."""

import numpy as np

from hpcmm.sampler.mixture import DEGREES, Mixture

MOST_COMPONENTS = 16
_ITERATIONS = 5
_LEAST_GAIN = 0.1  # nats for each held-out draw
_ROWS_A_COORDINATE = 3  # in a component, at least


def fit(rows: np.ndarray, held_out: np.ndarray, known: Mixture) -> tuple[Mixture, float]:
    """Components are split while the `held_out` rows, a mask, gain by it. Then those rows are fitted too. Gives also
    the mean log density that they had before.

    The first split is among the `known` components, since halving would not find a small mode.
    """
    spread = _spread(rows)
    taught, tested = rows[~held_out], rows[held_out]
    best = mixture = _estimated(taught, np.zeros(len(taught), int), np.ones(len(taught)), spread)
    record, misses = -np.inf, 0
    while len(tested) and misses < 2:
        mixture = _improved(mixture, taught, spread)
        if (score := mixture.log_density(tested).mean()) > record + _LEAST_GAIN:
            best, record, misses = mixture, score, 0
        else:
            misses += 1
        labels, pulls = _assigned(mixture, taught)
        finer = mixture
        if len(mixture.weights) == 1 < len(known.weights):
            finer = _estimated(taught, *_assigned(known, taught), spread)
        if len(finer.weights) == len(mixture.weights):
            finer = _estimated(taught, _split(taught / spread, labels), pulls, spread)
        if not len(mixture.weights) < len(finer.weights) <= MOST_COMPONENTS:
            break
        mixture = finer
    return _improved(best, rows, spread), float(record)


def _spread(rows: np.ndarray) -> np.ndarray:
    return np.maximum(rows.std(axis=0), 1e-12 * np.abs(rows).max(axis=0) + 1e-100)


def _improved(mixture: Mixture, rows: np.ndarray, spread: np.ndarray) -> Mixture:
    for _ in range(_ITERATIONS if len(mixture.weights) > 1 else 2):
        mixture = _estimated(rows, *_assigned(mixture, rows), spread)
    return mixture


def _assigned(mixture: Mixture, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's likeliest component, and its weight there, which is low for an outlier."""
    scores = ((rows - centre) @ whitener for centre, whitener in zip(mixture.centres, mixture.whiteners, strict=True))
    tails = DEGREES + np.array([np.einsum("ij,ij->i", own, own) for own in scores])
    labels = (mixture.heights[:, None] - (DEGREES + rows.shape[1]) / 2 * np.log(tails)).argmax(axis=0)
    return labels, (DEGREES + rows.shape[1]) / tails[labels, np.arange(len(rows))]


def _estimated(rows: np.ndarray, labels: np.ndarray, pulls: np.ndarray, spread: np.ndarray) -> Mixture:
    counts, size = np.bincount(labels), rows.shape[1]
    kept = np.flatnonzero((counts > _ROWS_A_COORDINATE * size + 10) | (counts == counts.max()))
    centres, scales = np.empty((len(kept), size)), np.empty((len(kept), size, size))
    for centre, scale, label in zip(centres, scales, kept, strict=True):
        own, weights = rows[labels == label], pulls[labels == label] / pulls[labels == label].sum()
        centre[:] = weights @ own
        scale[:] = ((own - centre).T * weights) @ (own - centre)
        # Fewer rows than coordinates, or rows that have not moved, must still give a density.
        scale += np.diag((1e-9 + (len(own) <= 2 * size)) * np.diag(scale) + 1e-14 * spread**2)
    return Mixture.of(counts[kept].astype(float), centres, scales)


def _split(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each cluster in two, across its longest axis."""
    finer = 2 * labels
    for label in np.unique(labels):
        centred = rows[own := labels == label] - rows[labels == label].mean(axis=0)
        finer[own] += centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0
    return finer
