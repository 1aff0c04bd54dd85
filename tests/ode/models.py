from hpcmm.network import Network, Reaction, parse
from hpcmm.network.model import TriggeredEvent


def network(rates, start, events=(), **parameters):
    """One species for each right-hand side."""
    reactions = tuple(Reaction(parse(rate), {name: 1.0}) for name, rate in rates.items())
    return Network({name: parse(start[name]) for name in rates}, parameters, reactions, events=tuple(events))


def reactions(start, *flows, events=(), **parameters):
    """Each flow is (source or None, product or None, rate)."""
    found = [Reaction(parse(rate), {n: c for n, c in ((a, -1.0), (b, 1.0)) if n}) for a, b, rate in flows]
    return Network(
        {name: parse(value) for name, value in start.items()}, parameters, tuple(found), events=tuple(events)
    )


def when(trigger, delay=0.0, persistent=True, **assignments):
    values = {name: parse(text) for name, text in assignments.items()}
    return TriggeredEvent(parse(trigger), values, delay=parse(delay), persistent=persistent)
