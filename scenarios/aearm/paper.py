"""Reruns the studies of Irvin et al. 2023, draws its Figs 3 to 7, and sets our numbers beside the paper's.

The stores are OUT/STUDY.zarr, the figures OUT/fig3 to OUT/fig7, and the tables OUT/results.md. The same
command resumes. Exit status: 0 all runs converged, 2 bad input, 3 some did not yet.
"""

import argparse
import math
import sys
from pathlib import Path

import paper_figures
from paper_results import STUDIES, TWINS, gather, tables

import hpcmm
from hpcmm.analysis.figures.style import render
from hpcmm.cluster import fail_together, world
from hpcmm.diagnostics.convergence import RULES
from hpcmm.errors import HpcmmError
from hpcmm.reports.page import FORMATS

FOLDER = Path(__file__).parent
SLURM = {"nodes": int, "tasks": int, "cpus": int, "time": str, "partition": str, "account": str}


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("out", type=Path, help="the folder for stores, figures and tables")
    add("--only", nargs="+", choices=STUDIES, metavar="STUDY", help=f"run only these: {', '.join(STUDIES)}")
    add("--synthetic", action="store_true", help="use made-up twins of the two published data sets")
    add("--data-dir", type=Path, help="a folder that is searched first for each data file")
    add("--stop", choices=RULES, help="the stopping rule")
    add("--seed", type=int)
    add("--max-steps", type=int, help="stop each run at this step")
    add("--max-time", type=float, help="give each run at most this many seconds more")
    add("--workers", type=int, default=0, help="Dask workers to start on this machine")
    add("--format", choices=FORMATS, default="png")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--draw-only", action="store_true", help="run nothing; draw from the stores that exist")
    mode.add_argument("--submit", action="store_true", help="queue the runs as a Slurm job array")
    slurm = parser.add_argument_group("with --submit, as for hpcmm submit")
    for name, kind in SLURM.items():
        slurm.add_argument(f"--{name}", type=kind)
    slurm.add_argument("--setup", action="append", default=[])
    slurm.add_argument("--dry-run", action="store_true")
    options = parser.parse_args(arguments)
    if not options.submit and any(getattr(options, name) for name in (*SLURM, "setup", "dry_run")):
        parser.error("the Slurm options need --submit")
    if options.submit and options.time and options.max_time:
        parser.error("give --time or --max-time, not both")
    return options


def submit(scenarios, options):
    allocation = {name: getattr(options, name) for name in SLURM if getattr(options, name) is not None}
    if options.max_time:  # Slurm counts in minutes, and would requeue a job that runs out of them.
        allocation |= {"time": str(math.ceil(options.max_time / 60)), "max_requeues": 0}
    shared = {name: getattr(options, name) for name in ("stop", "max_steps", "data_dir", "setup", "dry_run")}
    seeds = [] if options.seed is None else [options.seed]
    print(hpcmm.submit(scenarios, options.out, seeds=seeds, **shared, **allocation))
    print("When the jobs have run, give the same folder with --draw-only.", file=sys.stderr)


def run(scenarios, options):
    """Gives the exit status. A study that cannot start does not hold up the others."""
    shared = {name: getattr(options, name) for name in ("seed", "stop", "max_steps", "max_time", "workers")}
    status = 0
    for scenario in scenarios:
        if world().rank == 0:
            print(f"{scenario.stem}:", file=sys.stderr)
        try:
            with fail_together():
                problem = hpcmm.load(scenario, options.data_dir)
            result = hpcmm.calibrate(problem, options.out / f"{scenario.stem}.zarr", **shared)
        except hpcmm.InputError as error:
            print(f"error: {error}", file=sys.stderr)
            status = 2
            continue
        if (result.status.stopped_by or "").startswith("SIG"):
            raise SystemExit(3)
        status = status or (0 if result.converged else 3)
    return status


def draw(out, form):
    results = gather(out)
    if not results:
        raise hpcmm.InputError(f"{out} holds no store of these studies. Run them first.")
    for name, figure in paper_figures.figures(results):
        (out / f"{name}.{form}").write_bytes(render(figure, form))
    (out / "results.md").write_text(text := tables(results), encoding="utf-8")
    print(text)


def main(arguments=None):
    options = parse(arguments)
    left_out = TWINS if options.synthetic else TWINS.values()
    stems = options.only or [stem for stem in STUDIES if stem not in left_out]
    scenarios = [FOLDER / f"{stem}.toml" for stem in stems]
    try:
        if options.submit:
            submit(scenarios, options)
            return 0
        status = 0 if options.draw_only else run(scenarios, options)
        if world().rank == 0:
            draw(options.out, options.format)
    except HpcmmError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, hpcmm.InputError) else 1
    return status


if __name__ == "__main__":
    sys.exit(main())
