"""fMLLR: an affine map per speaker that makes the speaker's features fit the model."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from senone.arrays import F32, F64, I32, I64, Array, offsets_of
from senone.estimation.workers import Workers
from senone.features.featureset import FeatureSet, allocate
from senone.gmm.mixtures import Mixtures
from senone.gmm.statistics import Labels, gaussian_posteriors, group_by_class
from senone.transforms.rows import RowStatistics, sparse_product, weighted_scatters

_SWEEPS = 8
_APPLIED_AT_ONCE = 8192


@dataclass(frozen=True)
class FmllrOptions:
    rounds: int = 5
    """How often Gaussian posteriors and the transform are estimated in turn."""
    prior_frames: float = 300.0
    """The weight of the belief that no transform is needed. It keeps a transform from a few
    seconds of speech near the identity, and fades as speech is added."""
    most_frames: int = 30_000
    """A speaker with more is sampled evenly."""


def identity_transforms(speakers: int, dimension: int) -> F64:
    """[speakers, dimension, dimension + 1]; the last column is added."""
    return np.tile(np.eye(dimension, dimension + 1), (speakers, 1, 1))


def estimate_transforms(
    mixtures: Mixtures,
    features: FeatureSet,
    labels: Labels,
    workers: Workers,
    options: FmllrOptions,
    start: F64 | None = None,
) -> F64:
    """A transform for each speaker of the unadapted `features`, given frames' senones."""
    entries = entries_by_speaker(features, labels)
    start = identity_transforms(len(entries), features.dimension) if start is None else start
    precisions = 1 / mixtures.variances
    table: Array = np.hstack([precisions, mixtures.means * precisions])
    prior = _prior(mixtures, table, options.prior_frames)

    def estimate(speaker: int) -> F64:
        own = labels.take(entries[speaker]).thinned(options.most_frames)
        if not len(own.rows):
            return start[speaker]
        extended = _with_ones(features.frames[own.rows])
        own = own._replace(rows=np.arange(len(own.rows), dtype=np.int32))
        grouped = group_by_class([own], mixtures.senone_count)
        transform = start[speaker]
        for _ in range(options.rounds):
            adapted = extended @ transform.T.astype(np.float32)
            shares = gaussian_posteriors(mixtures, adapted, grouped)
            transform = (_statistics(extended, shares, table) + prior).improve(transform, _SWEEPS)
        return transform

    return np.stack(list(workers.map(estimate, range(len(entries)))))


def entries_by_speaker(features: FeatureSet, labels: Labels) -> list[I64]:
    count = int(features.speakers.max()) + 1
    small = features.speakers.astype(np.min_scalar_type(count))  # which sorts by radix
    speakers = np.repeat(small, np.diff(features.offsets))[labels.rows]
    bounds = offsets_of(np.bincount(speakers, minlength=count))
    return np.split(np.argsort(speakers, kind="stable"), bounds[1:-1])


def _with_ones(frames: F32) -> F32:
    return np.pad(frames, ((0, 0), (0, 1)), constant_values=1)


def _statistics(extended: F32, shares: Labels, table: F32) -> RowStatistics:
    """`table` holds each Gaussian's precisions, and then those times its mean."""
    per_frame = sparse_product(table, shares.classes, shares.rows, shares.weights, len(extended))
    precisions, pulls = np.hsplit(per_frame.astype(np.float32), 2)
    return RowStatistics(
        shares.weights.sum(dtype=np.float64),
        (pulls.T @ extended).astype(np.float64),
        weighted_scatters(extended, precisions),
    )


def _prior(mixtures: Mixtures, table: F32, frames: float) -> RowStatistics:
    """The expected statistics of so many frames drawn from the model. The identity suits them."""
    dimension = mixtures.dimension
    uses = mixtures.occupancies + 1e-3 * mixtures.weights
    weights = (frames * uses / uses.sum()).astype(np.float32)
    everyone = np.arange(mixtures.gaussian_count, dtype=np.int32)
    prior = _statistics(_with_ones(mixtures.means), Labels(everyone, everyone, weights), table)
    spreads = (table[:, :dimension] * weights[:, None]).T @ mixtures.variances
    prior.quadratic[:, np.arange(dimension), np.arange(dimension)] += spreads
    return prior


def apply_transforms(
    features: FeatureSet, transforms: F64, workers: Workers, out: F32 | None = None
) -> FeatureSet:
    """The adapted features, written to `out` if given. That may be `features.frames` itself."""
    frames = features.frames
    adapted = allocate(*frames.shape) if out is None else out

    def apply(piece: tuple[int, int, int]) -> None:
        speaker, first, stop = piece
        transform = transforms[speaker].astype(np.float32)
        np.add(frames[first:stop] @ transform[:, :-1].T, transform[:, -1], out=adapted[first:stop])

    workers.run(apply, _pieces(features.speakers, features.offsets))
    return features.with_frames(adapted)


def _pieces(speakers: I32, offsets: I64) -> list[tuple[int, int, int]]:
    """Runs of one speaker's frames: the speaker, the first frame and the stop."""
    changes = np.flatnonzero(np.diff(speakers, prepend=-1, append=-1))
    return [
        (speakers[first], start, min(start + _APPLIED_AT_ONCE, offsets[stop]))
        for first, stop in pairwise(changes)
        for start in range(offsets[first], offsets[stop], _APPLIED_AT_ONCE)
    ]
