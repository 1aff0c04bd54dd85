import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def scenarios():
    return ROOT / "scenarios"


@pytest.fixture(scope="session")
def outside():
    """The folder with other people's `data/` and `reference/` values, which the project does not ship."""
    folder = Path(os.environ.get("HPCMM_OUTSIDE", ROOT.parent / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip("needs the published data; set HPCMM_OUTSIDE to a folder with data/ and reference/")
    return folder


@pytest.fixture(scope="session")
def cli():
    """Runs the real command in a process of its own."""

    def run(*arguments, env=None, cwd=None, timeout=600):
        return subprocess.run(
            [sys.executable, "-m", "hpcmm", *map(str, arguments)],
            capture_output=True,
            text=True,
            env={**os.environ, **(env or {})},
            cwd=cwd,
            timeout=timeout,
        )

    return run
