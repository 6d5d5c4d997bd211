"""What MLLT, HLDA and fMLLR share: their statistics, and the row-by-row update that uses them."""

import math
from dataclasses import dataclass

import numpy as np

from senone.arrays import F32, F64, I32, Array
from senone.jit import kernel

_CHUNK_PRODUCTS = 100_000
"""Products that are held at once, few enough to stay in the cache."""


@dataclass(frozen=True, eq=False)
class RowStatistics:
    """For a matrix W of rows w_i whose leading square is A, the objective is

    count * log|det A| + sum_i (w_i . linear_i - w_i' quadratic_i w_i / 2).
    """

    count: float
    linear: F64
    """[rows, columns]"""
    quadratic: F64
    """[rows, columns, columns], each positive definite"""

    def __add__(self, other: "RowStatistics") -> "RowStatistics":
        return RowStatistics(
            self.count + other.count, self.linear + other.linear, self.quadratic + other.quadratic
        )

    def objective(self, matrix: F64) -> float:
        squares = np.einsum("ij,ijk,ik->", matrix, self.quadratic, matrix)
        _, log_determinant = np.linalg.slogdet(matrix[:, : len(matrix)])
        return self.count * log_determinant + (matrix * self.linear).sum() - squares / 2

    def improve(self, matrix: F64, sweeps: int) -> F64:
        """Maximise over each row in turn, `sweeps` times. The objective cannot fall."""
        matrix = np.array(matrix, np.float64, order="C")
        inverses: Array = np.linalg.inv(self.quadratic)
        centres = np.ascontiguousarray((inverses @ self.linear[..., None])[..., 0])
        cofactors: Array = np.linalg.inv(matrix[:, : len(matrix)]).T.copy()
        scratch = np.empty((2, matrix.shape[1]))
        _sweep(matrix, cofactors, inverses, centres, float(self.count), sweeps, scratch)
        return matrix


@kernel
def _sweep(
    matrix: F64,
    cofactors: F64,
    inverses: F64,
    centres: F64,
    count: float,
    sweeps: int,
    scratch: F64,
) -> None:
    """`cofactors` is the transposed inverse of the leading square, and is kept so."""
    rows, columns = matrix.shape
    for _ in range(sweeps):
        for i in range(rows):
            # The best row is centre + step * direction, where direction = inverse @ cofactors.
            for k in range(columns):
                scratch[0, k] = 0
            for j in range(rows):
                weight = cofactors[i, j]
                for k in range(columns):
                    scratch[0, k] += weight * inverses[i, j, k]
            a = b = 0.0
            for j in range(rows):
                a += cofactors[i, j] * scratch[0, j]
                b += cofactors[i, j] * centres[i, j]
            # Of the two roots of a s^2 + b s = count, the one on b's side is the higher peak.
            step = 2 * count / (b + math.copysign(math.sqrt(b * b + 4 * a * count), b))
            for k in range(columns):
                matrix[i, k] = centres[i, k] + step * scratch[0, k]
            for k in range(rows):
                scratch[1, k] = cofactors[i, k] / (b + step * a)
            for j in range(rows):
                overlap = 0.0
                for k in range(rows):
                    overlap += cofactors[j, k] * matrix[i, k]
                for k in range(rows):
                    cofactors[j, k] -= overlap * scratch[1, k]
            for k in range(rows):
                cofactors[i, k] = scratch[1, k]


def weighted_scatters(vectors: F32, weights: F32) -> F64:
    """[m, d, d]: for each column of [n, m] `weights`, the weighted sum of x x' over [n, d]."""
    dimension = vectors.shape[1]
    lower = np.tril_indices(dimension)
    chunk = max(_CHUNK_PRODUCTS // len(lower[0]), 64)
    products = np.empty((chunk, len(lower[0])), np.float32)
    packed = np.zeros((weights.shape[1], len(lower[0])))
    for first in range(0, len(vectors), chunk):
        part = vectors[first : first + chunk]
        _pair_products(part, products)
        packed += weights[first : first + chunk].T @ products[: len(part)]
    places = np.empty((dimension, dimension), np.intp)
    places[lower] = places.T[lower] = np.arange(len(lower[0]))
    return packed.take(places, axis=1)


@kernel
def _pair_products(vectors: F32, products: F32) -> None:
    for t in range(len(vectors)):
        for i in range(vectors.shape[1]):
            first, factor = np.uint32(i * (i + 1) // 2), vectors[t, i]
            for j in range(i + 1):
                products[t, np.uintp(first + j)] = factor * vectors[t, j]


def sparse_product(table: F32, sources: I32, targets: I32, weights: F32, count: int) -> Array:
    """[count, width]: row `targets[i]` gets `weights[i]` times row `sources[i]` of `table`."""
    totals = np.zeros((count, table.shape[1]))
    _add_rows(table, sources, targets, weights, totals)
    return totals


@kernel
def _add_rows(table: F32, sources: I32, targets: I32, weights: F32, totals: F64) -> None:
    for i in range(len(sources)):
        source, target, weight = np.uintp(sources[i]), np.uintp(targets[i]), weights[i]
        for column in range(table.shape[1]):
            totals[target, column] += weight * table[source, column]
