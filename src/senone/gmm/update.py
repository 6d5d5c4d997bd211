"""The maximum-likelihood update of mixtures."""

from dataclasses import dataclass

import numpy as np

from senone.arrays import F64
from senone.gmm.mixtures import Mixtures
from senone.gmm.statistics import means_and_variances

_WEIGHT_FLOOR = 1e-5
_SMALLEST_VARIANCE = 1e-8
"""Keeps a relative floor positive for a feature that never varies."""


@dataclass(frozen=True, eq=False)
class UpdateOptions:
    variance_floor: F64
    """[dimension]"""
    least_count: float = 3.0
    """A Gaussian with fewer frames keeps its mean and variance."""
    variance_smoothing: float = 0.0
    """How many frames' worth of its senone's average variance each Gaussian's is mixed with."""


@dataclass(frozen=True)
class UpdateReport:
    floored_variances: int
    starved_gaussians: int
    """Those left as they were for lack of frames"""


def variance_floor(variance: F64, floor: float, absolute: bool) -> F64:
    """[dimension]: `floor` itself if `absolute`, or else that share of the data's `variance`."""
    return np.maximum(
        floor * (np.ones_like(variance) if absolute else variance), _SMALLEST_VARIANCE
    )


def maximum_likelihood(
    mixtures: Mixtures, moments: F64, options: UpdateOptions
) -> tuple[Mixtures, UpdateReport]:
    counts = moments[:, 0].copy()
    totals = mixtures.per_senone(counts)[mixtures.owners]
    weights = np.where(totals > 0, counts / totals.clip(1e-30), mixtures.weights)
    means, variances = means_and_variances(moments)
    if options.variance_smoothing:
        average = mixtures.per_senone(variances * weights[:, None])[mixtures.owners]
        prior_share = options.variance_smoothing / (counts + options.variance_smoothing)
        variances += prior_share[:, None] * (average - variances)

    starved = counts < options.least_count
    means[starved], variances[starved] = mixtures.means[starved], mixtures.variances[starved]
    floored = variances < options.variance_floor
    floored[starved] = False
    np.copyto(variances, options.variance_floor, where=floored)
    weights = weights.clip(_WEIGHT_FLOOR)
    weights /= mixtures.per_senone(weights)[mixtures.owners]
    updated = Mixtures(
        mixtures.starts, weights, means.astype(np.float32), variances.astype(np.float32), counts
    )
    return updated, UpdateReport(int(np.count_nonzero(floored)), int(starved.sum()))
