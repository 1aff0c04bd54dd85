"""Whether a run can be trusted: convergence, audits and the verdict."""
