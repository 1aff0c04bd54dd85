"""The sampler's options. A scenario may also give them under PyDREAM's names."""

from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field


def _option(default: Any, name: str, other_name: str, **limits: Any) -> Any:
    return Field(default, validation_alias=AliasChoices(name, other_name), **limits)


class Settings(BaseModel):
    """An option left at None chooses itself. `stop`, `max_steps` and `seed` are for whoever drives the run."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    chains: int = _option(4, "chains", "nchains", ge=2, le=4096)
    tempered: bool = True
    temperatures: int | None = Field(None, ge=3, le=200)
    surrogate: bool = _option(True, "surrogate", "detours")
    warmup: int | None = _option(None, "warmup", "crossover_burnin", ge=0)
    thin: int | None = Field(None, ge=1)

    stop: Literal["paper", "default", "strict"] = "default"
    max_steps: int = _option(5_000_000, "max_steps", "niterations", ge=1)
    seed: int = Field(0, ge=0)

    crossovers: int | None = _option(None, "crossovers", "nCR", ge=1, le=1000)
    adapt_crossover: bool = True
    gamma_levels: int = Field(1, ge=1, le=30)
    adapt_gamma: bool = True
    p_gamma_unity: float | None = Field(None, ge=0, le=1)
    pairs: int = _option(1, "pairs", "DEpairs", ge=1, le=10)
    snooker: float | None = Field(None, ge=0, le=1)
    jitter: float = _option(0.05, "jitter", "lamb", ge=0, lt=1)
    noise: float = _option(1e-12, "noise", "zeta", ge=0)
    archive_seeds: int | None = _option(None, "archive_seeds", "nseedchains", ge=4, le=100_000)
    history_thin: int | None = Field(None, ge=1, le=1000)
