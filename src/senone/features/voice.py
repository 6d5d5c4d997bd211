"""Telling speech from pauses by energy."""

from dataclasses import dataclass

import numpy as np

from senone.arrays import F32, Bool
from senone.features.settings import check_types, require_ranges

_WHAT = "Voice detection"


@dataclass(frozen=True)
class EnergyDetector:
    """A frame is loud if its log energy exceeds `threshold + mean_scale * mean log energy`.

    The defaults suit natural logarithms of energies in the 16-bit range, as the front ends give.
    """

    threshold: float = 5.5
    mean_scale: float = 0.5
    context: int = 0
    proportion: float = 0.6
    """A frame is speech if this share of those within `context` of it is loud."""
    column: int = 0
    """Where the log energy is. A negative number counts from the end."""

    def __post_init__(self) -> None:
        check_types(self, _WHAT)
        require_ranges(self, _WHAT, mean_scale=(0, 10), context=(0, 1000), proportion=(0.01, 1))

    def check_dimension(self, dimension: int) -> None:
        require_ranges(self, _WHAT, column=(-dimension, dimension - 1))

    def speech(self, frames: F32) -> Bool:
        """[T] for one recording's [T, D] frames, before any normalisation."""
        energy = frames[:, self.column]
        loud = energy > self.threshold + self.mean_scale * energy.mean(dtype=np.float64)
        before = np.concatenate([[0], np.cumsum(loud)])
        times = np.arange(len(loud))
        first, stop = (times - self.context).clip(0), (times + self.context + 1).clip(max=len(loud))
        return before[stop] - before[first] >= self.proportion * (stop - first)
