from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest

from hpcmm.measurement import KINDS, Data
from hpcmm.tables import read_table


@pytest.fixture(scope="session")
def measurement():
    def make(kind, columns, features=1, fitted=None, group=None, declared=(), **options):
        table, kind = read_table(pd.DataFrame(columns)), resolve_name(KINDS[kind])
        fitted = np.ones(len(table), bool) if fitted is None else fitted
        group = np.arange(len(table)) if group is None else np.array(group)
        data = Data(table, "data.test", fitted, [f"f{i}" for i in range(features)], group, frozenset(declared))
        return kind(data, kind.Options(**options))

    return make


@pytest.fixture(scope="session")
def values():
    """One parameter set, as a batch of one."""
    return lambda **given: {name: np.array(value, dtype=float, ndmin=2) for name, value in given.items()}
