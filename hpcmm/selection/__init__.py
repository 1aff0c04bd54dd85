"""Chooses among models from single-cell snapshots: GMM, densities, criteria and the bootstrap."""

from hpcmm.selection.bootstrap import bootstrap
from hpcmm.selection.fit_search import first_fits
from hpcmm.selection.fitter import Fitter, Outcome
from hpcmm.selection.result import Selection
from hpcmm.selection.study import Study, load_study
from hpcmm.selection.verdict import conclude

__all__ = ["Fitter", "Outcome", "Selection", "Study", "bootstrap", "conclude", "first_fits", "load_study"]
