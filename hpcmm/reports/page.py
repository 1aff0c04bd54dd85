"""`report`: one HTML page that needs nothing else."""

import base64
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from hpcmm import __version__
from hpcmm.diagnostics.verdict import Verdict
from hpcmm.errors import InputError
from hpcmm.outputs import check_file, check_folder, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("svg", "png", "pdf")


@dataclass
class Block:
    """A caption, and under it a figure, a table of text whose first row is the header, or a paragraph."""

    caption: str
    name: str = ""
    figure: "Figure | None" = None
    table: list[list[str]] | None = None
    text: str = ""


@dataclass
class Page:
    """`good` colours the verdict. Sections without blocks are left out. `failed` counts unsolved draws."""

    title: str
    verdict: Verdict
    good: bool
    facts: list[tuple[str, str]] = field(default_factory=list)
    sections: dict[str, list[Block]] = field(default_factory=dict, repr=False)
    failed: int = 0

    @property
    def figures(self) -> dict[str, "Figure"]:
        """By names that are safe for files, and distinct on any file system."""
        figures: dict[str, Figure] = {}
        for block in (block for blocks in self.sections.values() for block in blocks):
            if block.figure:
                name = re.sub(r"[^\w-]", "_", block.name, flags=re.ASCII)[:100]
                is_taken = name.lower() in map(str.lower, figures)
                figures[f"{name}.{len(figures)}" if is_taken else name] = block.figure
        return figures

    def to_html(self) -> str:
        from jinja2 import Environment, FileSystemLoader, StrictUndefined

        from hpcmm.analysis.figures.style import render

        loader = FileSystemLoader(Path(__file__).with_name("templates"))
        pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        pages.filters["png"] = lambda figure: base64.b64encode(render(figure, "png")).decode()
        return pages.get_template("page.html").render(page=self, version=__version__)

    def save(
        self, out: str | os.PathLike | None, figures: str | os.PathLike | None = None, format: str = "svg"
    ) -> None:
        """Write the page to `out`, and each figure into the folder `figures`; either may be None."""
        from hpcmm.analysis.figures.style import render

        check_outputs(out, figures, format)
        contents = {} if out is None else {Path(out): self.to_html().encode()}
        if figures is not None:
            Path(figures).mkdir(parents=True, exist_ok=True)
            for name, figure in self.figures.items():
                contents[check_file(Path(figures, f"{name}.{format}"), "figure")] = render(figure, format)
        for path, content in contents.items():
            with replacing(path) as stream:
                stream.write(content)


def check_outputs(out: str | os.PathLike | None, figures: str | os.PathLike | None, format: str) -> None:
    if out is not None:
        check_file(out, "page", ".html", ".htm")
    if format not in FORMATS:
        raise InputError(f"Figures cannot be saved as '{format}'. Choose from: {', '.join(FORMATS)}.")
    if figures is not None:
        check_folder(figures)
