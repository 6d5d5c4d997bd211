"""A set of diagonal Gaussian mixtures, one per senone."""

import functools
import math
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from senone.archive import State
from senone.arrays import F32, F64, I64, Array, check_offsets, owners_of
from senone.gmm.scoring import Scorer


@dataclass(frozen=True, eq=False)
class Mixtures:
    """Senone s owns Gaussians `starts[s]:starts[s + 1]`."""

    starts: I64
    """[senones + 1]"""
    weights: F64
    """[gaussians], summing to 1 within a senone"""
    means: F32
    """[gaussians, dimension]"""
    variances: F32
    """[gaussians, dimension]"""
    occupancies: F64
    """[gaussians], the frames that each was last estimated from"""

    @classmethod
    def single(cls, means: Array, variances: Array, occupancies: Array | None = None) -> Self:
        """One Gaussian per senone, from [senones, dimension] arrays."""
        count = len(means)
        return cls(
            np.arange(count + 1),
            np.ones(count),
            means.astype(np.float32),
            variances.astype(np.float32),
            np.zeros(count) if occupancies is None else occupancies.astype(np.float64),
        )

    @property
    def senone_count(self) -> int:
        return len(self.starts) - 1

    @property
    def gaussian_count(self) -> int:
        return len(self.weights)

    @property
    def dimension(self) -> int:
        return self.means.shape[1]

    @functools.cached_property
    def owners(self) -> I64:
        """[gaussians], the senone of each"""
        return owners_of(self.starts)

    def per_senone(self, values: Array) -> F64:
        """[gaussians, ...] values summed to [senones, ...]."""
        return np.add.reduceat(values, self.starts[:-1], dtype=np.float64)

    @property
    def senone_occupancies(self) -> F64:
        return self.per_senone(self.occupancies)

    def take(self, gaussians: Array, starts: I64) -> "Mixtures":
        """The chosen Gaussians, regrouped by `starts`, with weights made to sum to 1 again."""
        weights = self.weights[gaussians]
        weights = weights / np.repeat(np.add.reduceat(weights, starts[:-1]), np.diff(starts))
        return Mixtures(
            starts,
            weights,
            self.means[gaussians],
            self.variances[gaussians],
            self.occupancies[gaussians],
        )

    @functools.cached_property
    def scorer(self) -> Scorer:
        """These mixtures in the form that kernels score."""
        slopes = np.sqrt(np.float32(0.5) / self.variances)
        coefficients = np.empty((self.gaussian_count, 2 * self.dimension + 1), np.float32)
        coefficients[:, 0:-1:2] = slopes
        coefficients[:, 1:-1:2] = -self.means * slopes
        coefficients[:, -1] = (
            np.log(self.weights)
            + np.log(slopes).sum(axis=1, dtype=np.float64)
            - 0.5 * self.dimension * math.log(math.pi)
        )
        return Scorer(self.starts, coefficients)

    def to_state(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild, raising ValueError for anything that the unchecked kernels would trip over."""
        mixtures = cls(
            state["starts"].astype(np.int64),
            state["weights"].astype(np.float64),
            state["means"].astype(np.float32),
            state["variances"].astype(np.float32),
            state["occupancies"].astype(np.float64),
        )
        count = mixtures.gaussian_count
        check_offsets(mixtures.starts, count, "Gaussians")
        shapes = (mixtures.means.shape, mixtures.variances.shape, mixtures.occupancies.shape)
        if shapes != ((count, mixtures.dimension), (count, mixtures.dimension), (count,)):
            raise ValueError("the mixtures' arrays differ in size")
        if not ((mixtures.variances > 0).all() and (mixtures.weights > 0).all()):
            raise ValueError("a variance or weight is not positive")
        return mixtures
