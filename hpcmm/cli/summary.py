import json
from typing import Annotated

import typer

from hpcmm.cli.options import Json, Store

TrustCode = Annotated[bool, typer.Option("--trust-code", help="Run Python code that the store holds.")]


def command(store: Store, as_json: Json = False, trust_code: TrustCode = False) -> None:
    """Print a run's estimates and diagnostics, with a verdict. The run may be live."""
    from hpcmm.analysis import summary
    from hpcmm.cluster.slurm import job_state

    result = summary(store, trust_code=trust_code, job_state=job_state)
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)
