"""What the page on a selection holds."""

from hpcmm.analysis.figures.selection import plot_criteria, plot_snapshots
from hpcmm.diagnostics.verdict import Verdict
from hpcmm.reports.page import Block, Page
from hpcmm.scenario.selection import CRITERIA
from hpcmm.selection.result import KEY, Selection
from hpcmm.store import Tree
from hpcmm.store.tree import METADATA


def selection_page(store: Tree) -> Page:
    with store.reading(METADATA):
        result = store.attributes["result"]
        headline, *findings = result["verdict"]
        ranking, estimates = Selection(**result).tables()
    next_step = "" if result["complete"] else "the bootstrap is unfinished; the same `hpcmm select` resumes it."
    good = bool(result["decisive"] and result["complete"] and result["fits_well"] is not False)
    facts = [
        ("Method", f"{result['method']}, decided by {CRITERIA[result['criterion']]}"),
        ("Resamples", f"{result['resamples']:,}"),
        ("Cells", ", ".join(f"{count:,}" for count in store.attributes["cells"])),
    ]
    caption = "How far each candidate is behind the best; smaller is better. A criterion's choice is at zero."
    sections = {"Criteria": [Block(caption, "criteria", plot_criteria(result, "scores")), Block(KEY, table=ranking)]}
    if result["resamples"]:
        caption = "The share of bootstrap resamples that each candidate wins. Blue is the choice on the data."
        sections["Probabilities"] = [Block(caption, "probabilities", plot_criteria(result, "probabilities"))]
    caption = "Observed marginals, and those that the best candidates predict."
    sections["Data against fit"] = [Block(caption, "marginals", plot_snapshots(store))]
    sections["Estimates"] = [Block("With 95% bootstrap intervals.", table=estimates)]
    title = f"Model selection: {store.path.absolute().name.removesuffix('.zarr')}"
    return Page(title, Verdict(headline, [*findings, *result["notes"]], next_step), good, facts, sections)
