"""What ordinal and nominal data share: declared categories, and a probability for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcmm.errors import InputError
from hpcmm.measurement.base import Measurement, Terms, Values

MAX_CATEGORIES = 100


class Categorical(Measurement):
    """Observations are indices into `labels`."""

    in_reading_units = False

    @property
    def labels(self) -> Sequence[Any]:
        declared = self.options.categories
        count = declared if isinstance(declared, int) else len(declared)
        if not 2 <= count <= MAX_CATEGORIES:
            raise InputError(f"{self.data.place}.categories: declare from 2 to {MAX_CATEGORIES} categories.")
        return range(count) if isinstance(declared, int) else declared

    @classmethod
    def words(cls, options: Any) -> list[str]:
        return [] if isinstance(options.categories, int) else list(map(str, options.categories))

    def read(self) -> np.ndarray:
        self.category_names = list(map(str, self.labels))
        codes = {_plain(label): code for code, label in enumerate(self.labels)}
        if len(codes) < len(self.labels):
            raise InputError(f"{self.data.place}.categories: two categories read alike. Name each once.")
        texts = self.data.rows.texts(self.options.value)
        observed = np.array([codes.get(_plain(text), np.nan) for text in texts.tolist()], dtype=float)
        declared = ", ".join(self.category_names)
        remedy = f"The declared categories are {declared}. Correct the cell, or `categories` in {self.data.place}."
        self.data.require(~np.isnan(observed) | (texts == ""), self.options.value, remedy)
        self.codes = np.nan_to_num(observed).astype(np.int64)
        return observed

    def log_probabilities(self, x: np.ndarray, p: Values) -> np.ndarray:
        """(batch, row, category) of being recorded."""
        raise NotImplementedError

    def pointwise(self, x: np.ndarray, p: Values) -> np.ndarray:
        return np.take_along_axis(self.log_probabilities(x, p), self.codes[None, :, None], axis=2)[..., 0]

    def information(self, x: np.ndarray, p: Values) -> Terms:
        return [(np.exp(self.log_probabilities(x, p) / 2), 4.0)]

    def noise_free(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        return np.exp(self.log_probabilities(x, p))

    def simulate(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        cumulative = np.exp(self.log_probabilities(x, p)).cumsum(axis=2)
        codes = (cumulative[..., :-1] < rng.random((*cumulative.shape[:2], 1))).sum(axis=2)
        return np.where(np.isnan(cumulative[..., -1]), np.nan, codes)

    def write(self, simulated: np.ndarray) -> dict[str, np.ndarray]:
        return {self.options.value: np.array(list(self.labels), dtype=object)[simulated.astype(int)]}

    def require_every_category(self) -> None:
        if absent := [name for code, name in enumerate(self.category_names) if code not in self.codes]:
            raise InputError(
                f"{self.data.place}: a classical fit needs every category to occur, and {', '.join(absent)} "
                "never does. Merge categories, or sample the posterior with `hpcmm run`."
            )


def _plain(label: Any) -> str | float:
    """The same for `2` and `2.0`, and for `Strong` and `strong`."""
    try:
        return float(str(label).replace(",", "."))
    except ValueError:
        return " ".join(str(label).casefold().split())
