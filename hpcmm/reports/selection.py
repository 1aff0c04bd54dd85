"""What the page on a selection holds."""

from hpcmm.analysis.figures import selection
from hpcmm.diagnostics.verdict import Verdict
from hpcmm.reports.page import Block, Page
from hpcmm.scenario.selection import CRITERIA
from hpcmm.store import Tree
from hpcmm.store.tree import METADATA
from hpcmm.text import number


def selection_page(store: Tree) -> Page:
    with store.reading(METADATA):
        result = store.attributes["result"]
        headline, *findings = result["verdict"]
    next_step = "" if result["complete"] else "the bootstrap is unfinished; the same `hpcmm select` resumes it."
    good = bool(result["decisive"] and result["complete"] and result["fits_well"] is not False)
    facts = [
        ("Method", f"{result['method']}, decided by {CRITERIA[result['criterion']]}"),
        ("Resamples", f"{result['resamples']:,}"),
        ("Cells", ", ".join(f"{count:,}" for count in store.attributes["cells"])),
    ]
    fits = [["candidate", "cost", "chi-square", "df", *CRITERIA.values()]]
    estimates = [["candidate", "parameter", "estimate", "2.5%", "97.5%"]]
    for name, fit in result["candidates"].items():
        scores = [number(criterion["scores"][name], ".6g") for criterion in result["criteria"].values()]
        fits.append([name, *(number(fit.get(key)) for key in ("cost", "chi_square", "degrees_of_freedom")), *scores])
        for parameter, found in fit.get("estimates", {}).items():
            estimates.append([name, parameter, *(number(found[key]) for key in ("estimate", "lower", "upper"))])
    caption = "How far each candidate is behind the best; smaller is better. A criterion's choice is at zero."
    sections = {
        "Criteria": [
            Block(caption, "criteria", selection.plot_criteria(result, "scores")),
            Block("The fits and the scores themselves.", table=fits),
        ]
    }
    if result["resamples"]:
        caption = "The share of bootstrap resamples that each candidate wins. Blue is the choice on the data."
        sections["Probabilities"] = [Block(caption, "probabilities", selection.plot_criteria(result, "probabilities"))]
    caption = "Observed marginals, and those that the best candidates predict."
    sections["Data against fit"] = [Block(caption, "marginals", selection.plot_snapshots(store))]
    sections["Estimates"] = [Block("With 95% bootstrap intervals.", table=estimates)]
    title = f"Model selection: {store.path.absolute().name.removesuffix('.zarr')}"
    return Page(title, Verdict(headline, [*findings, *result["notes"]], next_step), good, facts, sections)
