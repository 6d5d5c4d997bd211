"""Unit graphs spelled out into HMM states, and arc counts carried back to the model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from senone.arrays import F64, I32, I64, Array, offsets_of, owners_of
from senone.hmm.graph import UnitGraph
from senone.hmm.hmmset import HmmSet
from senone.jit import kernel


class StateArcs(NamedTuple):
    """What the search walks. Indices are unsigned, which spares kernels a sign check."""

    offsets: I64
    """[utterances + 1], into the states. An utterance's first and last state take no frame."""
    senones: Array
    """[states]"""
    starts: Array
    """[states + 1], into the arcs that leave each state"""
    targets: Array
    log_weights: F64
    origins: I32
    """[arcs, 3]: the transition that leaves the source and the one that enters the target, both
    as flat indices, and the arc of the unit graph. The last two are -1 within a unit."""


@dataclass(frozen=True, eq=False)
class StateGraph:
    """Depends on the units and the tying only, so it lasts while their parameters are trained."""

    units: UnitGraph
    state_starts: I64
    """[nodes + 1], into the states"""
    leaves: I32
    """[states]; -1 for an edge"""

    @classmethod
    def of(cls, graph: UnitGraph, hmms: HmmSet) -> "StateGraph":
        state_starts = offsets_of(np.append(np.diff(hmms.state_starts), 1)[graph.units])
        nodes = owners_of(state_starts)
        emitting = np.flatnonzero(graph.units[nodes] < len(hmms.units))
        nodes = nodes[emitting]
        unit_states = hmms.state_starts[graph.units[nodes]] + emitting - state_starts[nodes]
        leaves = np.full(state_starts[-1], -1, np.int32)
        leaves[emitting] = hmms.tying.leaves(unit_states, graph.contexts[nodes])
        return cls(graph, state_starts, leaves)

    def nodes_of(self, states: Array) -> I64:
        return owners_of(self.state_starts)[states]

    def weighted(self, hmms: HmmSet) -> StateArcs:
        """The arcs, with the current transition probabilities."""
        graph, edge = self.units, len(hmms.units)
        # An edge is a unit of one state that is entered and left with certainty.
        edge_rows = np.full((2, hmms.transitions.shape[1]), -np.inf)
        edge_rows[0, 0] = edge_rows[1, 1] = 0
        edge_entry = len(hmms.transitions)
        log_tees = np.append(np.log(hmms.tee_probabilities.clip(1e-300)), 0)
        inputs = (
            np.concatenate([hmms.log_transitions, edge_rows]),
            np.where(graph.units == edge, edge_entry, graph.units),
            np.where(self.leaves < 0, edge_entry + 1, self.leaves + edge),
            self.state_starts,
            graph.arc_starts,
            graph.arc_targets,
            graph.arc_log_weights + log_tees[graph.arc_tees].sum(axis=1),
        )
        offsets = self.state_starts[graph.offsets]
        senones = hmms.tying.leaf_senones[self.leaves].view(np.uint32)
        starts = np.zeros(len(senones) + 1, np.uint32)
        room = 3 * len(senones)
        while True:
            targets, weights = np.empty(room, np.uint32), np.empty(room)
            arcs = StateArcs(
                offsets, senones, starts, targets, weights, np.empty((room, 3), np.int32)
            )
            count = _spell_out(*inputs, arcs)
            if count <= room:
                return arcs._replace(
                    targets=targets[:count],
                    log_weights=weights[:count],
                    origins=arcs.origins[:count],
                )
            room = count

    def transition_counts(self, hmms: HmmSet, arcs: StateArcs, arc_counts: F64) -> F64:
        """Expected uses of each arc, summed into the shape of `hmms.transitions`."""
        taken = np.flatnonzero(arc_counts > 0)
        counts = arc_counts[taken]
        leaving, entering, unit_arcs = arcs.origins[taken].T
        between = unit_arcs >= 0
        totals = np.bincount(
            np.append(leaving, entering[between]),
            np.append(counts, counts[between]),
            hmms.transitions.size,
        )[: hmms.transitions.size].reshape(hmms.transitions.shape)
        units = np.arange(len(hmms.units))
        for tees in self.units.arc_tees[unit_arcs[between]].T:
            passed = np.bincount(tees, counts[between], len(units))[units]
            totals[units, np.diff(hmms.state_starts)] += passed
        return totals.astype(np.float64)

    def node_counts(self, arcs: StateArcs, arc_counts: F64) -> F64:
        """[nodes], how often each is expected to be entered"""
        entering = np.flatnonzero((arc_counts > 0) & (arcs.origins[:, 2] >= 0))
        nodes = self.units.arc_targets[arcs.origins[entering, 2]]
        return np.bincount(nodes, arc_counts[entering], len(self.units.units)).astype(np.float64)


@kernel
def _spell_out(
    log_transitions: F64,
    entry_rows: I32,
    leaving_rows: I32,
    state_starts: I64,
    unit_arc_starts: I64,
    unit_arc_targets: I32,
    unit_arc_weights: F64,
    arcs: StateArcs,
) -> int:
    """Fill as many `arcs` as there is room for, and return how many there are."""
    width = log_transitions.shape[1]
    count = 0
    for node in range(len(entry_rows)):
        first, size = state_starts[node], state_starts[node + 1] - state_starts[node]
        for state in range(first, first + size):
            row = leaving_rows[state]
            for k in range(size):
                if log_transitions[row, k] > -np.inf:
                    if count < len(arcs.targets):
                        arcs.targets[count] = first + k
                        arcs.log_weights[count] = log_transitions[row, k]
                        arcs.origins[count, 0] = row * width + k
                        arcs.origins[count, 1] = arcs.origins[count, 2] = -1
                    count += 1
            if log_transitions[row, size] > -np.inf:
                for unit_arc in range(unit_arc_starts[node], unit_arc_starts[node + 1]):
                    target = unit_arc_targets[unit_arc]
                    entry = entry_rows[target]
                    weight = log_transitions[row, size] + unit_arc_weights[unit_arc]
                    for k in range(state_starts[target + 1] - state_starts[target]):
                        if log_transitions[entry, k] > -np.inf:
                            if count < len(arcs.targets):
                                arcs.targets[count] = state_starts[target] + k
                                arcs.log_weights[count] = weight + log_transitions[entry, k]
                                arcs.origins[count, 0] = row * width + size
                                arcs.origins[count, 1] = entry * width + k
                                arcs.origins[count, 2] = unit_arc
                            count += 1
            arcs.starts[state + 1] = count
    return count
