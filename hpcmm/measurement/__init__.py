"""Trajectories to features to log-likelihoods and simulated data; one file for each kind of data."""

from hpcmm.measurement.base import Data, Measurement, Options, Parameter, Values

# Loaded by name, so that a scenario pays only for the kinds that it uses.
KINDS = {
    "gaussian": "hpcmm.measurement.continuous:Continuous",
    "relative": "hpcmm.measurement.continuous:Relative",
    "ordinal": "hpcmm.measurement.ordinal:Ordinal",
    "nominal": "hpcmm.measurement.nominal:Nominal",
    "gaussian-process": "hpcmm.measurement.gaussian_process:GaussianProcess",
    "fraction": "hpcmm.measurement.fraction:Fraction",
    "event-times": "hpcmm.measurement.event_times:EventTimes",
    "snapshot": "hpcmm.measurement.snapshot:Snapshot",
}

__all__ = ["KINDS", "Data", "Measurement", "Options", "Parameter", "Values"]
