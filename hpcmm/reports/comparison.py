"""What the page on a comparison of runs holds."""

from hpcmm.analysis.comparison import Comparison
from hpcmm.analysis.figures import draws, predictions
from hpcmm.diagnostics.verdict import Verdict
from hpcmm.reports.page import Block, Page


def comparison_page(comparison: Comparison) -> Page:
    runs, tables = comparison.runs, comparison.tables()
    verdict = Verdict(f"{runs['converged'].sum()} of {len(runs)} runs converged.", comparison.notes, "")
    marginals, *diagnostics = (Block(f"{title}.", table=rows) for title, rows in tables.items())
    names = list(dict.fromkeys(name for run in comparison.stored.values() for name in run.names))
    figure = draws.plot_marginals(comparison.stored, names[: draws.MOST_MARGINALS])
    sections = {"Runs": diagnostics, "Time courses": []}
    if comparison.bands:
        bands = predictions.plot_bands_of_runs(comparison.bands)
        sections["Time courses"] = [Block("Medians and 95% bands.", "bands", bands), diagnostics.pop(0)]
    sections["Parameters"] = [Block("Each run's posterior.", "marginals", figure), marginals]
    good = runs["converged"].all() and all(group["agree"] for group in comparison.seeds)
    return Page("Comparison of runs", verdict, bool(good and not comparison.failed), [], sections, comparison.failed)
