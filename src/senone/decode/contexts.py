"""Pronunciations as strings of HMMs in context, for any neighbouring words.

A segment is one unit together with the transparent units beside it. An HMM is a segment in a
context: a row of leaves. A context class is a set of units that no question tells apart.

The HMM of a word's first segment, its head, depends on the word before. That of its last, its
tail, depends on the word after, so a tail has several variants, each for a group of right contexts.
"""

from typing import NamedTuple

import numpy as np

from senone.arrays import F32, I32, I64, Array, Bool, offsets_of, owners_of, ranges
from senone.hmm.graph import Pronunciations
from senone.hmm.hmmset import HmmSet
from senone.hmm.tying import BEGIN, END, POSITION, POSITIONS

PRONUNCIATION = np.dtype(
    [
        ("first", np.int32),  # the class that the word before sees
        ("last", np.int32),  # and the word after
        ("tail", np.int32),
        ("tail_stride", np.int32),  # 1 if the tail is also the head: add the left class to `tail`
    ]
)


class Spellings(NamedTuple):
    """A pronunciation's labels are its first class, its head, its inner HMMs and `~itself`.

    A head is written as `len(leaves) + its row of heads`. A word of one segment has none.
    """

    label_starts: I64
    """[pronunciations + 1]"""
    labels: I32
    pronunciations: Array
    """[pronunciations] of PRONUNCIATION"""
    heads: I32
    """[heads, classes], the HMM after each left context"""
    variant_starts: Array
    """[tails + 1]"""
    variants: I32
    """[variants, 2]: HMM, group"""
    groups: Bool
    """[groups, classes]; group 0 holds every class"""
    member_starts: Array
    """[groups + 1], into `members`"""
    members: Array
    """The classes of each group"""
    leaves: I32
    """[HMMs, most states], padded with -1"""
    tees: F32
    """[HMMs], the log-probability of passing without a frame"""
    edge: int
    """The class of the utterance's start and end"""


def spell(hmms: HmmSet, table: Pronunciations) -> Spellings:
    classes, members = _context_classes(hmms)
    shapes, shape_ids, cores, starts = _segments(hmms, table)
    count, edge = len(members), classes[-1]
    across = members if hmms.tying.cross_word else members[[edge]]
    width = len(across)

    shown = classes[cores]
    lefts, rights = np.roll(shown, 1), np.roll(shown, -1)
    firsts, lasts = starts[:-1], starts[1:] - 1
    single = firsts == lasts
    inner = np.delete(np.arange(len(cores)), np.append(firsts, lasts))
    heads, tails = firsts[~single], lasts[~single]

    # Requests for HMMs, as rows of (shape, left unit, right unit).
    inner_kinds, inner_ids = distinct_rows(shape_ids[inner], lefts[inner], rights[inner])
    head_kinds, head_ids = distinct_rows(shape_ids[heads], rights[heads])
    tail_kinds, tail_ids = distinct_rows(shape_ids[tails], lefts[tails])
    single_kinds, single_ids = distinct_rows(shape_ids[firsts[single]])
    inner, heads, tails = inner[inner_kinds], heads[head_kinds], tails[tail_kinds]
    requests = [
        _grid(shape_ids[inner], members[lefts[inner]], members[rights[inner]]),
        _grid(shape_ids[heads, None], across, members[rights[heads], None]),
        _grid(shape_ids[tails, None], members[lefts[tails], None], across),
        _grid(shape_ids[firsts[single][single_kinds], None, None], across[:, None], across),
    ]
    leaves, tees = _leaves(hmms, shapes, np.concatenate(requests))
    kept, hmm_ids = distinct_rows(*leaves.T)
    inner_hmms, head_hmms, tail_hmms = np.split(hmm_ids, offsets_of(list(map(len, requests)))[1:3])
    head_hmms = head_hmms.reshape(-1, width)
    head_rows, head_row_ids = distinct_rows(*head_hmms.T)

    if width < count:  # Context stops at the word's edge, so all words look alike.
        shown, edge = np.zeros_like(shown), 0
    pronunciations = np.zeros(len(firsts), PRONUNCIATION)
    pronunciations["first"], pronunciations["last"] = shown[firsts], shown[lasts]
    pronunciations["tail"][~single] = tail_ids
    pronunciations["tail"][single] = len(tails) + single_ids * width
    pronunciations["tail_stride"] = single

    labels = np.empty(len(cores), np.int32)
    is_inner = np.ones(len(cores), np.bool_)
    is_inner[firsts] = is_inner[lasts] = False
    labels[is_inner] = inner_hmms[inner_ids]
    labels[firsts[~single]] = len(kept) + head_row_ids[head_ids]
    labels[lasts] = ~np.arange(len(lasts))
    return Spellings(
        starts + np.arange(len(starts)),
        np.insert(labels, firsts, shown[firsts]),
        pronunciations,
        head_hmms[head_rows].astype(np.int32),
        *_variants(tail_hmms.reshape(-1, width)),
        leaves[kept],
        tees[kept],
        int(edge),
    )


def _context_classes(hmms: HmmSet) -> tuple[I64, I64]:
    """The class of each unit and of the edge, and one member of each class."""
    trees = hmms.tying.trees
    asked = np.unique(trees.nodes[trees.nodes[:, 0] != POSITION, 1])
    answers = trees.questions[asked, : len(hmms.units) + 1]
    members, classes = distinct_rows(np.zeros(answers.shape[1], np.int64), *answers)
    return classes, members


def _segments(hmms: HmmSet, table: Pronunciations) -> tuple[Array, I64, Array, I64]:
    """Cut pronunciations into segments.

    Returns the distinct shapes (rows of `unit * POSITIONS + position`, padded with -1), each
    segment's shape, the unit that it shows as context, and each pronunciation's offset.
    """
    units, firsts = table.units, table.unit_starts[:-1]
    codes = units * POSITIONS
    codes[firsts] += BEGIN
    codes[table.unit_starts[1:] - 1] += END
    opaque = ~np.array([unit.transparent for unit in hmms.units])[units]
    before = offsets_of(opaque)
    opens = opaque & (before[:-1] > np.repeat(before[firsts], np.diff(table.unit_starts)))
    opens[firsts] = True
    bounds = np.append(np.flatnonzero(opens), len(units))
    owners, sizes = owners_of(bounds), np.diff(bounds)
    rows = np.full((len(sizes), sizes.max()), -1)
    rows[owners, np.arange(len(units)) - bounds[owners]] = codes
    cores = units[bounds[:-1]]
    cores[owners[opaque]] = units[opaque]
    kinds, shape_ids = distinct_rows(*rows.T)
    return rows[kinds], shape_ids, cores, offsets_of(opens)[table.unit_starts]


def _leaves(hmms: HmmSet, shapes: Array, requests: Array) -> tuple[I32, F32]:
    """The leaves, and the tee's log-probability, for rows of (shape, left unit, right unit)."""
    sizes = np.append(np.diff(hmms.state_starts), 0)
    opaque = np.array([not unit.transparent for unit in hmms.units] + [False])
    with np.errstate(divide="ignore"):
        log_tees = np.log(np.append(hmms.tee_probabilities, 1))
    shape_units = shapes // POSITIONS  # Padding stays -1, the entry appended above.
    core_columns = opaque[shape_units].argmax(axis=1)
    shape, left, right = requests.T
    core = shape_units[np.arange(len(shapes)), core_columns][shape]
    first_states = np.cumsum(sizes[shape_units], axis=1) - sizes[shape_units]
    representatives = _representatives(hmms)
    leaves = np.full((len(shape), sizes[shape_units].sum(axis=1).max()), -1, np.int32)
    for column in range(shapes.shape[1]):
        units = shape_units[shape, column]
        contexts = np.column_stack(
            [
                np.where(column <= core_columns[shape], left, core),
                np.where(column >= core_columns[shape], right, core),
                shapes[shape, column] % POSITIONS,
            ]
        )
        rows = np.repeat(np.arange(len(shape)), sizes[units])
        states = ranges(np.zeros(len(shape), np.int64), sizes[units])
        found = hmms.tying.leaves(hmms.state_starts[units[rows]] + states, contexts[rows])
        leaves[rows, first_states[shape[rows], column] + states] = representatives[found]
    return leaves, log_tees[shape_units].sum(axis=1)[shape].astype(np.float32)


def _representatives(hmms: HmmSet) -> I64:
    """For each leaf, one that stands for all with its state, senone and transitions."""
    columns = hmms.transitions[len(hmms.units) :].T
    codes = (np.unique(column, return_inverse=True)[1] for column in columns)
    leaves, kinds = distinct_rows(hmms.tying.leaf_states, hmms.tying.leaf_senones, *codes)
    return leaves[kinds]


def _variants(tails: Array) -> tuple[Array, I32, Bool, Array, Array]:
    """From [tails, classes] HMMs to the fields of `Spellings` that describe variants."""
    rows, rights = np.indices(tails.shape).reshape(2, -1)
    kinds, ids = distinct_rows(rows, tails.ravel())
    masks = np.zeros((1 + len(kinds), tails.shape[1]), np.bool_)
    masks[0] = masks[1 + ids, rights] = True
    group_rows, groups = distinct_rows(*np.packbits(~masks, axis=1).T)
    variants = np.column_stack([tails.ravel()[kinds], groups[1:]]).astype(np.int32)
    masks = masks[group_rows]
    return (
        offsets_of(np.bincount(rows[kinds])).astype(np.uint32),
        variants,
        masks,
        offsets_of(masks.sum(axis=1)).astype(np.uint32),
        np.nonzero(masks)[1].astype(np.uint32),
    )


def _grid(*columns: Array) -> Array:
    return np.stack(np.broadcast_arrays(*columns), axis=-1).reshape(-1, len(columns))


def distinct_rows(*columns: Array) -> tuple[I64, I64]:
    """Number the distinct rows in sorted order. Returns each kind's last row, and each row's kind.

    Values are -1 or more. Packing a row into one number is far quicker than `unique(axis=0)`.
    """
    keys, bound = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        base = int(column.max(initial=0)) + 2
        if bound * base >= 2**62:
            keys, bound = np.unique(keys, return_inverse=True)[1], len(keys)
        keys, bound = keys * base + column + 1, bound * base
    values, kinds = np.unique(keys, return_inverse=True)
    rows = np.empty(len(values), np.int64)
    rows[kinds] = np.arange(len(kinds))
    return rows, kinds
