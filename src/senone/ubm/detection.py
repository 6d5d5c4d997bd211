"""How well scores tell targets from impostors: equal error rate, detection cost, DET plot."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from senone.arrays import F64
from senone.errors import UsageError
from senone.files import PathLike, atomic_path

PLOT_SUFFIXES = (".png", ".pdf", ".svg")
_TICKS = np.array([0.01, 0.1, 0.5, 1, 2, 5, 10, 20, 40])


@dataclass(frozen=True, eq=False)
class ErrorCurve:
    """The two error rates, from 0 to 1, as the threshold rises past each distinct score."""

    misses: F64
    false_alarms: F64

    @classmethod
    def of(cls, targets: ArrayLike, impostors: ArrayLike) -> Self:
        true, false = np.sort(np.ravel(targets)), np.sort(np.ravel(impostors))
        if not (len(true) and len(false)):
            raise UsageError("Error rates need both target and non-target trials.")
        thresholds = np.append(np.union1d(true, false), np.inf)
        return cls(
            np.searchsorted(true, thresholds) / len(true),
            1 - np.searchsorted(false, thresholds) / len(false),
        )

    @property
    def equal_error_rate(self) -> float:
        """Where the curve, taken as straight between its points, has equal errors."""
        return float(np.interp(0, self.misses - self.false_alarms, self.misses))

    def min_dcf(self, p_target: float = 0.01, c_miss: float = 1, c_false_alarm: float = 1) -> float:
        """The least detection cost, over that of always giving the cheaper answer."""
        miss, alarm = c_miss * p_target, c_false_alarm * (1 - p_target)
        if not (miss > 0 and alarm > 0):
            raise UsageError("The target prior must lie between 0 and 1, and costs above 0.")
        return float((miss * self.misses + alarm * self.false_alarms).min() / min(miss, alarm))

    def plot(self, path: PathLike) -> None:
        """Draw the detection error trade-off, on normal-deviate axes."""
        from matplotlib.figure import Figure
        from scipy.special import ndtri

        check_plot_path(path)
        figure = Figure(figsize=(5, 5), layout="constrained")
        axes, ticks = figure.subplots(), ndtri(_TICKS / 100)
        axes.plot(*ndtri(np.clip([self.false_alarms, self.misses], _TICKS[0] / 100, 0.999)))
        labels, limits = [f"{tick:g}" for tick in _TICKS], (ticks[0] - 0.05, 0)
        axes.set(xticks=ticks, yticks=ticks, xticklabels=labels, yticklabels=labels)
        axes.set(xlim=limits, ylim=limits, xlabel="False alarms, %", ylabel="Misses, %")
        axes.set_title(f"Equal error rate {self.equal_error_rate:.2%}")
        axes.grid(alpha=0.3)
        with atomic_path(path) as partial:
            figure.savefig(partial, format=Path(path).suffix[1:].lower())


def check_plot_path(path: PathLike) -> None:
    if Path(path).suffix.lower() not in PLOT_SUFFIXES:
        raise UsageError(f"{path}: a plot's name must end in {', '.join(PLOT_SUFFIXES)}.")
