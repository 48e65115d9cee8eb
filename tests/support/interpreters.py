"""Finds a Python of a wanted version: `python tests/support/interpreters.py ">=3.13"`.

The Makefile runs this before anything is installed, so it needs only the standard library.
"""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("RUNWIRE_TEST_CACHE", Path(__file__).parents[2] / ".cache")).resolve()


def find_python(wanted):
    """Return the path of a Python that is "==3.N" or ">=3.N", or None.

    Looks at the running one, PATH and pyenv, and at last has micromamba install one.
    """
    relation, minor = re.fullmatch(r"(==|>=)3\.(\d+)", wanted).groups()
    minors = range(int(minor), int(minor) + (1 if relation == "==" else 10))
    if sys.version_info.minor in minors:
        return os.path.realpath(sys.executable)
    found = (path for minor in minors for path in _candidates(f"python3.{minor}") if _works(path))
    return next(found, None) or _from_conda_forge(f"3.{minor}")


def _candidates(name):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    paths = [*pyenv.glob(f"versions/*/bin/{name}"), shutil.which(name)]
    return [str(path) for path in [*paths, *CACHE.glob(f"conda-*/bin/{name}")] if path]


def _works(path):
    # A pyenv shim is on PATH even when its version is not active.
    return subprocess.run([path, "-c", "import ssl"], capture_output=True).returncode == 0


def _from_conda_forge(version):
    if not shutil.which("micromamba"):
        return None
    prefix = CACHE / f"conda-{version}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "conda.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin/python").exists():
            command = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge"]
            subprocess.run([*command, f"python={version}"], check=True, stdout=sys.stderr)
    return str(prefix / f"bin/python{version}")


if __name__ == "__main__":
    print(find_python(sys.argv[1]) or sys.exit(f"No Python {sys.argv[1]} was found."))
