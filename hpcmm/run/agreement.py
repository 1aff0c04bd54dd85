"""Refuses a job whose ranks were given different work, as a task farm would give them."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

from hpcmm import __version__
from hpcmm.cluster import Exchange
from hpcmm.errors import InputError
from hpcmm.posterior.protocol import Posterior


def require_same_command(everyone: Exchange, command: str, out: str | os.PathLike | None, **options: Any) -> None:
    """The same options, by their names in Python, on every rank."""
    mine = {"the command": command, "hpcmm's version": __version__, "--out": out and os.path.abspath(out)}
    mine |= {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    _require_equal(everyone, mine)


def require_same_problem(everyone: Exchange, problem: Posterior) -> None:
    """The same posterior, by the rule for resuming a run: where the files lie does not matter."""
    if everyone.size > 1:
        _require_equal(everyone, {"rtol": problem.precision and problem.precision.rtol, **problem.sampler_options})
        bundle = problem.bundle()
        # Comparing is slow and a bundle may be large, while nearly always the bytes are the same.
        digests = everyone.gather([hashlib.sha256(bundle[name]).digest() for name in sorted(bundle)])
        if any(digest != digests[0] for digest in digests):
            _refuse(everyone, problem.differences(everyone.broadcast(bundle)))


def require_same_parts(everyone: Exchange, parts: Mapping[str, bytes]) -> None:
    first = everyone.broadcast(parts)
    _refuse(everyone, [f"the {name} changed" for name, content in parts.items() if content != first.get(name)])


def _require_equal(everyone: Exchange, mine: dict[str, Any]) -> None:
    first = everyone.broadcast(mine)
    names = [name for name in first | mine if first.get(name) != mine.get(name)]
    _refuse(everyone, [f"{name} was {first.get(name)} and is now {mine.get(name)}" for name in names])


def _refuse(everyone: Exchange, differences: list[str]) -> None:
    with everyone.refusing_together():
        if differences:
            listing = "".join(f"\n  {difference}" for difference in differences)
            raise InputError(
                f"The ranks of a job share one run, but compared with rank 0:{listing}\n"
                "Give every rank the same command. For several scenarios or seeds, `hpcmm submit` makes a job array."
            )
