"""The `hpcmm` command. Each module here with a `command` function is the subcommand of that name.

A command imports what it calls inside its body, so that start-up pays for one command only.
"""

import atexit
import gc
import sys
from importlib import import_module
from pkgutil import iter_modules

import typer

from hpcmm import __version__
from hpcmm.errors import InputError
from hpcmm.faults import EXPECTED, SharedRefusal, explain

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def _root(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """Calibrate reaction models to lab data, and choose among them.

    Exit status: 0 done, 1 a fault, 2 bad input, 3 stopped unconverged and resumable.
    """
    if version:
        print(__version__)
        raise typer.Exit


for _module in iter_modules(__path__):
    if _command := getattr(import_module(f"{__name__}.{_module.name}"), "command", None):
        app.command(_module.name.replace("_", "-"))(_command)


def main() -> None:
    # Libraries load a million lasting objects. To search those for garbage would take a third of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="hpcmm")
    except EXPECTED as error:
        if not (isinstance(error, SharedRefusal) and error.is_echo):
            print(f"error: {explain(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
