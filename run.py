"""Install nextbest into .venv, then run its example, its tests or Sphinx. Needs only Python 3.11+ and pip."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
SITE = ROOT / "build" / "site"

REQUIREMENTS = {
    "example": ["--editable", "."],
    "test": ["--editable", ".[chem,dask,optuna,postgres,sklearn,web]", "--group", "test"],
    "docs": ["--editable", ".[optuna,sklearn,web]", "--group", "docs"],
}
COMMANDS = {
    "example": ["examples/first.py"],
    "test": ["-m", "pytest", "--numprocesses", "auto", "--dist", "worksteal"],
    "docs": ["-m", "sphinx", "--quiet", "--fresh-env", "--conf-dir", "docs", ".", SITE],
}
# The tests run one process on each core, and BLAS threads would compete with them.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def call(*command):
    """Run a command in the clone, and exit with its status if it fails."""
    if status := subprocess.call(command, cwd=ROOT, env=os.environ | ONE_THREAD):
        sys.exit(status)


def install(job):
    """Install what the job needs, unless that has been done since pyproject.toml last changed."""
    project, record = (ROOT / "pyproject.toml").read_bytes(), HOME / f"installed-for-{job}"
    if record.exists() and record.read_bytes() == project:
        return
    print(f"Installing into {HOME}", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(HOME, symlinks=os.name != "nt")
    # Dependency groups need pip 25.1. The outer pip installs it, since Debian's Python lacks ensurepip.
    call(sys.executable, "-m", "pip", "--python", PYTHON, "install", "--quiet", "pip>=25.1")
    call(PYTHON, "-m", "pip", "install", "--quiet", *REQUIREMENTS[job])
    record.write_bytes(project)


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to pytest or Sphinx.")
    parser.add_argument("job", choices=COMMANDS)
    options, others = parser.parse_known_args()
    if sys.version_info < (3, 11):  # noqa: UP036
        parser.error(f"nextbest needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    install(options.job)
    call(PYTHON, *COMMANDS[options.job], *others)
    if options.job == "docs":
        print(f"Open {(SITE / 'index.html').as_uri()}")


if __name__ == "__main__":
    main()
