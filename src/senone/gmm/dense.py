"""One large diagonal mixture on every frame: its statistics, and each frame's best Gaussians.

The mixture is a `Mixtures` of one senone. Few of its Gaussians matter to any one frame, so they
are looked for in groups: a group whose best is too weak is passed over whole.
"""

from typing import NamedTuple, Protocol

import numpy as np

from senone import simd
from senone.arrays import F32, F64, I32
from senone.estimation.workers import Workers
from senone.gmm.mixtures import Mixtures
from senone.gmm.scoring import BLOCK, new_cache, score_mixture, set_lane
from senone.gmm.statistics import MixtureStatistics
from senone.jit import helper, kernel

NEGLIGIBLE = 1e-6
"""A Gaussian gets nothing from a frame of which it holds less."""

_FRAMES_PER_TASK = 8192
_GROUP = 16


class Frames(Protocol):
    """A C-contiguous [frames, dimension] array, or anything that reads slices of one on demand."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> F32: ...


def spans(count: int, size: int) -> list[slice]:
    """Slices of `size` that cover `count` items. There is always one, if only an empty one."""
    return [slice(first, min(first + size, count)) for first in range(0, max(count, 1), size)]


class _Room(NamedTuple):
    """One thread's working memory."""

    block: F32
    gaussians: F32
    """[gaussians and more, BLOCK], as `score_mixture` leaves them"""
    group: int
    """Gaussians per group"""
    peaks: F32
    """[groups, BLOCK], the best of each group"""
    totals: F32
    """[2, BLOCK]: each frame's log-likelihood, and its sum over `gaussians`"""
    groups: I32
    found: I32
    """The groups, and the Gaussians, that `_find` found last"""


def _new_room(mixture: Mixtures, group: int) -> _Room:
    cache, count = new_cache(mixture.scorer), mixture.gaussian_count
    peaks, totals = simd.aligned_rows(-(-count // group)), simd.aligned_rows(2)
    groups, found = np.empty((2, count + 1), np.int32)
    return _Room(cache.block, cache.gaussians, group, peaks, totals, groups, found)


def accumulate_dense(
    mixture: Mixtures, frames: Frames, workers: Workers, label: str | None = None
) -> MixtureStatistics:
    """Share every frame among all the Gaussians."""
    width, coefficients = 1 + 2 * mixture.dimension, mixture.scorer.coefficients

    def work(span: slice) -> MixtureStatistics:
        moments = simd.aligned_rows(mixture.gaussian_count, width, np.float64)
        powers = simd.aligned_rows(BLOCK, width, np.float64)
        total = _accumulate(coefficients, _new_room(mixture, _GROUP), frames[span], powers, moments)
        return MixtureStatistics(moments[:, :width], total)

    return workers.add(work, spans(len(frames), _FRAMES_PER_TASK), label)


class Selection(NamedTuple):
    """Some Gaussians for each frame, in no special order."""

    gaussians: I32
    """[frames, n]"""
    posteriors: F32
    """[frames, n]"""
    log_likelihoods: F32
    """[frames]"""


def select_best(mixture: Mixtures, frames: F32, count: int) -> Selection:
    """Each frame's `count` best Gaussians. Posteriors and likelihoods are the whole mixture's."""
    count = min(count, mixture.gaussian_count)
    selection = Selection(
        np.empty((len(frames), count), np.int32),
        np.empty((len(frames), count), np.float32),
        np.empty(len(frames), np.float32),
    )
    # With several groups for each place, few Gaussians beyond the best pass the bar.
    room = _new_room(mixture, int(np.clip(mixture.gaussian_count // (4 * count), 1, _GROUP)))
    _select(mixture.scorer.coefficients, room, frames, simd.aligned_rows(count), selection)
    return selection


@helper
def _score_block(coefficients: F32, room: _Room, frames: F32, first: int) -> int:
    """Fill `room` for the block of frames that begins at `first`, and return its size."""
    size, count = min(BLOCK, len(frames) - first), len(coefficients)
    for lane in range(BLOCK):
        set_lane(room.block, lane, frames, first + min(lane, size - 1))
    scores, total = score_mixture(coefficients, 0, count, room.block, room.gaussians)
    simd.store(room.totals, 0, scores)
    simd.store(room.totals, BLOCK, total)
    for group in range(len(room.peaks)):
        peak = simd.splat(np.float32(0))
        for g in range(group * room.group, min((group + 1) * room.group, count)):
            peak = simd.maximum(simd.load(room.gaussians, g * BLOCK), peak)
        simd.store(room.peaks, group * BLOCK, peak)
    return size


@helper
def _find(room: _Room, count: int, lane: int, bar: float) -> int:
    """List the Gaussians that reach `bar`, with no branch to mispredict. Returns their number."""
    groups, found, column = 0, 0, np.uintp(lane)
    for group in range(len(room.peaks)):
        room.groups[np.uintp(groups)] = group
        groups += room.peaks[group, column] >= bar
    for i in range(groups):
        first = room.groups[i] * room.group
        for g in range(first, min(first + room.group, count)):
            room.found[np.uintp(found)] = g
            found += room.gaussians[np.uintp(g), column] >= bar
    return found


@kernel
def _accumulate(coefficients: F32, room: _Room, frames: F32, powers: F64, moments: F64) -> float:
    dimension, width = frames.shape[1], powers.shape[1]
    total = 0.0
    for first in range(0, len(frames), BLOCK):
        size = _score_block(coefficients, room, frames, first)
        for lane in range(size):
            powers[lane, 0] = 1
            for d in range(dimension):
                x = np.float64(frames[np.uintp(first + lane), d])
                powers[lane, np.uintp(1 + d)] = x
                powers[lane, np.uintp(1 + dimension + d)] = x * x
        for lane in range(size):
            total += room.totals[0, lane]
            mass = room.totals[1, lane]
            for i in range(_find(room, len(coefficients), lane, np.float32(NEGLIGIBLE) * mass)):
                g = room.found[i]
                weight = simd.splat(np.float64(room.gaussians[np.uintp(g), lane] / mass))
                for column in range(0, width, simd.LANES):
                    added = weight * simd.load(powers, lane * width + column)
                    at = g * width + column
                    simd.store(moments, at, simd.load(moments, at) + added)
    return total


@kernel
def _select(coefficients: F32, room: _Room, frames: F32, best: F32, selection: Selection) -> None:
    count = len(best)
    for first in range(0, len(frames), BLOCK):
        size = _score_block(coefficients, room, frames, first)
        _sort_peaks(room.peaks, best)
        for lane in range(size):
            # The `count` best peaks are that many Gaussians, so no weaker one can have a place.
            found = _find(room, len(coefficients), lane, best[count - 1, lane])
            for last in range(found - 1, count - 1, -1):
                weakest, least = last, room.gaussians[np.uintp(room.found[last]), lane]
                for i in range(last):
                    value = room.gaussians[np.uintp(room.found[i]), lane]
                    weakest, least = (i, value) if value < least else (weakest, least)
                room.found[weakest] = room.found[last]
            for i in range(count):
                g = room.found[i] if found >= count else i  # Fewer are found only among NaNs.
                selection.gaussians[first + lane, i] = g
                posterior = room.gaussians[np.uintp(g), lane] / room.totals[1, lane]
                selection.posteriors[first + lane, i] = posterior
            selection.log_likelihoods[first + lane] = room.totals[0, lane]


@helper
def _sort_peaks(peaks: F32, best: F32) -> None:
    """Fill `best` with the largest peaks in falling order, by insertion in all lanes at once."""
    zero = simd.splat(np.float32(0))
    for place in range(len(best)):
        simd.store(best, place * BLOCK, zero)
    for group in range(len(peaks)):
        negated = zero - simd.load(peaks, group * BLOCK)
        for place in range(len(best)):
            held = simd.load(best, place * BLOCK)
            simd.store(best, place * BLOCK, simd.maximum(held, zero - negated))
            negated = simd.maximum(zero - held, negated)
