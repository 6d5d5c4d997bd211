"""The units of a model with their tying and transitions: everything but the output densities."""

import functools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from senone.archive import State
from senone.arrays import F64, I64, Array, Bool, offsets_of, owners_of, sum_rows
from senone.hmm.topology import Unit
from senone.hmm.tying import Tying, question_width

_PROBABILITY_FLOOR = 0.01
"""An arc that the topology allows never dies for lack of data."""
_FEWEST_DEPARTURES = 5.0
"""Rows that were used less often keep their probabilities."""


@dataclass(frozen=True, eq=False)
class HmmSet:
    """Each unit has a row of `transitions` for its entry, and each leaf one for leaving it.

    Column k of a row reaches state k of the unit, and column `unit.states` is its exit.
    """

    units: tuple[Unit, ...]
    tying: Tying
    transitions: F64
    """[units + leaves, most states + 1] probabilities; 0 forbids the arc"""
    transition_counts: F64
    """How often each arc was taken in the data that it was last estimated from"""

    @classmethod
    def from_topologies(
        cls, units: Sequence[Unit], topologies: Sequence[F64], tying: Tying | None = None
    ) -> Self:
        """With no `tying`, each state has a senone of its own."""
        width = max(unit.states for unit in units) + 1
        padded = [np.pad(matrix, ((0, 0), (0, width - len(matrix)))) for matrix in topologies]
        leaving = np.concatenate([matrix[1:] for matrix in padded])
        tying = tying or Tying.without_context(np.arange(len(leaving)), len(units))
        rows = np.concatenate([[matrix[0] for matrix in padded], leaving[tying.leaf_states]])
        return cls(tuple(units), tying, rows, np.zeros_like(rows))

    @functools.cached_property
    def index(self) -> dict[str, int]:
        return {unit.name: i for i, unit in enumerate(self.units)}

    @functools.cached_property
    def state_starts(self) -> I64:
        """[units + 1]: state k of unit u is unit state `state_starts[u] + k`."""
        return offsets_of([unit.states for unit in self.units])

    @functools.cached_property
    def state_units(self) -> I64:
        """[unit states], the unit of each"""
        return owners_of(self.state_starts)

    @functools.cached_property
    def log_transitions(self) -> F64:
        with np.errstate(divide="ignore"):
            return np.log(self.transitions)

    @property
    def tee_probabilities(self) -> F64:
        """[units], the chance of going from entry to exit without a frame"""
        return self.transitions[np.arange(len(self.units)), np.diff(self.state_starts)]

    @property
    def context_dependent(self) -> Bool:
        """[units], whether any of its trees asks a question"""
        return np.logical_or.reduceat(self.tying.trees.roots >= 0, self.state_starts[:-1])

    def senones_of(self, unit: int) -> Array:
        """The senones that a unit uses, in any state and context."""
        return np.unique(self.tying.leaf_senones[self.state_units[self.tying.leaf_states] == unit])

    def topologies(self) -> list[F64]:
        """Each unit's matrix, averaged over its contexts by their use."""
        weights = self.transition_counts[len(self.units) :].sum(axis=1, keepdims=True) + 1e-3
        leaving = self._by_unit_state(self.transitions[len(self.units) :] * weights)
        leaving /= leaving.sum(axis=1, keepdims=True)
        return [
            np.vstack([self.transitions[u], leaving[first:stop]])[:, : stop - first + 1]
            for u, (first, stop) in enumerate(
                zip(self.state_starts, self.state_starts[1:], strict=False)
            )
        ]

    def retied(self, tying: Tying) -> "HmmSet":
        return HmmSet.from_topologies(self.units, self.topologies(), tying)

    def reestimated(
        self, counts: F64, *, per_leaf: bool = True, fewest: float = _FEWEST_DEPARTURES
    ) -> "HmmSet":
        """Maximum-likelihood transitions; pooled over a state's contexts unless `per_leaf`."""
        pooled = counts.copy()
        if not per_leaf:
            leaving = pooled[len(self.units) :]
            leaving[:] = self._by_unit_state(leaving)[self.tying.leaf_states]
        seen = pooled.sum(axis=1) >= fewest
        transitions = self.transitions.copy()
        transitions[seen] = _floored(pooled[seen], self.transitions[seen] > 0)
        return replace(self, transitions=transitions, transition_counts=counts)

    def _by_unit_state(self, leaf_rows: F64) -> F64:
        return sum_rows(leaf_rows, self.tying.leaf_states, self.state_starts[-1])

    def to_state(self) -> State:
        return {
            "units": [asdict(unit) for unit in self.units],
            "tying": self.tying.to_state(),
            "transitions": self.transitions,
            "transition_counts": self.transition_counts,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild, raising ValueError for anything that the unchecked kernels would trip over."""
        units = tuple(Unit(**unit) for unit in state["units"])
        tying = Tying.from_state(state["tying"])
        transitions = state["transitions"].astype(np.float64)
        counts = state["transition_counts"].astype(np.float64)
        sizes = [unit.states for unit in units]
        if not (
            min(sizes) > 0
            and len(tying.trees.roots) == sum(sizes)
            and tying.trees.questions.shape[1] == question_width(len(units))
            and transitions.shape == (len(units) + len(tying.leaf_states), max(sizes) + 1)
            and counts.shape == transitions.shape
            and ((transitions >= 0) & (transitions <= 1)).all()
        ):
            raise ValueError("the units, trees and transitions do not fit each other")
        return cls(units, tying, transitions, counts)


def _floored(counts: F64, allowed: Bool) -> F64:
    """The likeliest rows of probabilities in which every allowed arc has at least the floor."""
    floor = np.minimum(_PROBABILITY_FLOOR, 0.5 / allowed.sum(axis=1, keepdims=True))
    at_floor = np.zeros_like(allowed)
    while True:
        free = np.where(at_floor, 0, counts * allowed)
        share = 1 - floor * at_floor.sum(axis=1, keepdims=True)
        rows = np.where(at_floor, floor, share * free / free.sum(axis=1, keepdims=True))
        too_low = allowed & (rows < floor)
        if not too_low.any():
            return rows
        at_floor |= too_low
