"""The PEtab problem of Chen et al. 2009 at its nominal values, against libRoadRunner on the same files."""

import argparse
from pathlib import Path

import libsbml
import numpy as np
import pandas as pd
import roadrunner
from scipy.stats import norm

import hpcmm
from hpcmm.network import parse
from hpcmm.network.formula import evaluate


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
        # It knows nothing of the switch in time at which the ligand is added, so that is given as an output time.
        times = np.union1d(np.arange(0, own.time.max(), 50.0), own.time)
        ids = [item.getId() for item in (*model.getListOfSpecies(), *model.getListOfParameters())]
        courses = np.array(peer.simulate(times=times, selections=[f"[{i}]" if model.getSpecies(i) else i for i in ids]))
        for row in own.itertuples():
            known = values | dict(zip(ids, courses[times.searchsorted(row.time)], strict=True))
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
    for rtol in (1e-6, 1e-8):
        ours = hpcmm.evaluate(next(folder.glob("*.yaml")), rtol=rtol).log_likelihood[0]
        print(
            f"rtol {rtol:g}: hpcmm {ours:,.1f}, libRoadRunner {by_roadrunner(folder, rtol, rtol * 1e-14):,.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
