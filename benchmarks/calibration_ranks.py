"""Simulation-based calibration of each measurement model (Talts et al. 2018).

Parameters are drawn from the prior and data from the measurement model. If the likelihood, the simulation and the
sampler are all right, the truth's rank among posterior draws is uniform.
"""

import argparse

import numpy as np

from hpcmm.pool import limit_threads
from tests.support.ranks import (
    CASES,
    least_p_value,
    ranks_by_sampling,
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    count = 3 if parser.parse_args().quick else 100
    print("| measurement model | replicates | p of uniform ranks | truth in the 90% interval |\n|---|---|---|---|")
    with limit_threads(1):
        for seed, case in enumerate(CASES):
            ranks = ranks_by_sampling(case, count, seed)
            inside = (np.abs(ranks[:, :-1] - 0.5) < 0.45).mean()
            print(f"| {case} | {count} | {least_p_value(ranks):.2f} | {inside:.0%} |", flush=True)


if __name__ == "__main__":
    main()
