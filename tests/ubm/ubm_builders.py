import os
import subprocess
from pathlib import Path

import numpy as np
import pytest


def blobs(count=3000, components=5, dimension=7, seed=0):
    """Overlapping, correlated clusters."""
    random = np.random.default_rng(seed)
    means = random.normal(0, 2, (components, dimension))
    mixing = np.eye(dimension) + random.normal(0, 0.2, (components, dimension, dimension))
    which = random.integers(components, size=count)
    noise = np.einsum("td,tde->te", random.normal(size=(count, dimension)), mixing[which])
    return (means[which] + noise).astype(np.float32)


def kaldi(program, *arguments):
    if not os.environ.get("KALDI_BIN"):
        pytest.skip("KALDI_BIN is not set")
    command = [Path(os.environ["KALDI_BIN"]) / program, *arguments]
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=True
    ).stdout
