"""Installs the lowest version of each library that setup.cfg allows, in a temporary folder, and runs the tests on them.

Further arguments go to pytest. Needs `uv` on PATH.
"""

import argparse
import configparser
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.installation import ROOT, call


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--keep", type=Path, help="a folder for the environment, which then stays")
    options, for_pytest = parser.parse_known_args()
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(options.keep or temporary).absolute()
        python, pins = folder / "bin" / "python", Path(temporary, "lowest.txt")
        call(["uv", "venv", "--no-project", "--allow-existing", "--python", sys.executable, folder], ROOT)
        pins.write_text(setup["options"]["install_requires"])
        resolve = ["uv", "pip", "compile", "--python", python, "--resolution", "lowest-direct", "--no-deps", pins]
        lowest = call([*resolve, "--no-header", "--no-annotate"], ROOT)[1]
        print(lowest, flush=True)
        # The tests' own tools, and the libraries' dependencies, are the newest that go with those.
        pins.write_text(lowest)
        call(["uv", "pip", "install", "--python", python, "--requirement", pins, "--editable", ".[dev]"], ROOT)
        sys.exit(subprocess.run([python, "-m", "pytest", *for_pytest], cwd=ROOT).returncode)


if __name__ == "__main__":
    main()
