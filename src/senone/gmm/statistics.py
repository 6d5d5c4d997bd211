"""The sufficient statistics of mixtures, gathered senone by senone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from senone import simd
from senone.arrays import F32, F64, I32, I64, Array, batches_of, offsets_of
from senone.estimation.workers import Workers
from senone.gmm.mixtures import Mixtures
from senone.gmm.scoring import BLOCK, ScoreCache, Scorer, new_cache, score_mixture, set_lane
from senone.jit import helper, kernel

_ENTRIES_PER_TASK = 32_768
_LEAST_SHARE = 0.01


class Labels(NamedTuple):
    """Entry i gives `weights[i]` of frame `rows[i]` to `classes[i]` (senones, as a rule)."""

    rows: I32
    classes: I32
    weights: F32

    @classmethod
    def joined(cls, parts: Iterable["Labels"]) -> "Labels":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, entries: Array | slice) -> "Labels":
        return Labels._make(np.ascontiguousarray(array[entries]) for array in self)

    def thinned(self, most: int) -> "Labels":
        """At most this many entries, evenly spaced."""
        if len(self.rows) <= most:
            return self
        return self.take(np.arange(most) * len(self.rows) // most)


class ClassFrames(NamedTuple):
    """The same entries grouped by class, so that a senone is scored on full blocks of frames."""

    starts: I64
    """[classes + 1], into the entries"""
    rows: I32
    weights: F32


def group_by_class(parts: Sequence[Labels], class_count: int) -> ClassFrames:
    counts = np.zeros(class_count, np.int64)
    for part in parts:
        counts += np.bincount(part.classes, minlength=class_count)
    starts = offsets_of(counts)
    grouped = ClassFrames(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32))
    cursors = starts[:-1].copy()
    for part in parts:
        _scatter(part, cursors, grouped)
    return grouped


@kernel
def _scatter(labels: Labels, cursors: I64, grouped: ClassFrames) -> None:
    for i in range(len(labels.rows)):
        at = cursors[labels.classes[i]]
        grouped.rows[at], grouped.weights[at] = labels.rows[i], labels.weights[i]
        cursors[labels.classes[i]] = at + 1


@dataclass(frozen=True, eq=False)
class MixtureStatistics:
    moments: F64
    """[gaussians, 1 + 2 * dimension]: the posterior-weighted sums of 1, x and x squared"""
    log_likelihood: float
    """Of the frames given their senones, weighted and summed"""

    def __add__(self, other: "MixtureStatistics") -> "MixtureStatistics":
        return MixtureStatistics(
            self.moments + other.moments, self.log_likelihood + other.log_likelihood
        )


def split_moments(moments: F64) -> tuple[F64, F64, F64]:
    """Counts [n, 1], sums [n, dimension] and sums of squares [n, dimension]."""
    dimension = moments.shape[1] // 2
    return moments[:, :1], moments[:, 1 : 1 + dimension], moments[:, 1 + dimension :]


def means_and_variances(moments: F64) -> tuple[F64, F64]:
    """Maximum-likelihood estimates; zeros for a row with no count."""
    counts, sums, squares = split_moments(moments)
    inverse = 1 / np.maximum(counts, 1e-30)
    means = sums * inverse
    return means, np.maximum(squares * inverse - means * means, 0)


def accumulate(
    mixtures: Mixtures, frames: F32, grouped: ClassFrames, workers: Workers
) -> MixtureStatistics:
    """Share each senone's frames among its Gaussians."""
    return _gather(mixtures.scorer, frames, grouped, workers)


def _gather(
    scorer: Scorer, frames: F32, grouped: ClassFrames, workers: Workers
) -> MixtureStatistics:
    """Tasks own disjoint senones, so threads fill one array and no order of adding arises."""
    width = 1 + 2 * frames.shape[1]
    moments = simd.aligned_rows(len(scorer.coefficients), width, np.float64)

    def work(senones: range) -> float:
        pair = simd.aligned_rows(2, BLOCK, np.float64)
        powers = simd.aligned_rows(BLOCK, width, np.float64)
        return _accumulate(
            scorer,
            new_cache(scorer),
            frames,
            grouped,
            senones.start,
            senones.stop,
            pair,
            powers,
            moments,
        )

    total = workers.add(work, batches_of(grouped.starts, _ENTRIES_PER_TASK))
    return MixtureStatistics(workers.ranks.sum(moments[:, :width]), float(workers.ranks.sum(total)))


def class_moments(frames: F32, grouped: ClassFrames, workers: Workers) -> F64:
    """[classes, 1 + 2 * dimension]: the statistics of one Gaussian per class."""
    count = len(grouped.starts) - 1
    # A lone Gaussian takes every frame whatever its score, so it needs no dimensions.
    lone = Scorer(np.arange(count + 1), np.zeros((count, 1), np.float32))
    return _gather(lone, frames, grouped, workers).moments


@helper
def block_posteriors(
    scorer: Scorer, cache: ScoreCache, frames: F32, grouped: ClassFrames, senone: int, entry: int
) -> tuple[int, float]:
    """Score a senone on the block of its frames that begins at `entry`.

    Leaves each Gaussian's weighted posteriors in `cache.gaussians`. Returns the number of frames
    and their weighted log-likelihood.
    """
    size = min(BLOCK, grouped.starts[senone + 1] - entry)
    for lane in range(BLOCK):
        # Spare lanes repeat a frame with no weight, since stale ones might score NaN.
        set_lane(cache.block, lane, frames, grouped.rows[entry + min(lane, size - 1)])
        cache.scores[0, lane] = grouped.weights[entry + lane] if lane < size else 0
        upcoming = grouped.rows[min(entry + lane + BLOCK, len(grouped.rows) - 1)]
        for d in range(0, frames.shape[1] + simd.LANES - 1, simd.LANES):
            simd.prefetch(frames, upcoming * frames.shape[1] + d)
    first, stop = scorer.starts[senone], scorer.starts[senone + 1]
    scores, total = score_mixture(scorer.coefficients, first, stop, cache.block, cache.gaussians)
    weights = simd.load(cache.scores, 0)
    scale = weights / total
    for g in range(stop - first):
        simd.store(cache.gaussians, g * BLOCK, simd.load(cache.gaussians, g * BLOCK) * scale)
    simd.store(cache.scores, 0, scores * weights)
    log_likelihood = 0.0
    for lane in range(size):
        log_likelihood += cache.scores[0, lane]
    return size, log_likelihood


@helper
def _add_pair(posteriors: F64, powers: F64, moments: F64, row: int, both: bool) -> None:
    """Add a block's frames to Gaussian `row` and, if `both`, the next; they share each load."""
    width = powers.shape[1]
    for column in range(0, width, simd.LANES):
        sum0 = sum1 = simd.splat(0.0)
        for lane in range(BLOCK):
            values = simd.load(powers, lane * width + column)
            sum0 = sum0 + simd.broadcast(posteriors, lane) * values
            sum1 = sum1 + simd.broadcast(posteriors, BLOCK + lane) * values
        at = row * width + column
        simd.store(moments, at, simd.load(moments, at) + sum0)
        if both:
            simd.store(moments, at + width, simd.load(moments, at + width) + sum1)


@kernel
def _accumulate(
    scorer: Scorer,
    cache: ScoreCache,
    frames: F32,
    grouped: ClassFrames,
    first_senone: int,
    stop_senone: int,
    pair: F64,
    powers: F64,
    moments: F64,
) -> float:
    dimension = frames.shape[1]
    total = 0.0
    for senone in range(first_senone, stop_senone):
        first, stop = scorer.starts[senone], scorer.starts[senone + 1]
        for entry in range(grouped.starts[senone], grouped.starts[senone + 1], BLOCK):
            size, log_likelihood = block_posteriors(scorer, cache, frames, grouped, senone, entry)
            total += log_likelihood
            for lane in range(size):
                row = np.uintp(grouped.rows[entry + lane])
                powers[lane, 0] = 1
                for d in range(dimension):
                    x = np.float64(frames[row, d])
                    powers[lane, np.uintp(1 + d)] = x
                    powers[lane, np.uintp(1 + dimension + d)] = x * x
            for g in range(0, stop - first, 2):
                simd.store(pair, 0, simd.widen(simd.load(cache.gaussians, g * BLOCK)))
                simd.store(pair, BLOCK, simd.widen(simd.load(cache.gaussians, (g + 1) * BLOCK)))
                _add_pair(pair, powers, moments, first + g, first + g + 1 < stop)
    return total


def gaussian_posteriors(mixtures: Mixtures, frames: F32, grouped: ClassFrames) -> Labels:
    """Each entry shared among its senone's Gaussians, which become the classes.

    Shares below 1% are left out.
    """
    room = int(np.diff(grouped.starts) @ np.diff(mixtures.starts).clip(max=round(1 / _LEAST_SHARE)))
    found = Labels(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.float32))
    count = _list_posteriors(mixtures.scorer, new_cache(mixtures.scorer), frames, grouped, found)
    return found.take(slice(count))


@kernel
def _list_posteriors(
    scorer: Scorer, cache: ScoreCache, frames: F32, grouped: ClassFrames, found: Labels
) -> int:
    count = 0
    for senone in range(len(grouped.starts) - 1):
        first, stop = scorer.starts[senone], scorer.starts[senone + 1]
        for entry in range(grouped.starts[senone], grouped.starts[senone + 1], BLOCK):
            size, _ = block_posteriors(scorer, cache, frames, grouped, senone, entry)
            for lane in range(size):
                for g in range(stop - first):
                    if cache.gaussians[g, lane] > _LEAST_SHARE * grouped.weights[entry + lane]:
                        found.rows[count] = grouped.rows[entry + lane]
                        found.classes[count] = first + g
                        found.weights[count] = cache.gaussians[g, lane]
                        count += 1
    return count
