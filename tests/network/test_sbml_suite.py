"""Every eighth case of the SBML test suite; `benchmarks.sbml_suite` runs them all."""

import subprocess
import sys
import tarfile

from tests.conftest import ROOT


def test_no_case_is_wrong(outside, tmp_path):
    with tarfile.open(outside / "data" / "sbml_semantic_odd.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    cases = sorted(folder.name for folder in tmp_path.iterdir())[::8]
    command = [sys.executable, "-m", "benchmarks.sbml_suite", tmp_path, *cases]
    *others, counts = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    assert all(" refused " in line for line in others) and len(others) < 0.14 * len(cases), counts
