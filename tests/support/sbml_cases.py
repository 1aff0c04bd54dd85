"""Judges a semantic case of the SBML test suite by its own tolerances."""

import libsbml
import numpy as np
import pandas as pd

from hpcmm import InputError, Simulator
from hpcmm.network import load_network
from hpcmm.network.sbml_document import read_document
from hpcmm.ode import Status

RTOL = 1e-9


def judge(folder, rtol):
    """right, wrong, failed or refused; and why."""
    lines = next(folder.glob("*-settings.txt")).read_text().splitlines()
    settings = {key: value.replace(",", " ").split() for key, _, value in (line.partition(":") for line in lines)}
    expected = pd.read_csv(next(folder.glob("*-results.csv")), skipinitialspace=True).astype(float).to_numpy()
    path = max(folder.glob("*-sbml-l*.xml"))
    try:
        network, document = load_network(path), read_document(path)
        outputs = [output(document.getModel(), name, settings) for name in settings["variables"]]
        start, duration, steps = (float(settings[key][0]) for key in ("start", "duration", "steps"))
        times = start + duration * np.arange(steps + 1) / steps
        result = Simulator(network, outputs, **({"rtol": rtol} if rtol else {})).run(times, start=0)
    except InputError as error:
        return "refused", str(error).removeprefix(str(path)).removeprefix(path.name)
    if result.status[0]:
        return "failed", Status(result.status[0]).name
    found, expected = result.values[0].T, expected[:, 1:]
    relative, absolute = (float(settings[key][0]) for key in ("relative", "absolute"))
    if not rtol:
        absolute = absolute + 0.01 * np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(axis=0)
    off = np.argwhere(~np.isclose(found, expected, relative, absolute, equal_nan=True))
    for row, column in off[:1]:
        where = f"{settings['variables'][column]} at {times[row]:g}"
        return "wrong", f"{len(off)} values, first {where}: {found[row, column]:.9g} for {expected[row, column]:.9g}"
    return "right", ""


def output(model, name, settings):
    """The formula of a variable: a species as an amount or a concentration, whichever the case asks for."""
    if not isinstance(species := model.getElementBySId(name), libsbml.Species):
        return f"`{name}`"
    place = species.getCompartment()
    if model.getCompartment(place).getSpatialDimensionsAsDouble() == 0:
        return name
    if species.getHasOnlySubstanceUnits():
        return f"{name} / {place}" if name in settings["concentration"] else name
    return f"{name} * {place}" if name in settings["amount"] else name
