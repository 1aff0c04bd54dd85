"""Switches that would chatter, because the rates on both sides push their argument back to zero.

That is how a substrate stays used up while a little flows in. The solution then slides along the switch, with the
blend of both sides' rates that keeps the argument where it is (Filippov). The share of the upper side is one more
species, which a stiff rate drives to that blend.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcmm.network.derivative import rate_of_change
from hpcmm.network.formula import TIME, Formula, difference, evaluate, names_in, substitute, total
from hpcmm.ode.switches import CLOCK, Watch

_MOST_IN_A_RATE = 4  # each doubles the rate's formula
_RESPONSE = 1e-12  # the time that the share takes to follow, as a part of the stretch

Reaction = tuple[Formula, Mapping[str, float]]


@dataclass(frozen=True)
class SlidingMode:
    """While it slides, the parameter `gain` is above zero and the side is -1. `drift` is the argument's rate."""

    side: str
    drift: Formula = 0.0

    @property
    def share(self) -> str:
        return f"share of {self.side}"

    @property
    def gain(self) -> str:
        return f"gain of {self.side}"

    @property
    def reaction(self) -> Reaction:
        return ("if", self.gain, ("*", self.gain, self.drift), 0.0), {self.share: 1.0}

    def decide(self, known: Mapping[str, Any], cells: np.ndarray, span: np.ndarray) -> None:
        """For cells that are on the switch: start, go on or stop sliding. It writes into the arrays of `known`."""
        below, above = (evaluate(self.drift, {**known, self.gain: 0.0, self.side: side}) for side in (-1.0, 1.0))
        slides = (below > 0) & (above < 0)
        side = np.where(slides | (below <= 0), -1.0, 1.0)
        np.copyto(known[self.side], side, where=cells & (slides | (known[self.gain] > 0)))
        with np.errstate(all="ignore"):
            for name, numerator in ((self.share, below), (self.gain, 1 / (_RESPONSE * span))):
                np.copyto(known[name], np.where(slides, np.divide(numerator, below - above), 0.0), where=cells)


def with_sliding(
    reactions: Sequence[Reaction], watches: Sequence[Watch], jumping: Collection[str]
) -> tuple[list[Reaction], list[SlidingMode]]:
    """The reactions with blended rates and those of the shares; and the switches that act on their own argument."""
    arguments = {watch.side: watch.argument for watch in watches if watch.side in jumping and not watch.counts}
    if not arguments:
        return list(reactions), []
    sides = [names_in(rate) & arguments.keys() for rate, _ in reactions]
    acting = {
        side
        for own, (_, changes) in zip(sides, reactions, strict=True)
        for side in own
        if names_in(arguments[side]) & changes.keys()
    }
    acting -= {side for own in sides if len(own & acting) > _MOST_IN_A_RATE for side in own}
    blended = [
        (_blend(rate, sorted(own & acting)), changes) for own, (rate, changes) in zip(sides, reactions, strict=True)
    ]

    def rate_of(name: str) -> Formula:
        terms: list[Formula] = [("*", changes[name], rate) for rate, changes in blended if name in changes]
        return CLOCK if name == TIME else total(terms)

    slides = [
        SlidingMode(side, rate_of_change(argument, rate_of)) for side, argument in arguments.items() if side in acting
    ]
    return blended + [slide.reaction for slide in slides], slides


def _blend(rate: Formula, sides: Sequence[str]) -> Formula:
    for slide in map(SlidingMode, sides):
        rise = ("*", slide.share, difference(substitute(rate, {slide.side: 1.0}), rate))
        rate = ("+", rate, ("if", slide.gain, rise, 0.0))
    return rate
