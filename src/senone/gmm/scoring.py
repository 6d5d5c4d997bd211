"""Senone log-likelihoods, computed on demand for a block of frames at a time.

Searches see acoustics only through `begin_block` and `senone_score`. The frames of a block lie in
the vector lanes, so scoring a senone on all of them costs little more than on one.
"""

from typing import NamedTuple

import numpy as np

from senone import simd
from senone.arrays import F32, I64, Bool
from senone.jit import helper, kernel

BLOCK = simd.LANES
"""Frames per block."""

_TILE = 4
"""Gaussians scored together, so that their sums stay in registers."""


class Scorer(NamedTuple):
    """Gaussian g scores `constant - sum((slope * x + offset) ** 2)`.

    Unlike the expanded square, this form does not cancel for features far from zero.
    """

    starts: I64
    """[senones + 1], into the Gaussians"""
    coefficients: F32
    """[gaussians, 2 * dimension + 1]: slope and offset in turns, then the constant. With no rows,
    the frames are not features but ready log-likelihoods, one column per senone."""


def ready_scores(senone_count: int) -> Scorer:
    """The scorer for frames that already are [frames, senones] log-likelihoods."""
    return Scorer(np.zeros(senone_count + 1, np.int64), np.empty((0, 1), np.float32))


class ScoreCache(NamedTuple):
    """One thread's working memory."""

    block: F32
    """[dimension, BLOCK], the current frames"""
    scores: F32
    """[senones, BLOCK]"""
    known: Bool
    """[senones], whether `scores` holds this block's"""
    gaussians: F32
    """[largest mixture + _TILE, BLOCK], for the senone scored last: each Gaussian's weighted
    likelihood, divided by the largest"""


def new_cache(scorer: Scorer) -> ScoreCache:
    senones = len(scorer.starts) - 1
    return ScoreCache(
        simd.aligned_rows(scorer.coefficients.shape[1] // 2),
        simd.aligned_rows(senones),
        np.zeros(senones, np.bool_),
        simd.aligned_rows(int(np.diff(scorer.starts).max()) + _TILE),
    )


@helper
def begin_block(scorer: Scorer, cache: ScoreCache, frames: F32, first: int, stop: int) -> None:
    """Make `frames[first : min(first + BLOCK, stop)]` the current block."""
    ready = len(scorer.coefficients) == 0
    columns = cache.scores if ready else cache.block
    for lane in range(min(BLOCK, stop - first)):
        set_lane(columns, lane, frames, first + lane)
    for senone in range(len(cache.known)):
        cache.known[senone] = ready


@helper
def set_lane(columns: F32, lane: int, frames: F32, row: int) -> None:
    for d in range(min(len(columns), frames.shape[1])):
        columns[d, np.uintp(lane)] = frames[np.uintp(row), d]


@helper
def senone_score(scorer: Scorer, cache: ScoreCache, senone: int, lane: int) -> float:
    """The log-likelihood of frame `lane` of the current block."""
    if not cache.known[np.uintp(senone)]:
        first, stop = scorer.starts[senone], scorer.starts[senone + 1]
        scores, _ = score_mixture(scorer.coefficients, first, stop, cache.block, cache.gaussians)
        simd.store(cache.scores, senone * BLOCK, scores)
        cache.known[np.uintp(senone)] = True
    return cache.scores[np.uintp(senone), np.uintp(lane)]


@helper
def score_mixture(
    coefficients: F32, first: int, stop: int, block: F32, gaussians: F32
) -> tuple[simd.Vector, simd.Vector]:
    """Score Gaussians `first:stop` on a block.

    Fills `gaussians`, and returns the mixture's log-likelihood and the sum of `gaussians`.
    """
    width = coefficients.shape[1]
    count = stop - first
    best = simd.splat(np.float32(-np.inf))
    for g in range(0, count, _TILE):
        # A last, short tile repeats its final Gaussian: a lone sum would take as long to finish.
        row0 = (first + g) * width
        row1 = min(first + g + 1, stop - 1) * width
        row2 = min(first + g + 2, stop - 1) * width
        row3 = min(first + g + 3, stop - 1) * width
        sum0 = simd.broadcast(coefficients, row0 + width - 1)
        sum1 = simd.broadcast(coefficients, row1 + width - 1)
        sum2 = simd.broadcast(coefficients, row2 + width - 1)
        sum3 = simd.broadcast(coefficients, row3 + width - 1)
        for d in range(len(block)):
            x = simd.load(block, d * BLOCK)
            sum0 = sum0 - _squared_distance(coefficients, row0 + 2 * d, x)
            sum1 = sum1 - _squared_distance(coefficients, row1 + 2 * d, x)
            sum2 = sum2 - _squared_distance(coefficients, row2 + 2 * d, x)
            sum3 = sum3 - _squared_distance(coefficients, row3 + 2 * d, x)
        simd.store(gaussians, g * BLOCK, sum0)
        simd.store(gaussians, (g + 1) * BLOCK, sum1)
        simd.store(gaussians, (g + 2) * BLOCK, sum2)
        simd.store(gaussians, (g + 3) * BLOCK, sum3)
        best = simd.maximum(simd.maximum(best, sum0), simd.maximum(sum1, simd.maximum(sum2, sum3)))
    total = simd.splat(np.float32(0))
    for g in range(count):
        relative = simd.exp(simd.load(gaussians, g * BLOCK) - best)
        simd.store(gaussians, g * BLOCK, relative)
        total = total + relative
    return best + simd.log(total), total


@helper
def _squared_distance(coefficients: F32, at: int, x: simd.Vector) -> simd.Vector:
    distance = simd.broadcast(coefficients, at) * x + simd.broadcast(coefficients, at + 1)
    return distance * distance


def score_all(scorer: Scorer, frames: F32) -> F32:
    """Every senone on every frame: [frames, senones]."""
    scores = np.empty((len(frames), len(scorer.starts) - 1), np.float32)
    _score_all(scorer, new_cache(scorer), np.ascontiguousarray(frames, np.float32), scores)
    return scores


@kernel
def _score_all(scorer: Scorer, cache: ScoreCache, frames: F32, scores: F32) -> None:
    for t in range(len(frames)):
        if t % BLOCK == 0:
            begin_block(scorer, cache, frames, t, len(frames))
        for senone in range(scores.shape[1]):
            scores[t, senone] = senone_score(scorer, cache, senone, t % BLOCK)
