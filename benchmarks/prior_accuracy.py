"""How often the default settings are wrong on draws from the paper's prior, against SciPy's LSODA."""

import argparse

import numpy as np

from tests.support.lsoda import compare_on_prior_draws


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    count = 20 if parser.parse_args().quick else 300
    print("| seed | draws | failed | over 2% off | over 20% off | median error |\n|---|---|---|---|---|---|")
    for seed in range(3):
        failed, found = compare_on_prior_draws(count, seed)
        print(
            f"| {seed} | {count} | {failed} | {(found > 0.02).sum()} | {(found > 0.2).sum()} | {np.median(found):.1e} |"
        )


if __name__ == "__main__":
    main()
