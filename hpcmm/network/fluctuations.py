"""The noise of few molecules, by the linear noise approximation and its first correction to the mean (Grima 2010).

Both are in proportion to the amount that one molecule makes, so they are worked out for an amount of 1.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

from hpcmm.network.derivative import rate_of_change
from hpcmm.network.formula import Formula, names_in, product, rewrite, total
from hpcmm.network.model import Network, Reaction

MOST_SPECIES = 12  # The equations grow with their square.


def can_fluctuate(network: Network, outputs: Sequence[Formula]) -> bool:
    return not network.events and len(_behind(network, outputs)) <= MOST_SPECIES


def with_fluctuations(network: Network, outputs: Sequence[Formula]) -> tuple[Network, list[Formula]]:
    """A larger network, and formulas in it: the shift in each output's mean, and then their covariances, row by row
    of the upper triangle. Cells start without either.
    """
    species = _behind(network, outputs)
    reactions = [r for r in network.reactions if r.changes.keys() & set(species)]
    rates = [network.expand(reaction.rate) for reaction in reactions]

    def slopes(formula: Formula) -> dict[str, Formula]:
        used = names_in(formula)
        found = {x: rate_of_change(formula, lambda name, x=x: float(name == x)) for x in species if x in used}  # type: ignore[misc]
        return {name: rewrite(slope, _finite_at_zero) for name, slope in found.items() if slope != 0.0}

    def covariance(first: str, second: str) -> str:
        return "covariance of {} and {}".format(*sorted((first, second)))

    def shift(formula: Formula) -> Formula:
        terms: list[Formula] = []
        for x, slope in slopes(formula).items():
            terms.append(("*", slope, f"shift of {x}"))
            terms += [("*", 0.5, bend, covariance(x, y)) for y, bend in slopes(slope).items()]
        return total(terms)

    def between(first: Formula, second: Formula) -> Formula:
        return total(
            [("*", a, b, covariance(x, y)) for x, a in slopes(first).items() for y, b in slopes(second).items()]
        )

    added, pairs = [], list(combinations_with_replacement(species, 2))
    for rate, reaction in zip(rates, reactions, strict=True):
        changes = {name: change for name, change in reaction.changes.items() if name in species}
        jumps = {covariance(x, y): changes[x] * changes[y] for x, y in pairs if x in changes and y in changes}
        added += [
            Reaction(_gross(rate), jumps),
            Reaction(shift(rate), {f"shift of {x}": n for x, n in changes.items()}),
        ]
        for y in species:
            added.append(Reaction(between(rate, y), {covariance(x, y): n * (1 + (x == y)) for x, n in changes.items()}))
    names = [*(f"shift of {x}" for x in species), *(covariance(*pair) for pair in pairs)]
    larger = replace(
        network,
        species=network.species | dict.fromkeys(names, 0.0),
        reactions=(*network.reactions, *(reaction for reaction in added if reaction.rate != 0.0)),
    )
    return larger, [*map(shift, outputs), *(between(*pair) for pair in combinations_with_replacement(outputs, 2))]


def _behind(network: Network, outputs: Sequence[Formula]) -> list[str]:
    """The species that change, and on which the outputs depend."""
    wanted = network.influences(outputs) & {name for reaction in network.reactions for name in reaction.changes}
    return [name for name in network.species if name in wanted]


def _finite_at_zero(part: tuple) -> Formula:
    """A Hill term may bend without bound at none of a species, whose variance is then none too."""
    return ("^", ("+", part[1], 1e-30), part[2]) if part[0] == "^" else part


def _gross(rate: Formula) -> Formula:
    """A reversible reaction is often written as one net rate, but both of its ways add noise."""
    if isinstance(rate, tuple) and rate[0] in ("+", "*"):
        return (total if rate[0] == "+" else product)([_gross(part) for part in rate[1:]])
    if isinstance(rate, tuple) and rate[0] == "/":
        return ("/", _gross(rate[1]), rate[2])
    return abs(rate) if isinstance(rate, float) else rate
