"""Does the best suggestion of `advise` narrow tBID more than the worst, once it is measured?

The apoptosis model is calibrated to its sparsest blots. Each suggestion's measurement is then made up at the
ground truth and added, and the model is calibrated anew. Only observables of the apoptosis pathway compete,
since the worst of all would be a signal that has nothing to do with tBID.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import hpcmm
from hpcmm.scenario.toml import read_toml

SCENARIO = Path(__file__).parent.parent / "scenarios" / "aearm" / "ordinal_1500s.toml"
CANDIDATES = ["tBID", "cPARP", "IC_DISC"]


def scenario(sampler, suggestion=None):
    content = read_toml(SCENARIO) | {"model": SCENARIO.with_name("model.py"), "sampler": sampler}
    if suggestion is not None:
        design = pd.DataFrame({"time": [suggestion.time], "sd": [suggestion.sd]})
        added = {"time": "time", "sd_column": "sd", "observable": suggestion.observable, "normalize": "min-max"}
        made = hpcmm.synthesize(content | {"data": {"added": added | {"file": design}}}, seed=1)
        content["data"]["added"] = added | {"file": made["added.csv"]}
    return hpcmm.load(content, data_dir=SCENARIO.parent)


def spread(run):
    """The rms standard deviation of normalised tBID over the grid, and its band's area."""
    found = hpcmm.predict(run, "tBID", normalize=True, prior=False, keep_draws=True, draws=4000).squeeze()
    return float(np.sqrt(found["courses"].var("draw").mean())), float(found["area"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--stop", default="default")
    parser.add_argument("--out", type=Path, help="keep the stores here, and resume from them")
    options = parser.parse_args()
    sampler = {"warmup": 200, "max_steps": 900, "temperatures": 4} if options.quick else {}
    with tempfile.TemporaryDirectory() as scratch:

        def calibrate(name, suggestion=None):
            store = Path(options.out or scratch, f"{name}.zarr")
            return hpcmm.calibrate(scenario(sampler, suggestion), store, stop=options.stop, progress=False)

        base = calibrate("base")
        ranking = hpcmm.advise(base, "tBID", normalize=True, candidates=CANDIDATES, relative=True)
        print("| added | expected narrowing | rms spread | found narrowing | area | converged | R-hat | ESS |")
        print("|---|---|---|---|---|---|---|---|")
        before = spread(base)[0]
        for name, suggestion in (("nothing", None), ("best", ranking.iloc[0]), ("worst", ranking.iloc[-1])):
            run, expected = base, "-"
            if suggestion is not None:
                what = f"{suggestion.observable} at {suggestion.time:,.0f} s"
                run = calibrate(f"{suggestion.observable}-{suggestion.time:.0f}", suggestion)
                name, expected = f"{name}: {what}", f"{suggestion.narrowing:.0%}"
            (rms, area), found = spread(run), hpcmm.summary(run)
            print(
                f"| {name} | {expected} | {rms:.4f} | {1 - rms / before:.0%} | {area:.1f} | "
                f"{'yes' if run.converged else 'no'} | {found.max_rhat:.3f} | {found.min_ess:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
