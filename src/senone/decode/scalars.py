"""NumPy's scalar types, for kernels. To the type checker their values are plain numbers.

An unsigned index spares a sign check. A counter that starts as `int64(0)` rather than `0` spares
a second compilation of each helper that is given it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

int32: Callable[[Any], Any] = np.int32
int64: Callable[[Any], Any] = np.int64
uint32: Callable[[Any], Any] = np.uint32
uintp: Callable[[Any], Any] = np.uintp
float32: Callable[[Any], Any] = np.float32
