"""A prior whose arguments are other parameters.

Its coordinate is the normal score of the value under that prior, which is standard normal whatever the arguments are.
So coordinates stay independent under the prior, and there is no funnel where a spread nears zero
(Papaspiliopoulos, Roberts and Sköld 2007).
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from hpcmm.priors.families import with_arguments
from hpcmm.priors.shapes import LINEAR, NORMAL, SHAPES, Prior, log_shape

SCORE = Prior("", LINEAR, NORMAL)
_NEAREST = 1e-15  # to either end of a distribution


class Conditional:
    """The `members` share one such prior, whose arguments are the `parents`. Both are places among the `names`.

    Methods take (n, member) scores or natural values, and the (n, parent) natural values of the arguments.
    """

    def __init__(self, given: Mapping[str, float | str], members: Sequence[int], names: Sequence[str]) -> None:
        self._given, self.members = given, np.array(members)
        self._keys = [key for key, argument in given.items() if key != "prior" and isinstance(argument, str)]
        self.parents = np.array([names.index(str(given[key])) for key in self._keys])
        self._is_plain_normal = (
            not given.keys() & {"lower", "upper"} and self._prior(np.ones((1, len(self._keys)))).form == NORMAL
        )

    @np.errstate(all="ignore")
    def natural(self, scores: np.ndarray, arguments: np.ndarray) -> np.ndarray:
        prior = self._prior(arguments)
        if self._is_plain_normal:
            return prior.to_natural(prior.shift + prior.stretch * scores)
        low, high = map(prior.share_below, prior.bounds)
        z = SHAPES[prior.form][1]((low + (high - low) * ndtr(scores)).clip(_NEAREST, 1 - _NEAREST), prior.shape)
        return np.clip(prior.to_natural(prior.shift + prior.stretch * z), prior.lower, prior.upper)

    @np.errstate(all="ignore")
    def scores(self, values: np.ndarray, arguments: np.ndarray) -> np.ndarray:
        """NaN for a value that the prior rules out."""
        prior = self._prior(arguments)
        if self._is_plain_normal:
            return (prior.from_natural(values) - prior.shift) / prior.stretch
        low, high = map(prior.share_below, prior.bounds)
        shares = (prior.share_below(prior.from_natural(values)) - low) / (high - low)
        return np.where((prior.lower <= values) & (values <= prior.upper), ndtri(shares), np.nan)

    @np.errstate(all="ignore")
    def log_slopes(self, scores: np.ndarray, values: np.ndarray, arguments: np.ndarray) -> np.ndarray:
        """(n,) summed over the members, of each value by its score."""
        points = (prior := self._prior(arguments)).from_natural(values)
        own = log_shape(prior.form, (points - prior.shift) / prior.stretch, prior.shape) + prior.log_constant
        return (log_shape(NORMAL, scores, 1) + SCORE.log_constant - own + prior.log_slope(points)).sum(axis=1)

    def _prior(self, arguments: np.ndarray) -> Prior:
        columns = {key: arguments.take([place], axis=1) for place, key in enumerate(self._keys)}
        return with_arguments({**self._given, **columns})
