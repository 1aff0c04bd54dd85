"""Summaries, predictions, comparisons and reports, from a store alone."""

from hpcmm.analysis.diagnosis import Summary, summary
from hpcmm.analysis.stored import StoredRun, open_run

__all__ = ["StoredRun", "Summary", "open_run", "summary"]
