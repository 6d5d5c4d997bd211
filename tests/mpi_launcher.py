"""Running Python as real MPI ranks."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def mpiexec(ranks, *arguments):
    """`mpiexec -n RANKS python ARGUMENTS`, finished. Skips the test if MPI is not installed."""
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if not (launcher and importlib.util.find_spec("mpi4py")):
        pytest.skip("needs mpi4py and mpiexec")
    command = [launcher, "-n", ranks, sys.executable, *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300)
