"""What a fit allows for, in numbers and in words."""

from typing import Any

import numpy as np

from hpcmm.selection.gmm import Fit
from hpcmm.selection.nuisances import ALL, RANDOM, Nuisances

_WORDS = {
    "tube gain": "gains that differ between tubes by about {:.0%}, most for {}",
    "shift": "rates that differ between replicates by about {:.0%}, most for {}",
    "stain": "a gain of {:.3g} in {}",
    "background": "a background of {:.3g} in {}",
    "scatter": "a background noise of {:.3g} in {}",
    "counting": "counting noise, at {:.3g} a count, in {}",
    "doublets": "{:.1%} doublets",
    "variation": "a cv of {:.0%} between cells in {}",
    "enzyme": "a cv of {:.0%} between cells that {} share, as by one enzyme",
    "still": "{:.1%} of cells that do not change",
    "lacking": "{:.1%} of cells without {}",
    "molecules": "the noise of few molecules, at an amount of {:.3g} each",
}


def allowed_for(nuisances: Nuisances, fit: Fit) -> list[dict[str, Any]]:
    """Each has a `kind`, a `size`, and what it is `of`."""
    found, terms, values = [], nuisances.terms, fit.point[nuisances.rates :]
    free, kinds = fit.allowance.free[nuisances.rates :], nuisances.kinds[nuisances.rates :]
    for kind in RANDOM:
        if (own := free & (kinds == kind)).any():
            spread = 1 / fit.allowance.precision[nuisances.rates :][own][0]
            found.append({"kind": kind, "size": float(spread), "of": terms[np.abs(values * own).argmax()].name})
    for index in np.flatnonzero(free & (nuisances.prices[nuisances.rates :] > 0) & (values != 0)):
        (kind, place, unit, name), value = terms[index], values[index]
        cv = np.sqrt(np.expm1(abs(value)))
        size = {"stain": np.exp(value), "scatter": np.sqrt(abs(unit * value)), "variation": cv, "enzyme": cv}
        everything = "every fitted rate and unmeasured amount" if kind == "variation" else "every column"
        found.append(
            {"kind": kind, "size": float(size.get(kind, unit * value)), "of": everything if place == ALL else name}
        )
    return found


def in_words(found: list[dict[str, Any]]) -> str:
    return "; ".join(_WORDS[one["kind"]].format(one["size"], one["of"]) for one in found)
