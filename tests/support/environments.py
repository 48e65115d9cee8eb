"""Packages, interpreters and data that tests need, installed once under $RUNWIRE_TEST_CACHE."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.interpreters import CACHE, find_python
from tests.support.processes import ROOT, require, unavailable


def shared_data(name):
    """The path of a file or folder in ../shared/data, which is not distributed with the project."""
    path = Path(os.environ.get("RUNWIRE_TEST_DATA", ROOT.parent / "shared/data"), name)
    if not path.exists():
        pytest.skip(f"{path} is absent: this data is not distributed with the project")
    return path


def node_modules(folder):
    """Install `folder`/package.json and return `folder`/node_modules, a link into the cache.

    Scripts in the folder can then import the packages: `[require("node"), folder / "x.mjs"]`.
    """
    manifest = Path(folder, "package.json")

    def install(target):
        shutil.copy(manifest, target)
        run([require("npm"), "install", "--no-audit", "--no-fund", "--no-package-lock"], cwd=target)

    installed = _cached("node", manifest.read_bytes(), install) / "node_modules"
    link = Path(folder, "node_modules")
    if link.is_symlink() or not link.exists():
        fresh = link.with_name(f".link-{os.getpid()}")
        fresh.symlink_to(installed)
        fresh.replace(link)  # atomic, as a parallel test may be using the link
    return link


def python_env(requirements_file, python=None):
    """Install a requirements file in a venv of its own, and return the venv's `bin` folder.

    `python=">=3.12"` asks for a minimum version; the default is the running interpreter.
    """
    interpreter = find_python(python) if python else os.path.realpath(sys.executable)
    if interpreter is None:
        unavailable(f"no Python {python} is installed")

    def install(target):
        uv("venv", "--allow-existing", "--python", interpreter, target)
        uv("pip", "install", "--python", target / "bin/python", "-r", requirements_file)

    key = Path(requirements_file).read_bytes() + str(interpreter).encode()
    return _cached("python", key, install) / "bin"


def uv(*arguments, cwd=ROOT):
    return run([find_uv_bin(), *arguments], cwd=cwd)


def run(command, *, cwd=ROOT, timeout=300):
    """Run a command to its end and return its stdout; fail with its output if it fails."""
    command = [str(part) for part in command]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    return done.stdout


def _cached(kind, key, install):
    target = CACHE / f"{kind}-{hashlib.sha256(key).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (target / ".complete").exists():
            shutil.rmtree(target, ignore_errors=True)
            target.mkdir()
            install(target)
            (target / ".complete").touch()
    return target
