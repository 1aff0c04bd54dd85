"""A scenario file, its tables, priors, conditions and populations, as a batched log prior and log-likelihood."""

from hpcmm.problem.evaluation import evaluate, fit
from hpcmm.problem.priors import Prior, Priors
from hpcmm.problem.problem import Problem, build, load
from hpcmm.problem.simulation import simulate, synthesize

__all__ = ["Prior", "Priors", "Problem", "build", "evaluate", "fit", "load", "simulate", "synthesize"]
