"""Giving senones more Gaussians: by splitting, or afresh by k-means."""

from dataclasses import replace

import numpy as np

from senone.arrays import F32, F64, I64, offsets_of, owners_of
from senone.estimation.workers import Workers
from senone.gmm.mixtures import Mixtures
from senone.gmm.statistics import ClassFrames, accumulate
from senone.gmm.update import UpdateOptions, maximum_likelihood

OCCUPANCY_POWER = 0.25
"""Mixtures grow with this power of their senone's frames."""
_SPLIT_OFFSET = 0.2
"""How far each half of a split Gaussian moves, in standard deviations."""
_KMEANS_PASSES = 3
_HARD = 1e-3
"""Shrinking all variances by this leaves each frame to its nearest mean alone."""


def share_out(occupancies: F64, total: int, power: float, least_frames: float) -> I64:
    """Mixture sizes in proportion to occupancy ** power that sum to at most `total`.

    Every senone gets one Gaussian, and no more than leave `least_frames` for each.
    """
    claims = occupancies**power
    most = np.maximum(occupancies // least_frames, 1)
    low, high = 0.0, total / max(claims[occupancies > 0].min(initial=1), 1e-9)
    for _ in range(40):
        middle = (low + high) / 2
        fits = np.clip(np.rint(middle * claims), 1, most).sum() <= total
        low, high = (middle, high) if fits else (low, middle)
    return np.clip(np.rint(low * claims), 1, most).astype(np.int64)


def split(mixtures: Mixtures, sizes: I64) -> Mixtures:
    """Split each senone's heaviest Gaussians until it has `sizes` of them. None is removed."""
    while (missing := sizes - np.diff(mixtures.starts)).max() > 0:
        owners = mixtures.owners
        ranks = np.empty(len(owners), np.int64)
        ranks[np.lexsort((-mixtures.weights, owners))] = np.arange(len(owners))
        chosen = ranks - mixtures.starts[owners] < missing[owners]
        copies = 1 + chosen
        firsts = offsets_of(copies)
        parents, halves = owners_of(firsts), firsts[:-1][chosen]
        means, variances = mixtures.means[parents], mixtures.variances[parents]
        random = np.random.default_rng(mixtures.gaussian_count)
        offsets = random.standard_normal((len(halves), mixtures.dimension), np.float32)
        offsets *= _SPLIT_OFFSET * np.sqrt(variances[halves])
        means[halves] += offsets
        means[halves + 1] -= offsets
        mixtures = Mixtures(
            firsts[mixtures.starts],
            (mixtures.weights / copies)[parents],
            means,
            variances,
            (mixtures.occupancies / copies)[parents],
        )
    return mixtures


def without_starved(mixtures: Mixtures, least_count: float) -> Mixtures:
    """Drop the Gaussians with fewer frames, but never a senone's heaviest."""
    heaviest = np.maximum.reduceat(mixtures.weights, mixtures.starts[:-1])[mixtures.owners]
    kept = (mixtures.occupancies >= least_count) | (mixtures.weights == heaviest)
    if kept.all():
        return mixtures
    return mixtures.take(np.flatnonzero(kept), offsets_of(mixtures.per_senone(kept)))


def pooled(mixtures: Mixtures) -> Mixtures:
    """Each senone as the one Gaussian with its mixture's mean and variance."""
    weights = mixtures.weights[:, None]
    means = mixtures.per_senone(weights * mixtures.means)
    spread = mixtures.variances + (mixtures.means - means[mixtures.owners]) ** 2
    return Mixtures.single(
        means, mixtures.per_senone(weights * spread), mixtures.senone_occupancies
    )


def kmeans(
    mixtures: Mixtures,
    sizes: I64,
    frames: F32,
    grouped: ClassFrames,
    options: UpdateOptions,
    workers: Workers,
) -> Mixtures:
    """Mixtures of `sizes` Gaussians from clusters of each senone's frames.

    Distances are measured in the senone's own standard deviations. One with no frames is pooled.
    """
    by_rank = np.array(workers.ranks.gather(np.diff(grouped.starts)))
    available = by_rank.sum(axis=0)
    starts = offsets_of(np.minimum(sizes, available.clip(1)))
    owners = owners_of(starts)
    whole = pooled(mixtures).take(owners, starts)
    # Evenly spaced entries come from different utterances and speakers.
    place = (np.arange(len(owners)) - starts[owners] + 0.5) / np.diff(starts)[owners]
    entries = (place * available[owners]).astype(np.int64)
    entries -= by_rank[: workers.ranks.rank].sum(axis=0)[owners]
    here = (entries >= 0) & (entries < np.diff(grouped.starts)[owners])
    pulls = np.zeros_like(whole.means)
    pulls[here] = frames[grouped.rows[(grouped.starts[owners] + entries)[here]]] - whole.means[here]
    means = whole.means + workers.ranks.sum(pulls / 2).astype(np.float32)
    clusters = replace(whole, means=means)
    for _ in range(_KMEANS_PASSES):
        nearest = replace(
            whole, means=clusters.means, variances=whole.variances * np.float32(_HARD)
        )
        moments = accumulate(nearest, frames, grouped, workers).moments
        clusters, _ = maximum_likelihood(replace(whole, means=clusters.means), moments, options)
    return clusters
