"""Bayesian calibration and selection of reaction models on ordinary lab data."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Loaded on first use, so that a command pays only for the libraries that it needs.
_HOMES = {
    "InputError": "errors",
    "Simulator": "ode",
    "Measurement": "measurement",
    "ordinal_categories": "measurement.kinds.ordinal",
    "Problem": "posterior.problem",
    "load": "posterior.loading",
    "build": "posterior.loading",
    "evaluate": "problem.evaluation",
    "fit": "problem.evaluation",
    "simulate": "problem.simulation",
    "synthesize": "problem.simulation",
    "gradient": "problem.slopes",
    "fisher": "problem.slopes",
    "optimize": "run.optimization",
    "profile": "run.profiling",
    "calibrate": "run.calibration",
    "sample": "run.calibration",
    "select": "run.selection",
    "submit": "run.submission",
    "doctor": "onboarding.doctor",
    "init": "onboarding.scaffold",
    "check": "onboarding.checking",
    "open_run": "analysis",
    "summary": "analysis",
    "predict": "analysis",
    "compare": "analysis",
    "advise": "analysis",
    "report": "reports.reporting",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("analysis", "measurement", "network", "store"):  # The manual names these packages.
        return import_module(f"hpcmm.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'hpcmm' has no attribute {name!r}")
    return getattr(import_module(f"hpcmm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
