"""Problems of Benchmarking-Initiative/Benchmark-Models-PEtab, with the highest log-likelihood known before."""

from pathlib import Path

BEST = {
    "Boehm": -138.2,
    "Bruno": 46.7,
    "Crauste": -191.0,
    "Sneyd": 319.8,
    "Brannmark": -141.9,
    "Raia": -345.3,
    "Weber": -296.2,
    "Zheng": 291.9,
    "Elowitz": 63.2,
    "Fujita": 58.6,
    "Bachmann": 418.4,
    "Isensee": -3949.4,
}
NEAR = 2.0


def add_arguments(parser, names):
    parser.add_argument("folder", type=Path, help="holds a folder for each problem, at any depth")
    parser.add_argument("names", nargs="*", default=names)


def yaml_of(folder, name):
    return next(folder.rglob(f"{name}_*/{name}_*.yaml"))
