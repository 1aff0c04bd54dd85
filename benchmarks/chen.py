"""The PEtab problem of Chen et al. 2009 at its nominal values, against libRoadRunner on the same files."""

import argparse
from itertools import pairwise
from pathlib import Path

import libsbml
import numpy as np
import pandas as pd
import roadrunner
from scipy.stats import norm

import hpcmm
from hpcmm.network import parse
from hpcmm.network.formula import evaluate

SWITCHES = (1799.99, 1800, 2659.99, 2660)


def by_roadrunner(folder, rtol, atol):
    """The log-likelihood. Each condition is written into the SBML, with each observable as an assignment rule."""
    tables = ("measurementData", "observables", "parameters", "experimentalCondition")
    rows, observables, parameters, conditions = (pd.read_csv(next(folder.glob(f"{t}_*")), sep="\t") for t in tables)
    values, total = dict(zip(parameters.parameterId, parameters.nominalValue, strict=True)), 0.0
    for name, own in rows.groupby("simulationConditionId"):
        document = libsbml.readSBMLFromFile(str(next(folder.glob("*.xml"))))
        model = document.getModel()
        settings = conditions.set_index("conditionId").loc[name].drop("conditionName", errors="ignore")
        for key, value in {**values, **{k: values.get(v, v) for k, v in settings.items()}}.items():
            model.removeInitialAssignment(key)
            if species := model.getSpecies(key):
                species.setInitialConcentration(float(value))
            elif parameter := model.getParameter(key):
                parameter.setValue(float(value))
        peer = roadrunner.RoadRunner(libsbml.writeSBMLToString(document))
        peer.integrator.relative_tolerance, peer.integrator.absolute_tolerance = rtol, atol
        peer.integrator.maximum_num_steps = 10**4
        ids = [item.getId() for item in (*model.getListOfSpecies(), *model.getListOfParameters())]
        peer.selections = [f"[{i}]" if model.getSpecies(i) else i for i in ids]
        # It knows nothing of the model's switches in time, so it starts again at each.
        times = np.union1d([0, *SWITCHES], own.time)
        courses = {end: np.array(peer.simulate(start, end, 2))[-1] for start, end in pairwise(times)}
        for row in own.itertuples():
            known = values | dict(zip(ids, courses[row.time], strict=True))
            formula = observables.set_index("observableId").observableFormula[row.observableId]
            for number, text in enumerate(str(getattr(row, "observableParameters", "")).split(";"), 1):
                known[f"observableParameter{number}_{row.observableId}"] = values.get(text, text)
            mean = evaluate(parse(formula), known)
            total += norm.logpdf(row.measurement, mean, float(values.get(row.noiseParameters, row.noiseParameters)))
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Chen_MSB2009, from Benchmarking-Initiative/Benchmark-Models-PEtab")
    folder = parser.parse_args().folder
    ours = hpcmm.evaluate(next(folder.glob("*.yaml")), rtol=1e-6).log_likelihood[0]
    print(f"hpcmm {ours:,.1f}, libRoadRunner {by_roadrunner(folder, 1e-6, 1e-10):,.1f}")


if __name__ == "__main__":
    main()
