"""Forward-backward and Viterbi through utterance graphs: one beam search for both.

The forward pass works in logs and stores only the states inside the beam. The backward pass hands
each state's posterior to its predecessors, in proportion to what they gave it, so it needs no
acoustic scores and visits only states with mass. Viterbi hands it all to the best predecessor.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from senone.arrays import F32, F64, I32, I64, Array
from senone.gmm.scoring import BLOCK, ScoreCache, Scorer, begin_block, new_cache, senone_score
from senone.hmm.stategraph import StateArcs
from senone.jit import helper, kernel

MOST_CELLS = 2**25
"""The most (frame, state) pairs that one utterance's search may hold, at 20 bytes each."""

_BEAM_FACTORS = (1.0, 3.0, 10.0, math.inf)
"""An utterance that loses its last state is searched again with the next."""

# log(1 + exp(-gap)), by linear interpolation: within 2e-7, and several times quicker.
_STEPS_PER_NAT = 512
_WIDEST_GAP = 18
_LOG_ONE_PLUS = np.log1p(np.exp(-np.arange(_WIDEST_GAP * _STEPS_PER_NAT + 2) / _STEPS_PER_NAT))
_LOG_ONE_PLUS[-2:] = 0


class SearchOptions(NamedTuple):
    viterbi: bool = True
    beam: float = 300.0
    """States this many nats below a frame's best are dropped."""
    acoustic_scale: float = 1.0
    """Multiplies the log-likelihoods. Below 1, posteriors spread over more states."""
    least_posterior: float = math.exp(-10)
    """States with less than this fraction of a frame's best posterior are left out of it."""


@dataclass(frozen=True, eq=False)
class Occupancy:
    """Entry i says that `states[i]` holds `weights[i]` of frame `rows[i]`, in no set order."""

    rows: I32
    states: I32
    weights: F32
    arc_counts: F64
    """[arcs], how often each is expected to be taken"""
    log_likelihoods: F64
    """[utterances]; -inf for one that has no path, and so no entries"""
    restarts: int
    """How many searches were repeated with a wider beam"""


class _Trellis(NamedTuple):
    """Step 0 holds the start state, step t + 1 frame t, and the last step the end state."""

    step_starts: I64
    """[frames + 3], into the cells"""
    states: Array
    """[cells]"""
    arriving: F64
    """[cells], the forward log-probability before the frame's own score"""
    forward: F64
    """[cells], and after it"""
    pending: F64
    """[states], -inf except for states being reached; backwards, the cell's `arriving`"""
    mass: F64
    """[states], 0 except for the posteriors of the step after the current one"""
    shares: F64
    """[states], the posteriors of the current step's cells"""
    log_one_plus: F64


class _Entries(NamedTuple):
    rows: I32
    states: I32
    weights: F32


def search(
    arcs: StateArcs, scorer: Scorer, frames: F32, spans: I64, options: SearchOptions
) -> Occupancy:
    """Search each utterance of a batch; `spans` [utterances, 2] gives its rows of `frames`."""
    lengths, state_counts = spans[:, 1] - spans[:, 0], np.diff(arcs.offsets)
    cells = min(int(((lengths + 2) * state_counts).max()), MOST_CELLS)
    trellis = _Trellis(
        np.zeros(lengths.max() + 3, np.int64),
        np.empty(cells, np.uint32),
        np.empty(cells),
        np.empty(cells),
        np.full(len(arcs.senones), -np.inf),
        np.zeros(len(arcs.senones)),
        np.empty(state_counts.max()),
        _LOG_ONE_PLUS,
    )
    room = int(lengths.sum()) if options.viterbi else cells + 4 * int(lengths.sum())
    entries = _Entries(
        np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.float32)
    )
    cache, arc_counts = new_cache(scorer), np.zeros(len(arcs.targets))
    log_likelihoods = np.full(len(spans), -np.inf)

    parts, attempts = [], 0
    for beam in dict.fromkeys(options.beam * factor for factor in _BEAM_FACTORS):
        waiting = np.flatnonzero(log_likelihoods == -np.inf)
        attempts += len(waiting)
        settings = SearchOptions(options.viterbi, beam, *map(float, options[2:]))
        while len(waiting):
            done, used = _search(
                arcs, scorer, cache, frames, spans, waiting, settings,
                trellis, entries, arc_counts, log_likelihoods,
            )  # fmt: skip
            parts.append([array[:used].copy() for array in entries])
            waiting = waiting[done:]
    rows, states, weights = map(np.concatenate, zip(*parts, strict=True))
    return Occupancy(rows, states, weights, arc_counts, log_likelihoods, attempts - len(spans))


@kernel
def _search(
    arcs: StateArcs,
    scorer: Scorer,
    cache: ScoreCache,
    frames: F32,
    spans: I64,
    utterances: I64,
    options: SearchOptions,
    trellis: _Trellis,
    entries: _Entries,
    arc_counts: F64,
    log_likelihoods: F64,
) -> tuple[int, int]:
    """Search `utterances` until `entries` might overflow. Returns how many of each were used."""
    used: Any = np.int64(0)  # A literal 0 would have `_backward` compiled twice.
    for done in range(len(utterances)):
        if not options.viterbi and used + len(trellis.states) > len(entries.rows):
            return done, used
        u = utterances[done]
        first, stop = spans[u, 0], spans[u, 1]
        start, end = arcs.offsets[u], arcs.offsets[u + 1] - 1
        total = _forward(arcs, start, end, scorer, cache, frames, first, stop, options, trellis)
        log_likelihoods[u] = total
        if total > -np.inf:
            used = _backward(arcs, first, stop, options, trellis, entries, used, arc_counts)
        for state in range(start, end + 1):
            trellis.pending[state] = -np.inf
    return len(utterances), used


@helper
def _log_add(a: float, b: float, log_one_plus: F64) -> float:
    at = min(abs(a - b), _WIDEST_GAP) * _STEPS_PER_NAT
    below = np.uint32(at)
    low, high = log_one_plus[below], log_one_plus[np.uint32(below + 1)]
    return max(a, b) + low + (at - below) * (high - low)


@helper
def _forward(
    arcs: StateArcs,
    start: int,
    end: int,
    scorer: Scorer,
    cache: ScoreCache,
    frames: F32,
    first: int,
    stop: int,
    options: SearchOptions,
    trellis: _Trellis,
) -> float:
    """Fill the trellis. Returns the log-likelihood, or -inf if the end is lost or room runs out."""
    states, arriving, forward = trellis.states, trellis.arriving, trellis.forward
    pending, step_starts = trellis.pending, trellis.step_starts
    states[0], forward[0], step_starts[1] = start, 0.0, 1
    length = stop - first
    for t in range(length + 1):
        count = step_starts[t + 1]
        lowest, highest = end, start
        for cell in range(np.uint32(step_starts[t]), np.uint32(count)):
            state = states[cell]
            for arc in range(arcs.starts[state], arcs.starts[np.uint32(state + 1)]):
                target = arcs.targets[arc]
                offered = forward[cell] + arcs.log_weights[arc]
                if options.viterbi:
                    pending[target] = max(pending[target], offered)
                else:
                    pending[target] = _log_add(pending[target], offered, trellis.log_one_plus)
                lowest, highest = min(lowest, target), max(highest, target)
        if count + max(highest - lowest, 0) >= len(states):
            return -np.inf
        if t == length:
            states[count], arriving[count] = end, pending[end]
            step_starts[t + 2] = count + 1
            break
        pending[end] = -np.inf
        lane = t % BLOCK
        if lane == 0:
            begin_block(scorer, cache, frames, first + t, stop)

        best, reached = -np.inf, np.uint32(count)
        for state in range(np.uint32(lowest), np.uint32(highest + 1)):
            if pending[state] > -np.inf:
                score = senone_score(scorer, cache, arcs.senones[state], lane)
                states[reached], arriving[reached] = state, pending[state]
                forward[reached] = pending[state] + options.acoustic_scale * score
                best = max(best, forward[reached])
                pending[state] = -np.inf
                reached = np.uint32(reached + 1)
        kept = np.uint32(count)
        for cell in range(kept, reached):
            # Copying every cell and counting only the good ones avoids a branch.
            states[kept], arriving[kept], forward[kept] = (
                states[cell],
                arriving[cell],
                forward[cell],
            )
            kept = np.uint32(kept + (forward[cell] > best - options.beam))
        step_starts[t + 2] = kept
    return pending[end]


@helper
def _backward(
    arcs: StateArcs,
    first: int,
    stop: int,
    options: SearchOptions,
    trellis: _Trellis,
    entries: _Entries,
    used: int,
    arc_counts: F64,
) -> int:
    """Append the utterance's posteriors to `entries`. Returns how many are then in use."""
    states, step_starts = trellis.states, trellis.step_starts
    arriving, mass, shares = trellis.pending, trellis.mass, trellis.shares
    mass[states[step_starts[stop - first + 1]]] = 1.0
    for step in range(stop - first, -1, -1):
        low, high = np.uint32(step_starts[step]), np.uint32(step_starts[step + 1])
        largest = 0.0
        for cell in range(low, high):
            state, share = states[cell], 0.0
            for arc in range(arcs.starts[state], arcs.starts[np.uint32(state + 1)]):
                target = arcs.targets[arc]
                if mass[target] > 0:
                    gap = trellis.forward[cell] + arcs.log_weights[arc] - arriving[target]
                    if not options.viterbi:
                        handed = mass[target] * math.exp(gap)
                    else:  # the first of equally good predecessors takes all
                        handed = 1.0 if gap >= 0 else 0.0
                        mass[target] -= handed
                    arc_counts[arc] += handed
                    share += handed
            shares[np.uint32(cell - low)] = share
            largest = max(largest, share)
        for cell in range(high, np.uint32(step_starts[step + 2])):
            mass[states[cell]] = 0.0
        if step == 0:
            break

        least, total, before = largest * options.least_posterior, 0.0, used
        for cell in range(low, high):
            share = shares[np.uint32(cell - low)]
            if share > 0 and share >= least:
                mass[states[cell]], arriving[states[cell]] = share, trellis.arriving[cell]
                entries.rows[used], entries.states[used] = first + step - 1, states[cell]
                total += share
                used += 1
        for entry in range(before, used):
            mass[entries.states[entry]] /= total
            entries.weights[entry] = mass[entries.states[entry]]
    return used
