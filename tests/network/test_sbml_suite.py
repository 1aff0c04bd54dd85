"""Every eighth case of the SBML test suite."""

import tarfile

from tests.support.sbml_cases import RTOL, judge


def test_no_case_is_wrong(outside, tmp_path):
    with tarfile.open(outside / "data" / "sbml_semantic_odd.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    outcomes = {folder.name: judge(folder, RTOL)[0] for folder in sorted(tmp_path.iterdir())[::8]}
    others = {name: outcome for name, outcome in outcomes.items() if outcome != "right"}
    assert set(others.values()) <= {"refused"} and len(others) < 0.14 * len(outcomes), others
