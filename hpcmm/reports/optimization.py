"""What the pages on a best fit and on profiles hold."""

from pathlib import Path

import numpy as np

from hpcmm.analysis.blocks import affordable_draws
from hpcmm.analysis.figures.optimization import MOST_PROFILES, plot_ends, plot_profiles
from hpcmm.analysis.predictive import data_at
from hpcmm.diagnostics.verdict import Verdict
from hpcmm.errors import InputError
from hpcmm.optimization.result import BestFit, Profiles
from hpcmm.pool import Pool
from hpcmm.reports.fits import add_fits
from hpcmm.reports.page import Block, Page


def best_fit_page(fit: BestFit, pool: Pool | None) -> Page:
    headline, *findings = fit.verdict()
    page = Page(f"Best fit: {_title(fit)}", Verdict(headline, findings, fit.next_step), fit.converged)
    _add_best_fit(page, fit, pool)
    return page


def profiles_page(profiles: Profiles, pool: Pool | None) -> Page:
    headline, *findings = profiles.verdict()
    page = Page(f"Profiles: {_title(profiles.best_fit)}", Verdict(headline, findings, ""), profiles.converged)
    if profiles.parameters:
        caption = (
            "The best fit with one parameter held at each value. The data allow the values at which the curve is above "
            "the dashed line. An orange curve does not cross it on both sides."
        )
        caption += f" The first {MOST_PROFILES} are shown." * (len(profiles.parameters) > MOST_PROFILES)
        intervals = Block(f"{100 * profiles.level:g}% intervals.", table=profiles.table())
        page.sections["Profiles"] = [Block(caption, "profiles", plot_profiles(profiles)), intervals]
    _add_best_fit(page, profiles.best_fit, pool)
    return page


def _title(fit: BestFit) -> str:
    return fit.problem.scenario.title or Path(fit.problem.name).name


def _add_best_fit(page: Page, fit: BestFit, pool: Pool | None) -> None:
    try:
        problem = fit.problem.with_precision(check="all").for_prediction()
        # Every draw is the best fit, so the bands show the measurements' noise alone.
        points = np.tile(list(fit.parameters.values()), (affordable_draws(problem), 1))
        add_fits(page, problem, data_at(problem, points, 0.95, 0, pool))
    except InputError as error:
        page.sections["Data against fit"] = [Block(f"Not shown. {error}")]
    estimates, optima = (Block(f"{title}.", table=rows) for title, rows in fit.tables().items())
    caption = "Where each search ended, the best first. A level stretch is an optimum that was found repeatedly."
    page.sections["Parameters"] = [estimates]
    page.sections["Searches"] = [Block(caption, "searches", plot_ends(fit)), optima]
