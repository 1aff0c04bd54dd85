"""Make this folder's synthetic tables again: lay out each design, then let `hpcmm synthesize` fill it in."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import hpcmm
from hpcmm.tables import write_csv

FOLDER = Path(__file__).parent
SEED = 1


def fluorescence():
    """The noise is smallest before the switch and largest during it, as with real reporters."""
    minutes = np.arange(3, 337, 3)
    design = {"Time": minutes}
    for reporter, middle, width in (("IC-RP", 165, 50), ("EC-RP", 175, 30)):
        late = 1 / (1 + np.exp((middle - minutes) / 20))
        sd = 0.025 + 0.06 * late + 0.08 * np.exp(-(((minutes - middle) / width) ** 2))
        design[f"nrm_var_{reporter}"] = (sd**2).round(5)
    return design


def cell_fates():
    names = ["MOMP_sig_0", "USM1_0", "USM2_0", "USM3_0", "kc0"]
    s = np.sqrt(np.log1p(0.2**2))
    relative = np.exp(s * np.random.default_rng(SEED).standard_normal((len(names), 400)) - s**2 / 2).round(8)
    columns = {f"{name}_relative": column for name, column in zip(names, relative, strict=True)}
    return {"cell": range(400), "dose_ng_per_ml": np.repeat([10, 50], 200), "fate": "", **columns}


def viability():
    doses = [0, 0.5, 1, 2, 4, 8, 16, 32, 64, 128]
    rows = [(genotype, dose, "fit") for genotype in ("WT", "Low_Delta_FADD", "High_Delta_FADD") for dose in doses]
    rows += [(genotype, dose, "test") for genotype in ("WT", "TAT_Bid") for dose in (3, 12)]
    return pd.DataFrame(rows, columns=["genotype", "dose_ng_per_ml", "role"]).assign(sd_percent=4)


def comparisons():
    """Whether a tenth, a half or nearly all of a protein is cleaved, hour by hour; and what comes first."""
    levels = [("tBID", 4_000), ("tBID", 20_000), ("tBID", 36_000), ("cPARP", 500_000)]
    rows = [{"left": name, "right": level, "time": f"{hours} h"} for name, level in levels for hours in range(1, 6)]
    rows += [{"left": "tBID", "time": f"{hours} h", "right_condition": "low_dose"} for hours in (2, 3, 4)]
    rows += [{"left": "tBID", "right": 20_000, "time": "once", "left_condition": "low_dose"}]
    rows += [{"left": "tBID", "right": "cPARP", "time": "half_maximum", "read": "time"}]
    return pd.DataFrame(
        rows, columns=["left", "relation", "right", "time", "left_condition", "right_condition", "read"]
    )


# Scenario to its file and that file's design.
DESIGNS = {
    "fluorescence": ("fluorescence.csv", fluorescence()),
    **{
        f"ordinal_{every}s": (f"ordinal_{every}s.csv", {"time_s": range(0, 20160, every)})
        for every in (1500, 300, 180, 60)
    },
    "ic_disc": ("ic_disc.csv", {"time_s": range(0, 18001, 300)}),
    "comparisons": ("comparisons.csv", comparisons()),
    "nominal": ("cell_fates.csv", cell_fates()),
    "viability_fraction": ("viability.csv", viability()),
}


def main(out=FOLDER):
    with tempfile.TemporaryDirectory() as designs:
        for scenario, (file, design) in DESIGNS.items():
            pd.DataFrame(design).to_csv(Path(designs, file), index=False)
            tables = hpcmm.synthesize(FOLDER / f"{scenario}.toml", seed=SEED, data_dir=designs)
            write_csv(tables[file], Path(out, file))


if __name__ == "__main__":
    main()
