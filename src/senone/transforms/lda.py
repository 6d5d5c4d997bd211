"""Linear discriminant analysis."""

from dataclasses import dataclass

import numpy as np

from senone.arrays import F64, I32
from senone.errors import SenoneError
from senone.estimation.workers import Workers
from senone.features.stream import FeatureStream
from senone.transforms.rows import sparse_product

_NULL_VARIANCE = 1e-10
"""A direction with less of the largest one's variance holds only rounding error."""
_LEAST_WITHIN_SHARE = 1e-6
"""Bounds the scale of a direction that separates the classes perfectly."""
_BATCHES_PER_TASK = 8


@dataclass(frozen=True, eq=False)
class ScatterStatistics:
    counts: F64
    """[classes]"""
    sums: F64
    """[classes, dimension]"""
    products: F64
    """[dimension, dimension], the sum of x x'"""

    def __add__(self, other: "ScatterStatistics") -> "ScatterStatistics":
        return ScatterStatistics(
            self.counts + other.counts, self.sums + other.sums, self.products + other.products
        )

    @property
    def mean(self) -> F64:
        return self.sums.sum(axis=0) / self.counts.sum()

    @property
    def total(self) -> F64:
        """The covariance of all frames."""
        return self.products / self.counts.sum() - np.outer(self.mean, self.mean)

    @property
    def within(self) -> F64:
        """The covariance of frames about their classes' means."""
        scaled = self.sums / np.sqrt(self.counts.clip(1e-30))[:, None]
        return (self.products - scaled.T @ scaled) / self.counts.sum()


def accumulate_scatter(
    stream: FeatureStream, classes: I32, class_count: int, workers: Workers
) -> ScatterStatistics:
    """`classes` has one entry per frame of the stream; a negative one leaves the frame out."""
    offsets, dimension = stream.source.offsets, stream.dimension

    def gather(batches: list[range]) -> ScatterStatistics:
        total = ScatterStatistics(
            np.zeros(class_count), np.zeros((class_count, dimension)), np.zeros((dimension,) * 2)
        )
        for batch in batches:
            own = classes[offsets[batch.start] : offsets[batch.stop]]
            rows = np.flatnonzero(own >= 0).astype(np.int32)
            if len(rows):
                frames, ones = stream.read(batch), np.ones(len(rows), np.float32)
                precise = frames[rows].astype(np.float64)
                total += ScatterStatistics(
                    np.bincount(own[rows], minlength=class_count).astype(np.float64),
                    sparse_product(frames, rows, own[rows], ones, class_count),
                    precise.T @ precise,
                )
        return total

    batches = stream.batches()
    tasks = [batches[i : i + _BATCHES_PER_TASK] for i in range(0, len(batches), _BATCHES_PER_TASK)]
    total = workers.add(gather, tasks)
    return ScatterStatistics(*map(workers.ranks.sum, (total.counts, total.sums, total.products)))


@dataclass(frozen=True, eq=False)
class Lda:
    matrix: F64
    """[dimension, dimension]; keep the leading rows. It makes the within-class covariance the
    identity and the total covariance diagonal. Rows past `rank` span what never varies."""
    eigenvalues: F64
    """[dimension], decreasing: each row's between-class variance over its within-class one"""
    rank: int


def estimate_lda(statistics: ScatterStatistics) -> Lda:
    if np.count_nonzero(statistics.counts) < 2:
        raise SenoneError("LDA needs frames of two or more classes. Give it more speech.")
    # Whitening the total scatter, rather than the within-class one, survives either's null space.
    whitening, null = whiten(statistics.total, statistics.mean)
    shares, directions = np.linalg.eigh(whitening @ statistics.within @ whitening.T)
    shares = shares.clip(_LEAST_WITHIN_SHARE, 1)
    matrix = np.vstack([(directions / np.sqrt(shares)).T @ whitening, null])
    # Signs are arbitrary; making each row's largest entry positive makes them repeatable.
    matrix *= np.sign(np.take_along_axis(matrix, np.abs(matrix).argmax(axis=1)[:, None], 1))
    return Lda(matrix, np.append(1 / shares - 1, np.zeros(len(null))), len(shares))


def whiten(covariance: F64, mean: F64) -> tuple[F64, F64]:
    """Rows that map `covariance` to the identity, and rows that span its null space."""
    variances = covariance.diagonal()
    varying = variances > _NULL_VARIANCE * mean**2
    scales = np.where(varying, variances, 1) ** -0.5  # so that units do not decide the rank
    values, vectors = np.linalg.eigh(covariance * np.outer(scales * varying, scales * varying))
    kept = values > _NULL_VARIANCE * values.max()
    rows = vectors.T * scales
    return rows[kept] / np.sqrt(values[kept])[:, None], rows[~kept]
