from pathlib import Path
from typing import Annotated

import typer

from hpcmm.errors import InputError


def command(
    model: Annotated[Path | None, typer.Argument(help="A PySB, BNGL, .net or SBML file.")] = None,
    data: Annotated[
        list[Path] | None, typer.Argument(help="Tables: CSV, TSV, xlsx, or PyBNF's .exp and .prop.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The scenario file; for an example, its folder.")] = None,
    example: Annotated[str | None, typer.Option(help="Copy an example: blot, doses or washout.")] = None,
    match: Annotated[
        list[str] | None, typer.Option(help="COLUMN=NAME: a column's observable or parameter. Repeatable.")
    ] = None,
    time_unit: Annotated[str | None, typer.Option(help="The model's unit of time: s, min, h or d.")] = None,
) -> None:
    """Write a commented scenario for a model, its protocol and its tables, or copy an example."""
    from hpcmm.onboarding.scaffold import init

    pairs = [item.partition("=") for item in match or []]
    if not all(column and name for column, _, name in pairs):
        raise InputError("Write each --match as COLUMN=NAME.")
    meanings = {column.strip(): name.strip() for column, _, name in pairs}
    print(init(model, *data or [], out=out, example=example, match=meanings, time_unit=time_unit))
