"""MLLT and HLDA: the rotation, or projection, under which diagonal Gaussians fit best.

HLDA also models the directions that it drops, by one Gaussian for all states. MLLT is HLDA with
nothing dropped.
"""

from dataclasses import dataclass

import numpy as np

from senone.arrays import F32, F64
from senone.estimation.workers import Workers
from senone.gmm.statistics import Labels
from senone.transforms.lda import whiten
from senone.transforms.rows import RowStatistics, weighted_scatters

_SWEEPS = 20
_ENTRIES_PER_TASK = 16_384
_PRIOR_FRAMES = 200.0
"""Frames imagined to need no rotation, which keep one from little data well-conditioned."""


@dataclass(frozen=True, eq=False)
class Rotation:
    matrix: F64
    """[kept, dimension]"""
    objectives: tuple[float, float]
    """Per frame, before and after"""


def deviation_statistics(
    frames: F32, shares: Labels, means: F32, variances: F32, workers: Workers
) -> RowStatistics:
    """Each frame's deviation from its Gaussians' `means`, scattered once for each kept row.

    `frames` and `means` have every dimension, and `variances` only the leading, kept ones.
    """

    def gather(first: int) -> RowStatistics:
        part = shares.take(slice(first, first + _ENTRIES_PER_TASK))
        weights = part.weights[:, None] / variances[part.classes]
        scatters = weighted_scatters(frames[part.rows] - means[part.classes], weights)
        return RowStatistics(
            part.weights.sum(dtype=np.float64), np.zeros(scatters.shape[:2]), scatters
        )

    total = workers.add(gather, range(0, max(len(shares.rows), 1), _ENTRIES_PER_TASK))
    count, quadratic = workers.ranks.sum(total.count), workers.ranks.sum(total.quadratic)
    return RowStatistics(float(count), total.linear, quadratic)


def estimate_rotation(
    kept: RowStatistics, variances: F32, covariance: F64 | None = None
) -> Rotation:
    """Improve on keeping the leading dimensions as they are, with their Gaussians' `variances`.

    `covariance` is that of all frames, and is needed only if there are dimensions to drop.
    """
    rows, dimension = kept.linear.shape
    quadratic, typical = kept.quadratic, variances.mean(axis=0, dtype=np.float64)
    if covariance is not None:
        typical = np.append(typical, covariance.diagonal()[rows:])
        quadratic = np.concatenate(
            [quadratic, kept.count * covariance / typical[rows:, None, None]]
        )
    statistics = RowStatistics(
        kept.count + _PRIOR_FRAMES,
        np.zeros((dimension, dimension)),
        quadratic + _PRIOR_FRAMES * np.diag(typical) / typical[:, None, None],
    )
    matrix = statistics.improve(np.eye(dimension), _SWEEPS)
    before, after = (
        statistics.objective(m) / statistics.count for m in (np.eye(dimension), matrix)
    )
    return Rotation(matrix[:rows], (before, after))


def completed(projection: F64, covariance: F64, mean: F64) -> F64:
    """`projection` with rows added for all else that varies, uncorrelated with its own."""
    whitening, _ = whiten(covariance, mean)
    _, _, basis = np.linalg.svd(projection @ covariance @ whitening.T)
    return np.vstack([projection, basis[len(projection) :] @ whitening])
