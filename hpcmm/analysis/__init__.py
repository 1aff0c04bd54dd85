"""Summaries, predictions and comparisons, from a store alone.

Matplotlib, xarray, pandas and ArviZ are imported where they are used, so that a summary starts quickly.
"""

from hpcmm.analysis.advice import advise
from hpcmm.analysis.bands import predict
from hpcmm.analysis.comparison import Comparison, compare
from hpcmm.analysis.densities import Densities
from hpcmm.analysis.diagnosis import Summary, summary
from hpcmm.analysis.doses import predict_doses
from hpcmm.analysis.leave_one_out import Loo, loo
from hpcmm.analysis.marginal_likelihood import evidence
from hpcmm.analysis.predictive import predict_data
from hpcmm.analysis.pydream import import_pydream
from hpcmm.analysis.saving import save_prediction
from hpcmm.analysis.stored import StoredRun, open_run
from hpcmm.diagnostics.evidence import Evidence

__all__ = [
    "Comparison",
    "Densities",
    "Evidence",
    "Loo",
    "StoredRun",
    "Summary",
    "advise",
    "compare",
    "evidence",
    "import_pydream",
    "loo",
    "open_run",
    "predict",
    "predict_data",
    "predict_doses",
    "save_prediction",
    "summary",
]
