"""Settles a run's settings, and refuses to resume a run of something else."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from hpcmm.analysis.rescoring import discrepancy
from hpcmm.diagnostics.convergence import RULES
from hpcmm.errors import InputError, warn
from hpcmm.posterior.protocol import Posterior
from hpcmm.sampler import Settings
from hpcmm.scenario.toml import validate
from hpcmm.store import RunStore, versions

_FREE_TO_CHANGE = ("stop", "max_steps")


def settle(posterior: Posterior, options: Mapping[str, Any], store: RunStore | None = None) -> Settings:
    """The scenario's settings, overridden by `options`, and checked against the run in `store`."""
    stated = validate(Settings, dict(posterior.sampler_options), f"{posterior.name}, sampler").model_dump()
    # What the first command overrode holds until a later one says otherwise.
    overridden = store.attributes.get("overridden", ()) if store else ()
    kept = {name: store.settings[name] for name in overridden if store and name not in _FREE_TO_CHANGE}
    try:
        settings = Settings(**stated | kept | dict(options))
    except ValidationError as error:
        first = error.errors()[0]
        option = str(first["loc"][0]).replace("_", "-")
        raise InputError(f"--{option} is {first['input']!r}. {first['msg']}.") from None
    if store:
        _require_same(posterior, settings, store)
    return settings


def is_finished(store: RunStore, settings: Settings, audit: bool) -> bool:
    """Whether the store has converged to this rule, or to a stricter one."""
    status, order = store.status, list(RULES)
    is_strict_enough = status.converged and order.index(status.rule) >= order.index(settings.stop)
    return is_strict_enough and (not audit or any(past["step"] == status.steps for past in status.audits))


def _require_same(posterior: Posterior, settings: Settings, store: RunStore) -> None:
    if "imported" in store.attributes:
        raise InputError(f"{store.path} holds imported draws, which cannot be resumed. Choose another --out.")
    if store.attributes["hpcmm_format"] < 2:
        raise InputError(
            f"{store.path} has store format 1. Resume it once with hpcmm 0.2.0, or give it as --start-from."
        )
    now, then = settings.model_dump(), Settings(**store.settings).model_dump()
    now["rtol"], then["rtol"] = posterior.precision and posterior.precision.rtol, store.attributes["rtol"]
    changes = posterior.differences(store.bundle()) or [
        f"{name} was {then[name]} and is now {value}"
        for name, value in now.items()
        if name not in _FREE_TO_CHANGE and value != then.get(name, value)
    ]
    if changes:
        listing = "".join(f"\n  {change}" for change in changes)
        raise InputError(
            f"{store.path} holds a different run:{listing}\nUndo the change to resume it, or choose another --out."
        )
    store.require_whole()
    if found := discrepancy(posterior, store):
        raise InputError(f"{store.path}: {found} To resume would mix two posteriors. Choose another --out.")
    for name, version in versions().items():
        if store.versions.get(name, version) != version:
            began = f"{store.path} began with {name} {store.versions[name]}, not {version}."
            warn(f"{began} Its draws may now differ from those of an unbroken run.")
