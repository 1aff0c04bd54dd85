"""What the names and formulas in a scenario mean in its model."""

from collections.abc import Collection

from hpcmm.errors import InputError, suggest
from hpcmm.network import Formula, Network, parse
from hpcmm.network.formula import substitute


def formula_of(network: Network, text: float | str, place: str, columns: Collection[str] = ()) -> Formula:
    """One of the model's names, whatever signs it holds, or else a formula of those and of `columns`."""
    formula = text if text in network.names else parse(text, place)
    network.require(substitute(formula, dict.fromkeys(columns, 0.0)), place)
    return formula


def settable(network: Network, name: str) -> str | None:
    """The parameter or species that `name` sets. An observable of one species stands for that species."""
    formula = network.expand(name)
    while isinstance(formula, tuple) and formula[:-1] in (("+",), ("*", 1.0)):
        formula = formula[-1]
    return formula if isinstance(formula, str) and (name in network.parameters or formula in network.species) else None


def target_of(network: Network, name: str, place: str) -> str:
    if target := settable(network, name):
        return target
    known = (other for other in network.names if settable(network, other))
    raise InputError(f"{place}: '{name}' is not a single species or a parameter. {suggest(name, known)}")


def respelled(network: Network, text: str) -> str:
    """The model's name for one in another letter case, or for a species' pattern. Other text stays as it is."""
    spellings = [*zip(network.names, network.names, strict=True), *network.labels.items()]
    found = {name for name, spelling in spellings if spelling.casefold() == text.casefold()}
    return found.pop() if len(found) == 1 and text not in network.names else text
