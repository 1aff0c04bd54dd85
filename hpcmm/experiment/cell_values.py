"""The one place that decides what each cell starts with. In order:

1. The condition's `set`, then its `scale`, then a row's `set` give the population's means.
2. Each cell multiplies what varies by its own factor. A formula sees the cell's own values of other names.
3. Initial amounts and other derived values follow from those.

A candidate in a selection has its ties, and then its `start`, in place of 1. Doses come last, in the solver.
"""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from hpcmm.network import Formula, Network
from hpcmm.network.formula import TIME, names_in, product, substitute

# Each layer's formulas see the values that those before it left.
Layers: TypeAlias = Sequence[Mapping[str, Formula]]


def factor_name(target: str) -> str:
    """Stands for a cell's value over the mean."""
    return f"factor of {target}"


def own_name(target: str) -> str:
    """Stands for a cell's value in a population's table."""
    return f"own {target}"


def derived_name(species: str) -> str:
    """Stands for the initial amount that the model derives from the final values."""
    return f"derived {species}"


def cell_values(
    network: Network,
    layers: Layers,
    start: float,
    varied: Sequence[str] = (),
    means: Mapping[str, Formula] | None = None,
) -> dict[str, Formula]:
    """What is set or varies, as formulas of parameters, of the names above and of any others in the layers.

    `means` has the mean of each varied name whose values come from a table, and not from the model.
    """
    tabled, settings = means or {}, dict[str, Formula]()

    def mean(name: str) -> Formula:
        if name in settings or name in tabled or name not in network.species:
            return settings.get(name, tabled.get(name, start if name == TIME else name))
        return derived(name)

    def value(name: str) -> Formula:
        if name in tabled and name not in settings:
            return own_name(name)
        return ("*", mean(name), factor_name(name)) if name in varied else mean(name)

    def derived(species: str) -> Formula:
        formula = network.expand(network.species[species])
        return substitute(formula, {name: value(name) for name in names_in(formula)})

    def setting(target: str, formula: Formula) -> Formula:
        names = names_in(formula)
        result = substitute(formula, {name: (mean if name == target else value)(name) for name in names})
        if target not in network.species or derived_name(target) in names_in(result):
            return result
        # An amount that is set outright still varies with the parameter that it is otherwise a multiple of.
        inherited = (name for name in _factors(network.initial_values[target]) if name in varied)
        seen = names_in(result)
        return product([result, *(factor_name(n) for n in inherited if not seen & {factor_name(n), own_name(n)})])

    def final(formula: Formula) -> Formula:
        late = {derived_name(s): s for s in settings if derived_name(s) in names_in(formula)}
        return substitute(formula, {name: tabled.get(s) or final(derived(s)) for name, s in late.items()})

    for layer in layers:
        settings |= {target: setting(target, formula) for target, formula in layer.items()}
    return {name: final(value(name)) for name in (*settings, *varied)}


def _factors(formula: Formula) -> list[str]:
    """The names that the formula is proportional to."""
    if not isinstance(formula, tuple):
        return [formula] if isinstance(formula, str) else []
    operands = formula[1:] if formula[0] == "*" else formula[1:2] if formula[0] == "/" else ()
    return [name for operand in operands for name in _factors(operand)]
