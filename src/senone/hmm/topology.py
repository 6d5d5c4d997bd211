"""Units (phones, words, silences) and the shapes of their HMMs.

A topology is a [states + 1, states + 1] matrix of probabilities. Row 0 is the entry and row k + 1
leaves state k; column k reaches state k and the last column is the exit. A zero forbids the arc,
and an arc from entry to exit makes a tee model, which can be passed without a frame.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from senone.arrays import F64

_STAY = 0.6


@dataclass(frozen=True)
class Unit:
    name: str
    states: int
    transparent: bool = False
    """Whether its neighbours look through it for their context, as with HTK's `sp`."""


def left_to_right(
    states: int, *, skips: bool = False, loop: bool = False, tee: bool = False
) -> F64:
    """A chain of states with self-loops.

    `skips` adds arcs over one state, `loop` an arc from the last state back to the first, and
    `tee` one from entry to exit.
    """
    onward = np.eye(states + 1)
    if skips:
        onward[1:-2, 1:-1] += 0.5 * np.eye(max(states - 2, 0), states - 1, 1)
    if loop and states > 1:
        onward[-1, 0] = 0.5
    if tee:
        onward[0, -1] = 1
    matrix = onward / onward.sum(axis=1, keepdims=True)
    matrix[1:] *= 1 - _STAY
    matrix[1:, :-1] += _STAY * np.eye(states)
    return matrix


def checked_topology(rows: ArrayLike) -> F64:
    """A user's matrix with each row scaled to sum to 1. Raises ValueError with the cause."""
    matrix = np.array(rows, np.float64)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or len(matrix) < 2:
        raise ValueError("it must be a square matrix, one row larger than the number of states")
    if not (np.isfinite(matrix).all() and (matrix >= 0).all() and matrix.any(axis=1).all()):
        raise ValueError("each row needs a positive number, and none may be negative")
    if fewest_frames(matrix) is None:
        raise ValueError("no path leads from its entry through a state to its exit")
    return matrix / matrix.sum(axis=1, keepdims=True)


def fewest_frames(topology: F64) -> int | None:
    """The length of the shortest way through the states (a tee arc aside), if there is one."""
    reached: Any = topology[0, :-1] > 0
    for frames in range(1, len(topology)):
        if topology[1:, -1][reached].any():
            return frames
        reached = topology[1:, :-1][reached].any(axis=0)
    return None
