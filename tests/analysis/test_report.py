import json
import os
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import hpcmm
from tests.support.stores import write_store

BROWSER = os.environ.get("HPCMM_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def written(every_kind, tmp_path_factory):
    out = tmp_path_factory.mktemp("page") / "report.html"
    return hpcmm.report(every_kind, out, draws=60), out


def test_every_kind_has_its_figures(written):
    page, out = written
    fits = {f"fit-{name}" for name in ("held", "_blot", "fate", "process", "counts", "deaths", "flow")}
    models = {"categories-_blot", "weights-fate", "weights-process", "boundary-fate"}
    doses = {"doses-fate", "doses-process", "doses-counts"}
    assert fits | models | doses | {"bands", "marginals", "correlations", "traces"} <= page.figures.keys()
    text = Parsed(out.read_text()).text
    assert text.index("Not converged") < text.index("Data against fit")
    assert "held-out rows" in text and "Not shown" not in text and "poorer" not in text


def test_a_poor_fit_is_in_the_verdict(line, tmp_path):
    page = hpcmm.report(write_store(tmp_path / "off.zarr", line.problem(), [line.draws(200) + 1], converged=True))
    assert "fit to y is poorer" in page.verdict.findings[0] and not page.good
    assert str(tmp_path) not in str(page.verdict)


def test_axes_are_labelled(written):
    for name, figure in written[0].figures.items():
        panels = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
        assert all(ax.get_xlabel() for ax in panels) and panels[0].get_ylabel(), name
    assert written[0].figures["bands"].axes[0].get_xlabel() == "time (h)"
    assert written[0].figures["doses-counts"].axes[0].get_xlabel() == "dose (nM)"


def test_names_stay_text_and_nothing_is_fetched(written):
    parsed = Parsed(written[1].read_text())
    assert not parsed.tags & {"script", "iframe"} and "</title><script>alert(2)</script>" in parsed.text
    assert "<script>alert(1)</script>:" in parsed.text
    assert all(link.startswith(("data:", "#")) for link in parsed.links)


@pytest.mark.skipif(not BROWSER, reason="needs Chromium on PATH, or its path in HPCMM_CHROMIUM")
def test_in_a_browser(written, tmp_path):
    def visit(page):
        """The console's messages, and the addresses that the page itself asked for."""
        log = tmp_path / "network.json"
        flags = [*OFFLINE.split(), "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        flags += [f"--user-data-dir={tmp_path / page.stem}", f"--log-net-log={log}", "--enable-logging=stderr"]
        command = [BROWSER, "--headless", "--disable-gpu", *flags, "--dump-dom", page.as_uri()]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        assert "<img" in done.stdout
        events = [event.get("params", {}) for event in json.loads(log.read_text())["events"]]
        asked = {event["url"] for event in events if event.get("initiator") == "null"}
        return [line for line in done.stderr.splitlines() if "CONSOLE" in line], asked

    (control := tmp_path / "control.html").write_text('<img src="http://page.invalid/"><script>x()</script>')
    messages, asked = visit(control)
    assert messages and asked
    assert visit(written[1]) == ([], set())


@pytest.mark.parametrize(("form", "start"), [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_saved_figures(written, tmp_path, form, start):
    page = written[0]
    blocks = [block for block in page.sections["Data against fit"] if "script" in block.name]
    type(page)("", page.verdict, False, sections={"": blocks}).save(None, tmp_path, form)
    (file,) = tmp_path.iterdir()
    assert file.name == f"fit-_script_alert_1___script_.{form}" and file.read_bytes().startswith(start)
    if form == "svg":
        assert not any("script" in element.tag for element in ElementTree.parse(file).iter())


def test_the_command_on_a_selection(cli, scenarios, tmp_path):
    store = tmp_path / "choice.zarr"
    result = hpcmm.select(scenarios / "snapshots" / "medium_few_cells.toml", store, resamples=2, progress=False)
    done = cli("report", store, "--out", tmp_path / "choice.html", "--figures", tmp_path / "figures")
    assert done.returncode == 0, done.stderr
    assert result.verdict[0] in Parsed((tmp_path / "choice.html").read_text()).text
    assert {file.stem for file in (tmp_path / "figures").iterdir()} == {"criteria", "probabilities", "marginals"}


def test_a_slip_overwrites_nothing(exact, tmp_path):
    (scenario := tmp_path / "scenario.toml").write_text("kept")
    for options in ({"out": scenario}, {"figures": scenario}, {"format": "gif"}, {"draws": 0}):
        with pytest.raises(hpcmm.InputError):
            hpcmm.report(exact, **options)
    assert scenario.read_text() == "kept"
