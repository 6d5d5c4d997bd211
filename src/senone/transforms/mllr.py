"""MLLR: affine maps of the Gaussians' means, for what one map of the features cannot undo."""

from dataclasses import replace

import numpy as np

from senone.arrays import F64, Bool
from senone.gmm.growth import pooled
from senone.gmm.mixtures import Mixtures
from senone.gmm.statistics import split_moments

_PRIOR_FRAMES = 500.0
"""For each class, the weight of the belief that its means are right as they are."""
_RIDGE = 1e-3


class MeanRegression:
    """Three classes of Gaussians get a map each: silence, and two broad kinds of speech sound."""

    def __init__(self, mixtures: Mixtures, speech_senones: Bool) -> None:
        self._mixtures = mixtures
        centres = pooled(mixtures).means
        centres = centres - centres[speech_senones].mean(axis=0)
        _, directions = np.linalg.eigh(centres[speech_senones].T @ centres[speech_senones])
        classes = (speech_senones * (1 + (centres @ directions[:, -1] > 0)))[mixtures.owners]
        self._members = [np.flatnonzero(classes == c) for c in np.unique(classes)]
        self._inputs = [
            np.pad(mixtures.means[own].astype(np.float64), ((0, 0), (0, 1)), constant_values=1)
            for own in self._members
        ]

    def estimate(self, moments: F64) -> list[F64]:
        """Each class's least-squares map [dimension + 1, dimension] from a mean to its shift."""
        counts, sums, _ = split_moments(moments)
        maps = []
        for own, inputs in zip(self._members, self._inputs, strict=True):
            uses = self._mixtures.occupancies[own, None] + 1
            weights = counts[own] + _PRIOR_FRAMES * uses / uses.sum()
            gram = (inputs * weights).T @ inputs + _RIDGE * np.eye(inputs.shape[1])
            maps.append(
                np.linalg.solve(gram, inputs.T @ (sums[own] - counts[own] * inputs[:, :-1]))
            )
        return maps

    def apply(self, maps: list[F64]) -> Mixtures:
        means = self._mixtures.means.copy()
        for own, inputs, shift in zip(self._members, self._inputs, maps, strict=True):
            means[own] += inputs @ shift
        return replace(self._mixtures, means=means)
