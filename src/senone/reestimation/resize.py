"""More Gaussians or fewer tied states for a saved model, from its statistics alone."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from senone.arrays import F64, I64, Array, offsets_of
from senone.errors import SenoneError, UsageError
from senone.files import PathLike
from senone.gmm.adaptation import implied_moments
from senone.gmm.growth import OCCUPANCY_POWER, share_out, split
from senone.gmm.mixtures import Mixtures
from senone.gmm.statistics import means_and_variances
from senone.gmm.update import variance_floor
from senone.hmm.clustering import merges
from senone.model.acoustic import AcousticModel, save_model
from senone.reestimation.structure import ModelLike, starting_model
from senone.training.recipe import Stage

_UNSEEN_FRAMES = 1e-3
"""A state that was never seen counts as this much, so that it is merged first."""
_MOST_GAUSSIANS = 10**7


def split_mixtures(
    model: ModelLike,
    *,
    gaussians: int | None = None,
    per_state: int | None = None,
    statfile: PathLike | None = None,
    output: PathLike | None = None,
) -> AcousticModel:
    """Split the heaviest Gaussians, up to about `gaussians` in all or to `per_state` in each state.

    None is removed. `gaussians` are shared out by occupancy, as in training.
    """
    start = starting_model(model, statfile=statfile)
    mixtures = start.mixtures
    total = (gaussians or 0) + (per_state or 0) * mixtures.senone_count
    if (gaussians is None) == (per_state is None) or not 1 <= total <= _MOST_GAUSSIANS:
        raise UsageError(
            f"Give either --gaussians or --per-state, for 1 to {_MOST_GAUSSIANS:,} Gaussians."
        )
    if gaussians is None:
        sizes = np.full(mixtures.senone_count, per_state)
    else:
        sizes = _sizes_within(_frames(start), np.diff(mixtures.starts), gaussians)
    unadapted = start.unadapted and split(start.unadapted, sizes)
    return _saved(replace(start, mixtures=split(mixtures, sizes), unadapted=unadapted), output)


def _sizes_within(frames: F64, present: I64, total: int) -> I64:
    """States that already exceed their share keep what they have, and the others make room."""
    sizes, free = present.copy(), np.ones(len(present), np.bool_)
    while (room := total - present[~free].sum()) > present[free].sum():
        shares = share_out(frames[free], room, OCCUPANCY_POWER, Stage.least_gaussian_frames)
        if not (over := shares < present[free]).any():
            sizes[free] = shares
            break
        free[np.flatnonzero(free)[over]] = False
        if not free.any():
            break
    return sizes


def cluster_states(
    model: ModelLike,
    *,
    states: int,
    across_units: bool = False,
    statfile: PathLike | None = None,
    output: PathLike | None = None,
) -> AcousticModel:
    """Tie the states whose merging loses least likelihood, until `states` are left.

    Only the contexts of one state of one unit are merged, unless `across_units`. Silence and
    noise never are. A merged state has all the Gaussians of its members.
    """
    start = starting_model(model, statfile=statfile)
    mixtures, tying = start.mixtures, start.hmms.tying
    frames = _frames(start) + _UNSEEN_FRAMES
    moments = mixtures.per_senone(
        implied_moments(mixtures, frames[mixtures.owners] * mixtures.weights)
    )
    _, spread = means_and_variances(moments.sum(axis=0, keepdims=True))
    floor = variance_floor(spread[0], Stage.variance_floor, absolute=False)

    groups = _groups(start, across_units)
    fewest = mixtures.senone_count - sum(len(group) - 1 for group in groups)
    if not fewest <= states <= mixtures.senone_count:
        raise UsageError(
            f"The model's {mixtures.senone_count} states can be merged to no fewer than {fewest}, "
            f"and not to {states}. Give a number between"
            + ("." if across_units else ", or allow more merging with --across-units.")
        )

    def merged(group: Array) -> Iterator[tuple[float, list[int]]]:
        return ((loss, group[rows].tolist()) for loss, rows in merges(moments[group], floor))

    clusters = np.arange(mixtures.senone_count)
    for _, members in islice(heapq.merge(*map(merged, groups)), mixtures.senone_count - states):
        clusters[members] = min(members)
    clusters = np.unique(clusters, return_inverse=True)[1]
    tying = replace(tying, leaf_senones=clusters[tying.leaf_senones].astype(np.int32))
    clustered = replace(
        start,
        hmms=replace(start.hmms, tying=tying),
        mixtures=_joined(mixtures, clusters, frames),
        unadapted=start.unadapted and _joined(start.unadapted, clusters, frames),
    )
    return _saved(clustered, output)


def _groups(model: AcousticModel, across_units: bool) -> list[Array]:
    """The sets of senones within which any may be merged."""
    tying = model.hmms.tying
    states = np.zeros(tying.senone_count, np.int64)
    if not across_units:
        states[tying.leaf_senones] = tying.leaf_states
    groups = defaultdict(list)
    for senone in np.flatnonzero(model.speech_senones):
        groups[states[senone]].append(senone)
    return list(map(np.array, groups.values()))


def _joined(mixtures: Mixtures, clusters: Array, frames: F64) -> Mixtures:
    owners = clusters[mixtures.owners]
    by_use = replace(mixtures, weights=mixtures.weights * frames[mixtures.owners])
    return by_use.take(np.argsort(owners, kind="stable"), offsets_of(np.bincount(owners)))


def _frames(model: AcousticModel) -> F64:
    if not model.mixtures.occupancies.any():
        raise SenoneError(
            "The model holds no occupancies. Re-estimate it once on some data, or give --statfile."
        )
    return model.mixtures.senone_occupancies


def _saved(model: AcousticModel, output: PathLike | None) -> AcousticModel:
    if output is not None:
        save_model(model, output)
    return model
