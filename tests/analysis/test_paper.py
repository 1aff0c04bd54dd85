import numpy as np
import pytest

import hpcmm
from hpcmm.store import RunStore
from tests.support.stores import near_nominal, write_store


@pytest.fixture
def paper(scenarios, monkeypatch):
    monkeypatch.syspath_prepend(scenarios / "aearm")
    return __import__("paper")


def test_draws_from_existing_stores(paper, tmp_path):
    factors = {"fluorescence": 1, "ordinal_fixed_a": 3, "nominal": 1, "viability": 1}
    for stem, factor in factors.items():
        problem = hpcmm.load(paper.FOLDER / f"{stem}.toml")
        draws = next(near_nominal(problem, 4 if stem == "nominal" else 40))
        draws[..., problem.names.index("kc0")] *= factor
        write_store(tmp_path / f"{stem}.zarr", problem, [draws], converged=stem == "fluorescence")
    assert paper.main([str(tmp_path), "--draw-only"]) == 0
    assert {file.name for file in tmp_path.glob("fig*")} == {f"fig{number}.png" for number in range(3, 8)}
    lines = (tmp_path / "results.md").read_text().splitlines()
    rows = {line.split("`")[1]: line.split(" | ") for line in lines if "`" in line}
    assert rows["fluorescence"][4] == "yes" and rows["fluorescence"][6].startswith("yes")
    assert rows["ordinal_fixed_a"][4].startswith("no: out at") and rows["ordinal_fixed_a"][6].startswith("**no**")
    assert rows["mixed"][2:7] == ["-", "26.5", "-", "-", "**not run**"]
    assert "| ground truth | 1 | -4 | 0 | peak_time, peak_rate, unrelated |" in lines
    area = hpcmm.predict(tmp_path / "fluorescence.zarr", "tBID")["area"].sel(source="posterior")
    assert np.isclose(float(rows["fluorescence"][2]), area.item(), atol=0.05)


def test_runs_and_resumes(paper, tmp_path):
    for steps in (10, 20):
        assert paper.main([str(tmp_path / "out"), "--only", "ic_disc", "--max-steps", str(steps)]) == 3
        assert RunStore(tmp_path / "out" / "ic_disc.zarr").status.steps == steps
    assert paper.main([str(tmp_path), "--draw-only"]) == 2


def test_submits(paper, tmp_path, capsys):
    options = ["--only", "ic_disc", "fluorescence", "--stop", "paper", "--max-time", "1800"]
    assert paper.main([str(tmp_path), "--submit", "--dry-run", *options]) == 0
    script = capsys.readouterr().out
    assert "--array" in script and "--stop paper" in script and "--time=30" in script
    assert str(tmp_path / "ic_disc.zarr") in script
