"""Trajectories to features to log-likelihoods and simulated data; one file for each kind of data."""

from hpcmm.measurement.base import Data, Measurement, Options, Parameter, Values

# Loaded by name, so that a scenario pays only for the kinds that it uses.
KINDS = {
    "gaussian": "hpcmm.measurement.kinds.continuous:Continuous",
    "relative": "hpcmm.measurement.kinds.continuous:Relative",
    "blot": "hpcmm.measurement.kinds.blot:Blot",
    "fold-change": "hpcmm.measurement.kinds.fold_change:FoldChange",
    "monotone": "hpcmm.measurement.kinds.monotone:Monotone",
    "comparison": "hpcmm.measurement.kinds.comparison:Comparison",
    "ordinal": "hpcmm.measurement.kinds.ordinal:Ordinal",
    "nominal": "hpcmm.measurement.kinds.nominal:Nominal",
    "gaussian-process": "hpcmm.measurement.kinds.gaussian_process:GaussianProcess",
    "fraction": "hpcmm.measurement.kinds.fraction:Fraction",
    "event-times": "hpcmm.measurement.kinds.event_times:EventTimes",
    "snapshot": "hpcmm.measurement.kinds.snapshot:SnapshotMoments",
}

__all__ = ["KINDS", "Data", "Measurement", "Options", "Parameter", "Values"]
