"""`report`: the page on a store."""

import os

from hpcmm.analysis.comparison import Comparison
from hpcmm.analysis.stored import RunLike, open_run
from hpcmm.optimization.result import BestFit, Profiles
from hpcmm.pool import Pool
from hpcmm.reports.calibration import calibration_page
from hpcmm.reports.comparison import comparison_page
from hpcmm.reports.optimization import best_fit_page, profiles_page
from hpcmm.reports.page import Page, check_outputs
from hpcmm.reports.selection import selection_page
from hpcmm.store import Tree, store_kind


def report(
    path: RunLike | Comparison | BestFit | Profiles,
    out: str | os.PathLike | None = None,
    *,
    figures: str | os.PathLike | None = None,
    format: str = "svg",
    draws: int | None = None,
    trust_code: bool = False,
    pool: Pool | None = None,
) -> Page:
    """The report on a calibration, a selection, or what `compare`, `optimize` or `profile` gave.

    Args:
        out: the HTML file to write.
        figures, format: a folder to save each figure to as well, as "svg", "png" or "pdf".
        draws: for predictions; by default 1,000, or fewer where a draw takes many cells.
    """
    check_outputs(out, figures, format)
    if isinstance(path, Comparison):
        page = comparison_page(path)
    elif isinstance(path, BestFit):
        page = best_fit_page(path, pool)
    elif isinstance(path, Profiles):
        page = profiles_page(path, pool)
    elif store_kind(path) == "selection":
        page = selection_page(Tree(path, "selection"))
    else:
        page = calibration_page(open_run(path, trust_code), draws, pool)
    page.save(out, figures, format)
    return page
