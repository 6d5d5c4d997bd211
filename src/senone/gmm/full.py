"""One mixture of Gaussians with full covariances, and its maximum-likelihood update."""

import functools
import math
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from senone.archive import State
from senone.arrays import F32, F64, offsets_of
from senone.estimation.workers import Workers
from senone.gmm.dense import spans
from senone.gmm.mixtures import Mixtures

_GAUSSIANS_PER_TASK = 64


@dataclass(frozen=True, eq=False)
class FullMixture:
    weights: F64
    """[gaussians], summing to 1"""
    means: F32
    """[gaussians, dimension]"""
    covariances: F64
    """[gaussians, dimension, dimension], positive definite"""
    occupancies: F64
    """[gaussians], the frames that each was last estimated from"""

    @classmethod
    def from_diagonal(cls, mixture: Mixtures) -> Self:
        covariances = mixture.variances[:, :, None] * np.eye(mixture.dimension)
        return cls(mixture.weights, mixture.means, covariances, mixture.occupancies)

    @property
    def gaussian_count(self) -> int:
        return len(self.weights)

    @property
    def dimension(self) -> int:
        return self.means.shape[1]

    @functools.cached_property
    def diagonal(self) -> Mixtures:
        """The same mixture without its correlations."""
        variances = np.einsum("gdd->gd", self.covariances).astype(np.float32, order="C")
        starts = offsets_of([self.gaussian_count])
        return Mixtures(starts, self.weights, self.means, variances, self.occupancies)

    @functools.cached_property
    def whiteners(self) -> F64:
        """[gaussians, dimension, dimension]: lower triangular, and `W.T @ W` is the precision."""
        from scipy.linalg.lapack import dtrtri

        roots = np.linalg.cholesky(self.covariances)
        return np.array([dtrtri(root, lower=True)[0] for root in roots])

    @property
    def precisions(self) -> F64:
        return self.whiteners.mT @ self.whiteners

    @property
    def log_peaks(self) -> F64:
        """[gaussians], the log of each one's weighted density at its mean"""
        log_scales = np.log(np.einsum("gdd->gd", self.whiteners)).sum(axis=1)
        return np.log(self.weights) + log_scales - 0.5 * self.dimension * math.log(2 * math.pi)

    def to_state(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild, raising ValueError for anything that the unchecked kernels would trip over."""
        mixture = cls(
            state["weights"].astype(np.float64),
            state["means"].astype(np.float32),
            state["covariances"].astype(np.float64),
            state["occupancies"].astype(np.float64),
        )
        if mixture.covariances.shape != (*mixture.means.shape, mixture.dimension):
            raise ValueError("the mixture's arrays differ in size")
        Mixtures.from_state(mixture.diagonal.to_state())
        try:
            np.linalg.cholesky(mixture.covariances)
        except np.linalg.LinAlgError:
            raise ValueError("a covariance is not positive definite") from None
        return mixture


Mixture = Mixtures | FullMixture
"""One mixture of either kind. A diagonal one is a `Mixtures` of one senone."""


def diagonal_of(mixture: Mixture) -> Mixtures:
    return mixture.diagonal if isinstance(mixture, FullMixture) else mixture


def mixture_from_precisions(weights: F64, means: F64, precisions: F64) -> Mixture:
    """A mixture as other toolkits give it. Raises ValueError if the arrays are not one.

    `precisions` is [gaussians, dimension], or [gaussians, dimension, dimension].
    """
    if not all(np.isfinite(array).all() for array in (weights, means, precisions)):
        raise ValueError("it holds NaN or infinity")
    if means.ndim != 2 or not means.size or weights.shape != means.shape[:1]:
        raise ValueError("the mixture's arrays differ in size")
    if (weights < 0).any() or not math.isclose(weights.sum(), 1, abs_tol=0.01):
        raise ValueError("the weights are negative or do not sum to 1")
    weights = weights.clip(1e-30) / weights.sum()  # Others keep Gaussians that have no weight.
    state = {"weights": weights, "means": means, "occupancies": np.zeros(len(weights))}
    if precisions.ndim == 3:
        covariances = np.linalg.inv(precisions)
        return FullMixture.from_state(state | {"covariances": (covariances + covariances.mT) / 2})
    if (precisions <= 0).any():
        raise ValueError("a variance is not positive")
    starts = offsets_of([len(weights)])
    return Mixtures.from_state(state | {"starts": starts, "variances": 1 / precisions})


def diagonal_moments(moments: F64) -> F64:
    """[n, 1 + dimension, 1 + dimension] sums of `outer([1, x], [1, x])` as [n, 1 + 2 dimension]."""
    return np.hstack([moments[:, 0], np.einsum("gdd->gd", moments)[:, 1:]])


def covariances_of(moments: F64) -> F64:
    """Maximum-likelihood estimates from full moments; zeros where there is no count."""
    averages = moments / np.maximum(moments[:, :1, :1], 1e-30)
    return averages[:, 1:, 1:] - averages[:, 1:, :1] * averages[:, :1, 1:]


def bounded_covariances(
    covariances: F64, reference: F64, floor: float, ceiling: float, workers: Workers
) -> tuple[F64, int]:
    """Keep the variance in every direction within `floor` and `ceiling` times the reference's.

    Of all such covariances these are the likeliest, so EM still climbs. Also returns the number
    of directions that were floored.
    """
    root = np.linalg.cholesky(reference)
    inverse_root = np.linalg.inv(root)

    def work(span: slice) -> tuple[F64, int]:
        values, vectors = np.linalg.eigh(inverse_root @ covariances[span] @ inverse_root.T)
        factors = root @ (vectors * np.sqrt(values.clip(floor, ceiling))[:, None])
        return factors @ factors.mT, int(np.count_nonzero(values < floor))

    parts = list(workers.map(work, spans(len(covariances), _GAUSSIANS_PER_TASK)))
    return np.concatenate([part for part, _ in parts]), sum(floored for _, floored in parts)
