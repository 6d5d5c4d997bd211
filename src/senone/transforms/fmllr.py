"""fMLLR: an affine map per speaker that makes the speaker's features fit the model."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from senone.arrays import F32, F64, I32, I64, Array, offsets_of
from senone.estimation.workers import Workers
from senone.features.featureset import FeatureSet
from senone.gmm.mixtures import Mixtures
from senone.gmm.statistics import Labels, gaussian_posteriors, group_by_class
from senone.transforms.rows import RowStatistics, sparse_product, weighted_scatters

_SWEEPS = 8
_APPLIED_AT_ONCE = 2048


@dataclass(frozen=True)
class FmllrOptions:
    rounds: int = 5
    """How often Gaussian posteriors and the transform are estimated in turn."""
    prior_frames: float = 300.0
    """The weight of the belief that no transform is needed. It keeps a transform from a few
    seconds of speech near the identity, and fades as speech is added."""
    most_frames: int = 30_000
    """A speaker with more is sampled evenly."""


def identity_transforms(features: FeatureSet) -> F64:
    """[speakers, dimension, dimension + 1]; the last column is added."""
    dimension = features.dimension
    return np.tile(np.eye(dimension, dimension + 1), (features.speakers.max() + 1, 1, 1))


def estimate_transforms(
    mixtures: Mixtures,
    features: FeatureSet,
    labels: Labels,
    workers: Workers,
    options: FmllrOptions,
    applied: F64,
) -> F64:
    """Better transforms than the ones `applied` to `features`, given frames' senones."""
    entries = entries_by_speaker(features, labels)
    precisions = 1 / mixtures.variances
    table: Array = np.hstack([precisions, mixtures.means * precisions])
    prior = _prior(mixtures, table, options.prior_frames)

    def estimate(speaker: int) -> F64:
        own = labels.take(entries[speaker]).thinned(options.most_frames)
        if not len(own.rows):
            return applied[speaker]
        undoing = np.linalg.inv(_square(applied[speaker])).astype(np.float32)
        extended = _with_ones(features.frames[own.rows]) @ undoing.T
        own = own._replace(rows=np.arange(len(own.rows), dtype=np.int32))
        grouped = group_by_class([own], mixtures.senone_count)
        transform = applied[speaker]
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


def change_between(applied: F64, wanted: F64) -> F64:
    """What takes features from one set of transforms to another, so that one copy of them does."""
    return wanted @ np.linalg.inv(_square(applied))


def _square(transforms: F64) -> F64:
    """With a last row that keeps the constant 1."""
    size = transforms.shape[-1]
    square = np.broadcast_to(np.eye(size), (*transforms.shape[:-2], size, size)).copy()
    square[..., :-1, :] = transforms
    return square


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


def apply_transforms(features: FeatureSet, transforms: F64, workers: Workers) -> None:
    """Overwrite each speaker's frames."""

    def apply(piece: tuple[int, int, int]) -> None:
        speaker, first, stop = piece
        transform, own = transforms[speaker].astype(np.float32), features.frames[first:stop]
        np.add(own @ transform[:, :-1].T, transform[:, -1], out=own)

    workers.run(apply, _pieces(features.speakers, features.offsets))


def _pieces(speakers: I32, offsets: I64) -> list[tuple[int, int, int]]:
    """Runs of one speaker's frames: the speaker, the first frame and the stop."""
    changes = np.flatnonzero(np.diff(speakers, prepend=-1, append=-1))
    return [
        (speakers[first], start, min(start + _APPLIED_AT_ONCE, offsets[stop]))
        for first, stop in pairwise(changes)
        for start in range(offsets[first], offsets[stop], _APPLIED_AT_ONCE)
    ]
