import ctypes

import numpy as np
import pytest

from hpcmm.ode.codegen.kernel import Kernel, compile_program
from hpcmm.ode.codegen.program import Program
from hpcmm.ode.layout import LANES, TRY_STEP

SPECIAL = [0.0, 1.0, -1.0, 2.0, -3.0, 0.5, np.inf, np.nan, 5e-324, 1e-310, 1e308, 709.7, 710.0, -745.0, -800.0, -2.5]


def computed(operation, *columns):
    program = Program()
    result, *inputs = program.variables(1 + len(columns))
    program.begin("step")
    program.assign(result, program.compute(operation, *inputs))
    kernel = Kernel(compile_program(program, looped=False))
    memory = np.zeros((kernel.slots + 1) * LANES)
    work = memory[-memory.ctypes.data % (8 * LANES) // 8 :][: kernel.slots * LANES].reshape(-1, LANES)
    step, found = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(kernel.routines[TRY_STEP]), []
    for start in range(0, len(columns[0]), LANES):
        work[inputs] = [column[start : start + LANES] for column in columns]
        step(work.ctypes.data, None)
        found.append(work[result].copy())
    return np.concatenate(found)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["exp", "log"])
def test_exp_and_log_match_numpy(name):
    rng = np.random.default_rng(0)
    x = np.concatenate(
        [SPECIAL, rng.uniform(-750, 712, 4000), rng.normal(1, 0.3, 4000), 10 ** rng.uniform(-320, 308, 4000)]
    )
    np.testing.assert_allclose(computed(name, x), getattr(np, name)(x), rtol=6e-16, atol=5e-324)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_powers_match_numpy():
    rng = np.random.default_rng(0)
    x, p = (grid.ravel() for grid in np.meshgrid(SPECIAL, [0.0, 1.0, -1.0, 2.0, 3.0, -3.0, 0.5, -0.5, 2.7, np.nan]))
    np.testing.assert_allclose(computed("power", x, p), x**p, rtol=3e-13, atol=5e-324)
    x, p = 10 ** rng.uniform(-6, 6, 4000), rng.uniform(-5, 5, 4000)
    np.testing.assert_allclose(computed("power", x, p), x**p, rtol=3e-14)
