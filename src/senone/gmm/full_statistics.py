"""Posteriors and statistics of a full-covariance mixture.

Each frame meets only the Gaussians that the mixture's diagonal form preselects for it. The pairs
are then grouped by Gaussian, so that a matrix stays in the cache for all its frames.
"""

from typing import Any, NamedTuple

import numpy as np

from senone import simd
from senone.arrays import F32, F64, I32, I64, batches_of
from senone.estimation.workers import Workers
from senone.gmm.dense import NEGLIGIBLE, Frames, Selection, select_best, spans
from senone.gmm.full import FullMixture
from senone.gmm.scoring import BLOCK, set_lane
from senone.gmm.statistics import ClassFrames, Labels, MixtureStatistics, group_by_class
from senone.jit import helper, kernel

_FRAMES_PER_TASK = 4096
_FRAMES_PER_ROUND = 32 * _FRAMES_PER_TASK
_ENTRIES_PER_TASK = 8192
_TILE = 4
"""Rows of a whitener, or frames of an outer product, that are worked on together."""


class FullScorer(NamedTuple):
    """Gaussian g scores `log_peaks[g] - sum((whiteners[g] @ (x - means[g])) ** 2)`."""

    means: F32
    whiteners: F32
    """[gaussians, size, size], padded with zeros to a multiple of `_TILE`"""
    log_peaks: F32

    @classmethod
    def of(cls, mixture: FullMixture) -> "FullScorer":
        padding = (0, -mixture.dimension % _TILE)
        whiteners = (np.sqrt(0.5) * mixture.whiteners).astype(np.float32)
        padded = np.pad(whiteners, [(0, 0), padding, padding])
        return cls(mixture.means, padded, mixture.log_peaks.astype(np.float32))


def full_posteriors(
    mixture: FullMixture, scorer: FullScorer, frames: F32, preselect: int
) -> Selection:
    """Posteriors and likelihoods over each frame's `preselect` best diagonal Gaussians."""
    gaussians = select_best(mixture.diagonal, frames, preselect).gaussians
    pairs = np.arange(gaussians.size, dtype=np.int32)
    labels = Labels(pairs, gaussians.ravel(), np.ones(gaussians.size, np.float32))
    grouped = group_by_class([labels], mixture.gaussian_count)
    scores = np.empty(gaussians.shape, np.float32)
    block = simd.aligned_rows(scorer.whiteners.shape[1])
    _score_pairs(scorer, frames, grouped.starts, grouped.rows, block, scores)
    best = scores.max(axis=1, keepdims=True)
    posteriors = np.exp(np.maximum(scores - best, -80))  # Denormal results would be slow.
    totals = posteriors.sum(axis=1, keepdims=True)
    return Selection(gaussians, posteriors / totals, (best + np.log(totals))[:, 0])


def accumulate_full(
    mixture: FullMixture,
    frames: Frames,
    preselect: int,
    workers: Workers,
    label: str | None = None,
) -> MixtureStatistics:
    """Its moments are [gaussians, 1 + dimension, 1 + dimension]: sums of `outer([1, x], [1, x])`.

    Threads share the frames to find posteriors, and then the Gaussians to add them up.
    """
    scorer, size = FullScorer.of(mixture), 1 + mixture.dimension
    rows = simd.aligned_rows(mixture.gaussian_count * size, size, np.float64)

    def add_round(chunk: F32) -> float:
        def find(span: slice) -> tuple[Labels, float]:
            found = full_posteriors(mixture, scorer, chunk[span], preselect)
            labels = significant(found, span.start)
            return labels, found.log_likelihoods.sum(dtype=np.float64)

        parts = list(workers.map(find, spans(len(chunk), _FRAMES_PER_TASK)))
        grouped = group_by_class([labels for labels, _ in parts], mixture.gaussian_count)

        def add(gaussians: range) -> None:
            points = simd.aligned_rows(2 * _TILE, size, np.float64)
            _add_products(chunk, grouped, gaussians.start, gaussians.stop, points, rows)

        workers.run(add, batches_of(grouped.starts, _ENTRIES_PER_TASK))
        return sum(total for _, total in parts)

    total = 0.0
    with workers.progress.task(label or "", len(frames)) as advance:
        for span in spans(len(frames), _FRAMES_PER_ROUND):
            total += add_round(frames[span])
            advance(span.stop - span.start)
    lower = rows[:, :size].reshape(-1, size, size)
    return MixtureStatistics(np.where(np.tri(size, dtype=bool), lower, lower.mT), total)


def significant(selection: Selection, first_row: int = 0) -> Labels:
    """The pairs of a frame and a Gaussian that are worth adding up."""
    kept = np.flatnonzero(selection.posteriors >= NEGLIGIBLE)
    rows = (first_row + kept // selection.gaussians.shape[1]).astype(np.int32)
    return Labels(rows, selection.gaussians.take(kept), selection.posteriors.take(kept))


@kernel
def _score_pairs(
    scorer: FullScorer, frames: F32, starts: I64, pairs: I32, block: F32, scores: F32
) -> None:
    """`pairs` are indices into the flat `scores`, grouped by Gaussian."""
    per_frame = np.uint32(scores.shape[1])
    for g in range(len(starts) - 1):
        for entry in range(starts[g], starts[g + 1], BLOCK):
            size = min(BLOCK, starts[g + 1] - entry)
            for lane in range(size):
                row: Any = np.uint32(pairs[entry + lane]) // per_frame
                set_lane(block, lane, frames, row)
            for d in range(frames.shape[1]):
                mean = simd.broadcast(scorer.means, g * frames.shape[1] + d)
                simd.store(block, d * BLOCK, simd.load(block, d * BLOCK) - mean)
            distances = _squared_norms(scorer.whiteners, g, block)
            simd.store(block, 0, simd.broadcast(scorer.log_peaks, g) - distances)
            for lane in range(size):
                scores.flat[pairs[entry + lane]] = block[0, lane]


@helper
def _squared_norms(whiteners: F32, g: int, block: F32) -> simd.Vector:
    size = len(block)
    total = simd.splat(np.float32(0))
    for row in range(0, size, _TILE):
        at = (g * size + row) * size
        y0 = y1 = y2 = y3 = simd.splat(np.float32(0))
        for d in range(row + _TILE):
            x = simd.load(block, d * BLOCK)
            y0 = y0 + simd.broadcast(whiteners, at + d) * x
            y1 = y1 + simd.broadcast(whiteners, at + size + d) * x
            y2 = y2 + simd.broadcast(whiteners, at + 2 * size + d) * x
            y3 = y3 + simd.broadcast(whiteners, at + 3 * size + d) * x
        total = total + ((y0 * y0 + y1 * y1) + (y2 * y2 + y3 * y3))
    return total


@kernel
def _add_products(
    frames: F32, grouped: ClassFrames, first: int, stop: int, points: F64, rows: F64
) -> None:
    """Fill each Gaussian's lower triangle. `points` holds a tile of [1, x], then it weighted."""
    size, width = 1 + frames.shape[1], points.shape[1]
    for g in range(first, stop):
        end = grouped.starts[g + 1]
        for entry in range(grouped.starts[g], end, _TILE):
            for i in range(_TILE):
                frame = np.uintp(grouped.rows[min(entry + i, end - 1)])
                weight = np.float64(grouped.weights[entry + i]) if entry + i < end else 0.0
                points[i, 0], points[_TILE + i, 0] = 1, weight
                for d in range(size - 1):
                    points[i, np.uintp(1 + d)] = frames[frame, d]
                    points[_TILE + i, np.uintp(1 + d)] = weight * frames[frame, d]
            for column in range(0, size, simd.LANES):
                x0, x1 = simd.load(points, column), simd.load(points, width + column)
                x2 = simd.load(points, 2 * width + column)
                x3 = simd.load(points, 3 * width + column)
                for row in range(column, size):
                    at, weighted = (g * size + row) * width + column, _TILE * width + row
                    total = simd.load(rows, at) + simd.broadcast(points, weighted) * x0
                    total = total + simd.broadcast(points, weighted + width) * x1
                    total = total + simd.broadcast(points, weighted + 2 * width) * x2
                    total = total + simd.broadcast(points, weighted + 3 * width) * x3
                    simd.store(rows, at, total)
