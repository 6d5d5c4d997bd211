"""The steps of EM for one mixture, on frames that may be spread over MPI ranks."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from senone.arrays import F32, F64, I64, offsets_of, sum_rows
from senone.errors import SenoneError
from senone.estimation.ranks import Ranks
from senone.estimation.workers import Workers
from senone.features.settings import check_types, require, require_ranges
from senone.gmm.dense import Frames, accumulate_dense, spans
from senone.gmm.device import Device
from senone.gmm.full import (
    FullMixture,
    Mixture,
    bounded_covariances,
    covariances_of,
    diagonal_moments,
    diagonal_of,
)
from senone.gmm.full_statistics import accumulate_full
from senone.gmm.growth import split
from senone.gmm.mixtures import Mixtures
from senone.gmm.statistics import MixtureStatistics
from senone.gmm.update import UpdateOptions, maximum_likelihood
from senone.ubm.model import Pass

PRESELECT = 20

_WHAT = "UBM training"
_FRAMES_PER_TASK = 8192
_RESOLUTION = 2e-7
"""A deviation below this share of the mean is float32's rounding."""
_LEAST_COUNT = 3.0
_SAMPLE_PER_COMPONENT, _LEAST_SAMPLE = 16, 4096
_RIDGE = 1e-6
"""Gives a variance to directions in which the data has none, as when a column repeats."""


@dataclass(frozen=True)
class Settings:
    """The options of training; docs/ubm.md has their meanings."""

    init: Literal["split", "subsets"] = "split"
    iterations: tuple[int, ...] = (1, 2, 2, 4, 4, 4, 4, 8, 8, 8, 8, 8, 8)
    iteration_min: int = 3
    iteration_max: int = 10
    llk_gain: float | None = None
    floor_cov: float = 1e-2
    ceil_cov: float = 10.0
    reg_covar: float = 0.0
    full: bool = False
    full_iterations: int = 2
    preselect: int = PRESELECT
    seed: int = 0

    def __post_init__(self) -> None:
        check_types(self, _WHAT)
        counts = np.asarray(self.iterations)
        valid = counts.ndim == 1 and counts.dtype.kind == "i" and (counts >= 0).all()
        require(self, _WHAT, "iterations", bool(valid), "one or more numbers of passes")
        object.__setattr__(self, "iterations", tuple(counts.tolist()))
        none_below = dict.fromkeys(
            ["iteration_min", "iteration_max", "llk_gain", "reg_covar", "full_iterations", "seed"],
            (0, math.inf),
        )
        require_ranges(self, _WHAT, floor_cov=(1e-10, 1e10), preselect=(1, math.inf), **none_below)
        require_ranges(self, _WHAT, ceil_cov=(self.floor_cov, math.inf))


class Em:
    """Surveys the data at once; after that every rank must make the same calls."""

    def __init__(
        self,
        frames: Frames,
        components: int,
        settings: Settings,
        workers: Workers,
        ranks: Ranks,
        device: Device | None = None,
    ) -> None:
        self.settings, self.workers, self.ranks = settings, workers, ranks
        self._frames, self._device = frames, device
        self._firsts = offsets_of(ranks.gather(len(frames)))
        self.count = int(self._firsts[-1])
        if self.count < components:
            raise SenoneError(
                f"{self.count} frames are too few for {components} components. "
                "Give more data, or ask for fewer components."
            )
        self.mean, self.variance = self._survey()
        self._options = UpdateOptions(
            settings.floor_cov * self.variance, min(_LEAST_COUNT, self.count / components / 4)
        )

    def _survey(self) -> tuple[F64, F64]:
        """The data's mean and variance. A constant column gets a variance to be floored by."""
        origin = np.concatenate(self.ranks.gather(self._frames[:1]))[0].astype(np.float64)

        def add(span: slice) -> F64:
            shifted = self._frames[span] - origin
            return np.array([shifted.sum(axis=0), np.einsum("td,td->d", shifted, shifted)])

        sums = self.workers.add(add, spans(len(self._frames), _FRAMES_PER_TASK))
        shift, square = self.ranks.sum(sums) / self.count
        mean, variance = origin + shift, square - shift**2
        constant = variance <= (_RESOLUTION * mean) ** 2
        if constant.all():
            raise SenoneError(
                "All frames are the same, within float32's precision. Check the features; "
                "if they are far from zero, subtract their mean before storing them."
            )
        if constant.any():
            self.workers.progress.note(
                f"Column(s) {np.flatnonzero(constant).tolist()} (from 0) are constant, within "
                "float32's precision, and get one fixed variance."
            )
        variance = np.where(constant, np.maximum(1, (1e-3 * mean) ** 2), variance)
        if not (usable := (variance > 1e-24) & (variance < 1e30)).all():
            raise SenoneError(
                f"Column {usable.argmin()} has the variance {variance[usable.argmin()]:.3g}, "
                "beyond what float32 can score. Scale the features."
            )
        return mean, variance

    def single(self) -> Mixtures:
        return Mixtures.single(self.mean[None], self.variance[None], np.array([self.count]))

    def from_subsets(self, components: int) -> Mixtures:
        """Each Gaussian from the part of a random sample that is nearest to a random seed."""
        random = np.random.default_rng(self.settings.seed)
        size = min(self.count, max(_LEAST_SAMPLE, _SAMPLE_PER_COMPONENT * components))
        rows = np.sort(random.choice(self.count, size, replace=False))
        rows = rows[rows >= self._firsts[self.ranks.rank]] - self._firsts[self.ranks.rank]
        mine = [self._frames[row : row + 1] for row in rows[rows < len(self._frames)].tolist()]
        sample = np.concatenate(self.ranks.gather(np.concatenate([self._frames[:0], *mine])))
        points = ((sample - self.mean) / np.sqrt(self.variance)).astype(np.float32)
        powers = np.hstack([np.ones((size, 1)), sample, sample.astype(np.float64) ** 2])
        moments = sum_rows(powers, _nearest_seeds(points, components, random), components)
        alike = self.single().take(np.zeros(components, np.int64), offsets_of([components]))
        options = replace(self._options, least_count=0.5, variance_smoothing=10)
        return maximum_likelihood(alike, moments, options)[0]

    def statistics(self, mixture: Mixture, label: str = "") -> MixtureStatistics:
        """Of all ranks' frames."""
        frames, workers, preselect = self._frames, self.workers, self.settings.preselect
        if self._device:
            mine = self._device.accumulate(mixture, frames, preselect, workers.progress, label)
        elif isinstance(mixture, FullMixture):
            mine = accumulate_full(mixture, frames, preselect, workers, label)
        else:
            mine = accumulate_dense(mixture, frames, workers, label)
        total = float(self.ranks.sum(mine.log_likelihood))
        if not math.isfinite(total):
            raise SenoneError(
                "Some frames are too far from the mixture to be scored. "
                "Check that the starting model was made for these features."
            )
        return MixtureStatistics(self.ranks.sum(mine.moments), total)

    def step(self, mixture: Mixture) -> tuple[Mixture, Pass]:
        """One pass over the data, and the update."""
        settings, count = self.settings, mixture.gaussian_count
        statistics = self.statistics(mixture, f"{count} components")
        moments, is_full = statistics.moments, isinstance(mixture, FullMixture)
        flat = diagonal_moments(moments) if is_full else moments.copy()
        flat[:, 1 + mixture.dimension :] += settings.reg_covar * flat[:, :1]
        diagonal, report = maximum_likelihood(diagonal_of(mixture), flat, self._options)
        ceiling = (settings.ceil_cov * self.variance).astype(np.float32)
        diagonal = replace(diagonal, variances=np.minimum(diagonal.variances, ceiling))

        diagonal, parents = _reseeded(diagonal, self._options.least_count)
        reseeded, floored = int((parents != np.arange(count)).sum()), report.floored_variances
        updated: Mixture = diagonal
        if is_full:
            overall = covariances_of(moments.sum(axis=0, keepdims=True))[0]
            np.fill_diagonal(overall, (1 + _RIDGE) * np.maximum(overall.diagonal(), self.variance))
            raw = covariances_of(moments)[parents] + settings.reg_covar * np.eye(len(overall))
            covariances, floored = bounded_covariances(
                raw, overall, settings.floor_cov, settings.ceil_cov, self.workers
            )
            updated = FullMixture(
                diagonal.weights, diagonal.means, covariances, diagonal.occupancies
            )
        per_frame = statistics.log_likelihood / self.count
        return updated, Pass(count, is_full, per_frame, int(floored), reseeded)


def _reseeded(mixture: Mixtures, least_count: float) -> tuple[Mixtures, I64]:
    """Split the heaviest Gaussians into the places of empty ones. Also gives each one's parent."""
    parents, order = np.arange(mixture.gaussian_count), np.argsort(mixture.weights, kind="stable")
    starved = np.count_nonzero(mixture.occupancies < least_count)
    count = min(starved, len(order) - starved)
    if count == 0:
        return mixture, parents
    empty, heaviest = order[:count], order[-count:]
    parents[empty] = heaviest
    halves = split(mixture.take(heaviest, offsets_of([count])), np.array([2 * count]))
    means, copies = mixture.means.copy(), np.bincount(parents)[parents]
    means[heaviest], means[empty] = halves.means[::2], halves.means[1::2]
    weights, occupancies = mixture.weights[parents] / copies, mixture.occupancies[parents] / copies
    variances = mixture.variances[parents]
    return Mixtures(mixture.starts, weights / weights.sum(), means, variances, occupancies), parents


def _nearest_seeds(points: F32, count: int, random: np.random.Generator) -> I64:
    """Draw seeds by greedy k-means++, and give the index of each point's nearest."""
    norms = np.einsum("td,td->t", points, points)
    distances = np.full(len(points), 1e30, np.float32)
    nearest = np.zeros(len(points), np.int64)
    for seed in range(count):
        odds = np.cumsum(distances, dtype=np.float64)
        drawn = np.searchsorted(odds, random.random(2 + int(math.log(count))) * odds[-1])
        tried = (norms[drawn, None] + norms - 2 * points[drawn] @ points.T).clip(0, distances)
        best = tried[tried.sum(axis=1).argmin()]
        nearest[best < distances], distances = seed, best
    return nearest
