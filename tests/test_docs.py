import re
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import pytest

import hpcmm
from hpcmm.measurement import KINDS
from hpcmm.measurement.features.reader import LANDMARKS
from hpcmm.priors.families import FAMILIES
from hpcmm.sampler import Settings
from hpcmm.scenario import schema as scenario
from hpcmm.scenario.toml import Strict, keys_of

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page", [DOCS / "scenario.md", *(p for p in DOCS.glob("data/*.md") if p.stem != "snapshots")], ids=lambda p: p.stem
)
def test_the_example_scores_and_simulates(page, tmp_path, monkeypatch):
    content = tomllib.loads("\n".join(blocks(page, "toml"))) | {"model": ROOT / "scenarios/aearm/model.py"}
    (data,) = content["data"].values()
    (tmp_path / data["file"]).write_text(*blocks(page, "csv"))
    (tmp_path / "counts.py").write_text("".join(blocks(page, "python")))
    monkeypatch.chdir(tmp_path)
    assert hpcmm.evaluate(content).status[0] == "ok"
    hpcmm.synthesize(content, "made")
    assert hpcmm.evaluate(content, data_dir="made").status[0] == "ok"


def test_the_reference_names_every_key():
    text = "".join(page.read_text() for page in (DOCS / "scenario.md", DOCS / "sampler.md", *DOCS.glob("data/*.md")))
    schemas = [item for item in vars(scenario).values() if isinstance(item, type) and issubclass(item, Strict)]
    schemas += [Settings, *(resolve_name(kind).Options for kind in KINDS.values())]
    named = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", text))))
    assert {key for schema in schemas for key in keys_of(schema)} | {*LANDMARKS, *FAMILIES, *KINDS} <= named


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
