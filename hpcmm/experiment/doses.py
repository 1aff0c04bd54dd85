"""What a change of a parameter during a run does to the amounts that the model derives from it."""

from collections.abc import Mapping
from functools import cached_property

from hpcmm.network import Formula, Network
from hpcmm.network.formula import difference, names_in, substitute


class Doses:
    def __init__(self, network: Network) -> None:
        self._network = network

    def assignments(self, new: Mapping[str, Formula], added: Mapping[str, Formula]) -> dict[str, Formula]:
        """What the solver must assign, to set some parameters and species and then add to some."""
        changes = direct(new, added)
        dosed = {
            s: some for s, sources in self._sources.items() if s not in changes and (some := sources & changes.keys())
        }
        for species, some in dosed.items():
            initial = self._network.initial_values[species]
            after = substitute(initial, {name: changes[name] for name in some})
            if some & new.keys():
                changes[species] = after
            else:
                changes[species] = (
                    "+",
                    species,
                    added[str(initial)] if initial in added else difference(after, initial),
                )
        # A parameter that only gives an amount keeps its value, so that a later dose can name it again.
        standing_in = set().union(*dosed.values()) - self._in_use
        return {name: formula for name, formula in changes.items() if name not in standing_in}

    @cached_property
    def _sources(self) -> dict[str, set[str]]:
        """For each species, the parameters whose change is a dose of it.

        A rate constant or a volume is none, though an initial amount such as `synthesis / decay` may use it.
        """
        network = self._network
        moving = {name for reaction in network.reactions for name in reaction.changes}
        volumes = names_in(network.expand(("+", *network.volumes)))
        in_rates = names_in(network.expand(("+", *(reaction.rate for reaction in network.reactions))))
        sources = {}
        for species, formula in network.species.items():
            names = names_in(network.expand(formula))
            is_derived = species not in moving and names <= network.parameters.keys()
            found = names if is_derived else names_in(network.initial_values[species]) - in_rates
            sources[species] = (found & network.parameters.keys()) - volumes
        return sources

    @cached_property
    def _in_use(self) -> set[str]:
        network = self._network
        uses = [*(reaction.rate for reaction in network.reactions), *network.expressions.values()]
        uses += [event.inputs(name) for event in network.events for name in event.assignments]
        return names_in(("+", *uses, *(formula for formula in network.species.values() if isinstance(formula, tuple))))


def direct(new: Mapping[str, Formula], added: Mapping[str, Formula]) -> dict[str, Formula]:
    """The assignments to the named targets alone."""
    return {**new, **{name: ("+", new.get(name, name), amount) for name, amount in added.items()}}
