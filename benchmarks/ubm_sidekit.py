"""SIDEKIT's E-step, for ubm.py to run in a Python that has SIDEKIT: prints seconds, likelihood.

python ubm_sidekit.py UBM.h5 FEATURES.npy
"""

import copy
import importlib.util
import sys
import time

import numpy as np

# The package's own start-up imports its neural networks too, which the mixture does not need.
package = importlib.util.module_from_spec(importlib.util.find_spec("sidekit"))
package.PARALLEL_MODULE, package.PARAM_TYPE = "threading", np.float32
package.STAT_TYPE = np.float64
sys.modules["sidekit"] = package

mixture = importlib.import_module("sidekit.mixture").Mixture(sys.argv[1])
frames, statistics = np.load(sys.argv[2]), copy.deepcopy(mixture)
statistics._reset()
start = time.perf_counter()
recordings = np.array_split(frames, len(frames) // 1000)
total = sum(mixture._expectation(statistics, recording) for recording in recordings)
print(time.perf_counter() - start, total / len(frames))
