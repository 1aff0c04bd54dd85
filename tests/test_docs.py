import inspect
import re
import runpy
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import pytest

import hpcmm
import hpcmm.analysis
from hpcmm.measurement import KINDS
from hpcmm.measurement.features.reader import LANDMARKS
from hpcmm.priors.families import FAMILIES
from hpcmm.sampler import Settings
from hpcmm.scenario import schema as scenario
from hpcmm.scenario.toml import Strict, keys_of

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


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


def test_the_example_of_an_own_likelihood_converges(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "decay.py").write_text(blocks(DOCS / "own-likelihood.md", "python")[0])
    run = runpy.run_path("decay.py")["run"]
    assert run.converged
    assert float(run.posterior["k"].median()) == pytest.approx(0.34, abs=0.02)


def paths_in(page):
    """Each `hpcmm.x.y`, and each name that a `from hpcmm... import` line takes."""
    text = page.read_text()
    imports = re.findall(r"from (hpcmm[\w.]*) import (\w+(?:, \w+)*)", text)
    imported = {f"{module}.{name}" for module, names in imports for name in names.split(", ")}
    return imported | set(re.findall(r"\bhpcmm(?:\.\w+)+", text))


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_import_paths_resolve(page):
    for path in paths_in(page):
        resolve_name(path)


def test_the_python_reference_has_every_public_name_and_every_path_of_the_manual():
    wanted = {f"hpcmm.{name}" for name in hpcmm.__all__}
    wanted |= {f"hpcmm.analysis.{name}" for name in hpcmm.analysis.__all__ if name not in hpcmm.__all__}
    wanted |= {path for page in PAGES for path in paths_in(page) if not inspect.ismodule(resolve_name(path))}
    assert wanted <= paths_in(DOCS / "python.md")


def test_the_python_reference_has_the_true_arguments():
    """It may leave out a function's last optional ones."""
    signatures = re.findall(r"`(hpcmm[\w.]+)\(([^`]*)\)`", (DOCS / "python.md").read_text())
    assert len(signatures) > len(hpcmm.__all__)
    for path, arguments in signatures:
        shown, true = (
            [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]
            for function in (eval(f"lambda {' '.join(arguments.split())}: 0"), resolve_name(path))  # noqa: S307
        )
        assert shown == true[: len(shown)], path
        assert all(default is not inspect.Parameter.empty for _, _, default in true[len(shown) :]), path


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
