"""Acoustic look-ahead: how well the coming frames suit each state.

A backward pass through a loose loop of all units, in which any leaf of a state may follow any leaf
of the state before, says what a path in each leaf stands to lose. Pruning adds that to the path's
score, and so drops it several frames before its own scores would. It changes no path's score.

The pass needs the score of every senone that the vocabulary uses. A large-vocabulary search would
ask for nearly all of those in each block anyway.
"""

from typing import NamedTuple

import numpy as np

from senone.arrays import F32, I32, Array
from senone.decode.contexts import Spellings
from senone.decode.scalars import float32, int64, uintp
from senone.gmm.scoring import BLOCK, ScoreCache, Scorer, begin_block, senone_score
from senone.hmm.hmmset import HmmSet
from senone.jit import helper

STRIDE = 3 * BLOCK
"""Frames between refills of the table. Each refill looks one block further."""

# The loop fits speech better than any real path can, so its losses are scaled up, and it pays
# for each change of state or of unit.
_SCALE = float32(2)
_STATE_COST = float32(5)
_UNIT_COST = float32(15)
_LOST = float32(-1e20)

PROSPECT = np.dtype(
    [
        ("emission", np.float32),
        ("staying", np.float32),  # the look-ahead of a path that has taken this frame in the leaf
        ("entering", np.float32),  # and of one that is to enter it at the next
    ]
)


class Loop(NamedTuple):
    """A probe is a column of the table: a leaf, any leaf of one unit state, or (last) any unit."""

    leaves: Array
    """[leaves in use, 3]: the leaf, its senone and its unit state"""
    arcs: I32
    """[arcs, 2], from and to unit states; the number of unit states is the place between units"""
    first_state_probe: int
    any_probe: int


class Probes(NamedTuple):
    """The narrowest probe that covers every way to enter something."""

    hmms: Array
    tails: Array
    """[pronunciations]"""
    classes: Array
    """[classes], for the words that begin with each"""


class Prospects(NamedTuple):
    table: Array
    """[STRIDE + BLOCK, probes] of PROSPECT; frame t has row `t % STRIDE`"""
    leaf_scores: F32
    """[leaves in use]"""
    state_scores: F32
    """[unit states + 1], the best of each one's leaves"""
    onward: F32
    """[unit states + 1], the best score of moving on from each"""


def loop_of(hmms: HmmSet, spellings: Spellings) -> Loop:
    tying, between = hmms.tying, hmms.state_starts[-1]
    used = np.unique(spellings.leaves[spellings.leaves >= 0])
    used = used[np.argsort(tying.leaf_states[used], kind="stable")]
    # With the states taking turns, no step of the backward pass waits for the one before.
    states = tying.leaf_states[used]
    used = used[np.argsort(np.arange(len(used)) - np.searchsorted(states, states), kind="stable")]

    rows, columns = np.nonzero(hmms.transitions)
    sources = np.append(np.full(len(hmms.units), between), tying.leaf_states)[rows]
    units = np.append(np.arange(len(hmms.units)), hmms.state_units[tying.leaf_states])[rows]
    targets = hmms.state_starts[units] + columns
    targets[targets == hmms.state_starts[units + 1]] = between
    arcs = np.unique(np.column_stack([sources, targets])[sources != targets], axis=0)[::-1]
    return Loop(
        np.column_stack([used, tying.leaf_senones[used], tying.leaf_states[used]]).astype(
            np.uint32
        ),
        np.ascontiguousarray(arcs, np.int32),
        len(tying.leaf_states),
        int(len(tying.leaf_states) + between),
    )


def probes_of(hmms: HmmSet, spellings: Spellings, loop: Loop) -> Probes:
    first_leaves = spellings.leaves[:, 0]
    states = hmms.tying.leaf_states[first_leaves]
    one_way_in = ~hmms.transitions[hmms.state_units[states], 1:].any(axis=1)
    state_probes = np.where(one_way_in, loop.first_state_probe + states, loop.any_probe)

    words = spellings.pronunciations
    tails = state_probes[spellings.variants[spellings.variant_starts[words["tail"]], 0]]
    openings, heads = tails.copy(), spellings.labels[spellings.label_starts[:-1] + 1]
    has_head = heads >= 0
    openings[has_head] = state_probes[spellings.heads[heads[has_head] - len(states), 0]]
    classes = np.full(spellings.groups.shape[1], loop.any_probe)
    classes[words["first"]] = openings
    classes[words["first"][classes[words["first"]] != openings]] = loop.any_probe
    narrowest = np.where(one_way_in, first_leaves, loop.any_probe)
    return Probes(*(probes.astype(np.uint32) for probes in (narrowest, tails, classes)))


def new_prospects(loop: Loop) -> Prospects:
    states = loop.any_probe - loop.first_state_probe + 1
    return Prospects(
        np.zeros((STRIDE + BLOCK, loop.any_probe + 1), PROSPECT),
        *(np.empty(size, np.float32) for size in (len(loop.leaves), states, states)),
    )


@helper
def look_ahead(
    loop: Loop, prospects: Prospects, scorer: Scorer, cache: ScoreCache, frames: F32, first: int
) -> None:
    """Fill the table from frame `first` on, which is a multiple of STRIDE."""
    table, leaves = prospects.table, loop.leaves
    rows = min(len(table), len(frames) - first)
    for row in range(0, rows, BLOCK):
        scored_before = row == 0 and first > 0
        if not scored_before:  # Otherwise it is the block that the cache still holds.
            begin_block(scorer, cache, frames, first + row, len(frames))
        for i in range(uintp(len(leaves))):
            leaf, senone = leaves[i, 0], leaves[i, 1]
            senone_score(scorer, cache, senone, int64(0))  # This scores the whole block.
            for lane in range(uintp(BLOCK)):
                table[uintp(row) + lane, leaf]["emission"] = cache.scores[senone, lane]
    _pass_backward(loop, prospects, rows)


@helper
def _pass_backward(loop: Loop, prospects: Prospects, rows: int) -> None:
    table, leaf_scores, state_scores, onward = prospects
    leaves, between, top = loop.leaves, len(onward) - 1, float32(0)
    for i in range(len(leaves)):
        leaf_scores[i] = 0
    for state in range(len(onward)):
        onward[state] = state_scores[state] = 0
    for row in range(rows - 1, -1, -1):
        cells = table[row]
        for state in range(len(onward)):
            cells[loop.first_state_probe + state]["entering"] = _SCALE * (state_scores[state] - top)
            state_scores[state] = _LOST
        for i in range(uintp(len(leaves))):
            cell, owner = cells[leaves[i, 0]], leaves[i, 2]
            entering = leaf_scores[i] - top
            staying = max(entering, onward[owner])
            cell["entering"], cell["staying"] = _SCALE * entering, _SCALE * staying
            score = staying + cell["emission"]
            leaf_scores[i], state_scores[owner] = score, max(state_scores[owner], score)
        top = _LOST
        for state in range(between):
            top, onward[state] = max(top, state_scores[state]), _LOST
        for arc in range(len(loop.arcs)):  # Those that enter units come first.
            source, target = loop.arcs[arc, 0], loop.arcs[arc, 1]
            if source == between:
                state_scores[between] = max(state_scores[between], state_scores[target])
            else:
                cost = _UNIT_COST if target == between else _STATE_COST
                onward[source] = max(onward[source], state_scores[target] - top - cost)
