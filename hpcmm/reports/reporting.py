"""`report`: the page on a store."""

import os

from hpcmm.analysis.comparison import Comparison
from hpcmm.analysis.stored import RunLike, open_run
from hpcmm.pool import Pool
from hpcmm.reports.calibration import calibration_page
from hpcmm.reports.comparison import comparison_page
from hpcmm.reports.page import Page, check_outputs
from hpcmm.reports.selection import selection_page
from hpcmm.store import Tree, store_kind


def report(
    path: RunLike | Comparison,
    out: str | os.PathLike | None = None,
    *,
    figures: str | os.PathLike | None = None,
    format: str = "svg",
    draws: int | None = None,
    trust_code: bool = False,
    pool: Pool | None = None,
) -> Page:
    """The report on a calibration, a selection, or what `compare` gave.

    Args:
        out: the HTML file to write.
        figures, format: a folder to save each figure to as well, as "svg", "png" or "pdf".
        draws: for predictions; by default 1,000, or fewer where a draw takes many cells.
    """
    check_outputs(out, figures, format)
    if isinstance(path, Comparison):
        page = comparison_page(path)
    elif store_kind(path) == "selection":
        page = selection_page(Tree(path, "selection"))
    else:
        page = calibration_page(open_run(path, trust_code), draws, pool)
    page.save(out, figures, format)
    return page
