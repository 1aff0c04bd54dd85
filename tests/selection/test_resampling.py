import numpy as np

from hpcmm.pool import LocalPool, limit_threads
from hpcmm.run import resampling
from hpcmm.selection import bootstrap, first_fits, load_study


def test_processes_give_the_resamples_that_threads_do(scenario, monkeypatch):
    fitter, shared, refitted = first_fits(load_study(scenario(resamples=9)), LocalPool()), [], resampling._refitted
    monkeypatch.setattr(resampling, "_WORTH_PROCESSES_SECONDS", 0)
    monkeypatch.setattr(resampling, "_refitted", lambda *given: shared.append(given[-1]) or refitted(*given))
    found = []
    with limit_threads(2):
        for outcome in resampling.local_bootstrap(fitter, range(100_000)):
            found.append(outcome)
            if shared and len(found) == shared[0].stop:
                break
    numbers = shared[0][:4]
    for number, expected in zip(numbers, bootstrap(fitter, LocalPool(), numbers), strict=True):
        np.testing.assert_equal(vars(found[number]), vars(expected))
