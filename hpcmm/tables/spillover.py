"""Compensation: taking out of each FCS channel the light that other stains spill into it."""

import re
from collections.abc import Mapping

import numpy as np

from hpcmm.errors import InputError

# FlowJo marks the channels that it has compensated, and may leave the matrix in the file.
_COMPENSATED = re.compile(r"(?:FJ)?Comp-(.+)|<(.+)>", re.IGNORECASE)
_WORST_CONDITION = 1e8


def compensate_spillover(
    name: str, keywords: Mapping[str, str], detectors: list[str], stains: list[str], data: list, wanted: bool
) -> list[str]:
    """Apply the file's own matrix to the channels in `data`, in place. Gives sentences on what was done."""
    text = keywords.get("spillover") or keywords.get("spill") or ""
    if not wanted:
        return ["The file's spillover matrix is not applied: compensate = false."] if text else []
    try:
        labels, matrix = _parse(text)
        if (matrix == np.eye(len(matrix))).all():
            recorded = "; its $COMP is taken for a record of what the instrument has done" * ("comp" in keywords)
            return [f"The file gives no spillover, so nothing is compensated{recorded}."]
        marked = {part for found in map(_COMPENSATED.fullmatch, detectors) if found for part in found.group(0, 1, 2)}
        places = np.array([_place(label, detectors, stains) for label in labels])
        if any(
            label in marked and (place < 0 or _COMPENSATED.match(label))
            for label, place in zip(labels, places, strict=True)
        ):
            return ["The channels' names say that they are compensated, so the spillover matrix is not applied again."]
        there = places >= 0
        for label in np.array(labels)[~there & matrix[:, there].any(axis=1)]:
            raise ValueError(f"'{label}' spills into other channels, and is not in the file")
        if not there.any() or len(set(places[there])) < there.sum():
            raise ValueError("it does not name each of its channels once")
        places, matrix = places[there], matrix[np.ix_(there, there)]
        if not np.linalg.cond(matrix) < _WORST_CONDITION:
            raise ValueError("it has no inverse")
    except ValueError as error:
        raise InputError(
            f"{name}: the spillover matrix cannot be applied: {error}. Export the file again with all its "
            "channels, or say compensate = false if its values are compensated already."
        ) from None
    # Rounded and summed in a fixed order, so that a run that resumes on another machine finds the same readings.
    inverse, seen = np.linalg.inv(matrix).round(10), [data[place] for place in places]
    for place, weights in zip(places, inverse.T, strict=True):
        data[place] = sum(weight * values for weight, values in zip(weights, seen, strict=True) if weight)
    return [f"The file's spillover matrix is applied to {len(places)} channels."]


def _parse(text: str) -> tuple[list[str], np.ndarray]:
    """A count, that many names, and then row by row the share of one channel's stain that each detector sees."""
    first, *rest = (part.strip() for part in text.split(","))
    count = int(first or 0)
    labels, numbers = rest[:count], list(filter(None, rest[count:]))
    if not numbers:  # some instruments list the channels alone
        return [], np.eye(0)
    if len(numbers) != count**2:
        raise ValueError(f"it has {len(numbers)} numbers for {count} channels")
    matrix = np.array(numbers, dtype=float).reshape(count, count)
    if not np.allclose(matrix.diagonal(), 1, atol=0.5):
        raise ValueError("its diagonal is not 1")
    return labels, matrix


def _place(label: str, detectors: list[str], stains: list[str]) -> int:
    """The channel that the matrix means, or -1. The standard wants $PnN; some instruments give $PnS, or n."""
    numbers = [str(index + 1) for index in range(len(detectors))]
    return next((names.index(label) for names in (detectors, stains, numbers) if label in names), -1)
