"""Whether a narrow mode gets its true weight, and the evidence its true value, with default settings."""

import tempfile
import time

import hpcmm
from hpcmm.text import aligned
from tests.support.mixtures import BOX, LOG_EVIDENCE, mixture, narrow_draws


def main():
    rows = [["true share", "seed", "seconds", "converged", "found", "log evidence less the truth", "its error"]]
    for share in (0.01, 0.5, 0.99):
        for seed in (1, 2, 3):
            with tempfile.TemporaryDirectory() as folder:
                began = time.monotonic()
                run = hpcmm.sample(mixture(share), BOX, f"{folder}/run.zarr", batched=True, seed=seed, progress=False)
                seconds, found = time.monotonic() - began, run.summary()
                numbers = narrow_draws(run).mean(), found.log_evidence - LOG_EVIDENCE, found.log_evidence_error
                rows.append([share, seed, f"{seconds:.1f}", str(run.converged), *(f"{x:.3f}" for x in numbers)])
    print(aligned(rows))


if __name__ == "__main__":
    main()
