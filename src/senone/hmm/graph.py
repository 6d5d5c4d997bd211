"""From transcripts to graphs of units in context.

A transcript is a row of slots. A slot holds a word with alternative pronunciations and may be
optional, which is how silence gets between words. A whole batch is built at once, by array joins.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from senone.arrays import F64, I32, I64, Array, Bool, distinct, offsets_of, owners_of, ranges
from senone.hmm.hmmset import HmmSet
from senone.hmm.tying import BEGIN, END, LEFT, RIGHT

ANY = -1
"""The context of a node whose unit does not depend on it."""


class Pronunciations(NamedTuple):
    word_starts: Array
    """[words + 1], into the pronunciations"""
    unit_starts: Array
    """[pronunciations + 1], into `units`"""
    units: Array
    log_weights: Array
    """[pronunciations]"""


class Slots(NamedTuple):
    offsets: I64
    """[utterances + 1], into the other arrays"""
    words: Array
    log_taken: Array
    log_skipped: Array
    """-inf for a word that must be spoken"""

    def select(self, utterances: Array) -> "Slots":
        lengths = self.offsets[utterances + 1] - self.offsets[utterances]
        kept = ranges(self.offsets[utterances], lengths)
        return Slots(offsets_of(lengths), *(values[kept] for values in self[1:]))


class _Arcs(NamedTuple):
    sources: Array
    targets: Array
    log_weights: F64


@dataclass(frozen=True, eq=False)
class UnitGraph:
    """The graphs of a batch of utterances, side by side, with nodes in the order of speech.

    An utterance's first and last nodes are its edges: their unit is the number of units.
    """

    offsets: I64
    """[utterances + 1], into the nodes"""
    units: I32
    contexts: I32
    """[nodes, 3]: left, right, position"""
    slots: I32
    """[nodes], counted within the utterance"""
    pronunciations: I32
    arc_starts: I64
    """[nodes + 1], into the arcs that leave each node"""
    arc_targets: I32
    arc_log_weights: F64
    arc_tees: I32
    """[arcs, depth], the tee models that each arc passes without a frame, padded with the edge"""


def build_unit_graph(
    hmms: HmmSet, table: Pronunciations, slots: Slots, in_context: Bool | None = None
) -> UnitGraph:
    """Units marked `in_context` get a node per context (default: those whose tying needs it)."""
    edge = len(hmms.units)
    table, slots = _with_edges(table, slots, edge)

    variant_counts = table.word_starts[slots.words + 1] - table.word_starts[slots.words]
    variants = ranges(table.word_starts[slots.words], variant_counts)
    lengths = table.unit_starts[variants + 1] - table.unit_starts[variants]
    units = table.units[ranges(table.unit_starts[variants], lengths)]
    variant_starts, node_starts = offsets_of(variant_counts), offsets_of(lengths)
    positions = np.zeros(len(units), np.int32)
    positions[node_starts[:-1]] += BEGIN
    positions[node_starts[1:] - 1] += END

    steps = _slot_steps(slots)
    step, before, after = _pairs(variant_starts, steps.sources, steps.targets)
    inner = np.flatnonzero(positions < END)
    arcs = _Arcs(
        np.concatenate([inner, node_starts[before + 1] - 1]),
        np.concatenate([inner + 1, node_starts[after]]),
        np.concatenate(
            [np.zeros(len(inner)), steps.log_weights[step] + table.log_weights[variants[after]]]
        ),
    )
    cut = (np.arange(len(arcs.sources)) >= len(inner)) & (not hmms.tying.cross_word)
    copy_starts, sides, arcs = _expand_contexts(hmms, units, arcs, cut, in_context)
    originals = owners_of(copy_starts)
    units = units[originals]
    arcs, tees = _bypass_tees(hmms, units, arcs)

    node_variants = owners_of(node_starts)[originals]
    slot_numbers = ranges(np.zeros(len(slots.offsets) - 1, np.int64), np.diff(slots.offsets)) - 1
    order = np.argsort(arcs.sources, kind="stable")
    return UnitGraph(
        offsets=copy_starts[node_starts[variant_starts[slots.offsets]]],
        units=units.astype(np.int32),
        contexts=np.column_stack([*sides, positions[originals]]).astype(np.int32),
        slots=np.repeat(slot_numbers, variant_counts)[node_variants].astype(np.int32),
        pronunciations=variants[node_variants].astype(np.int32),
        arc_starts=offsets_of(np.bincount(arcs.sources, minlength=len(units))),
        arc_targets=arcs.targets[order].astype(np.int32),
        arc_log_weights=arcs.log_weights[order],
        arc_tees=tees[order].astype(np.int32),
    )


def _with_edges(table: Pronunciations, slots: Slots, edge: int) -> tuple[Pronunciations, Slots]:
    """Put a required word, made of the edge unit, at both ends of every utterance."""
    edge_word = len(table.word_starts) - 1
    table = Pronunciations(
        np.append(table.word_starts, table.word_starts[-1] + 1),
        np.append(table.unit_starts, table.unit_starts[-1] + 1),
        np.append(table.units, edge),
        np.append(table.log_weights, 0.0),
    )
    ends = np.repeat(slots.offsets, 2)[1:-1]
    return table, Slots(
        offsets_of(np.diff(slots.offsets) + 2),
        np.insert(slots.words, ends, edge_word),
        np.insert(slots.log_taken, ends, 0.0),
        np.insert(slots.log_skipped, ends, -np.inf),
    )


def _slot_steps(slots: Slots) -> _Arcs:
    """Every pair of slots that may be spoken one after the other."""
    sources = np.delete(np.arange(len(slots.words)), slots.offsets[1:] - 1)
    targets, skipped = sources + 1, np.zeros(len(sources))
    found = []
    while len(sources):
        found.append(_Arcs(sources, targets, skipped + slots.log_taken[targets]))
        skipped = skipped + slots.log_skipped[targets]
        optional = skipped > -np.inf
        sources, targets, skipped = sources[optional], targets[optional] + 1, skipped[optional]
    return _joined(found)


def _joined(parts: list[_Arcs]) -> _Arcs:
    return _Arcs(*map(np.concatenate, zip(*parts, strict=True)))


def _members(starts: Array, groups: Array) -> tuple[I64, I64]:
    """Every member of each of `groups`: its index in `groups`, and the member."""
    sizes = starts[groups + 1] - starts[groups]
    return np.repeat(np.arange(len(groups)), sizes), ranges(starts[groups], sizes)


def _pairs(starts: Array, firsts: Array, seconds: Array) -> tuple[I64, I64, I64]:
    """Each member of group `firsts[i]` with each of group `seconds[i]`: i, and the two."""
    index, first = _members(starts, firsts)
    which, second = _members(starts, seconds[index])
    return index[which], first[which], second


def _expand_contexts(
    hmms: HmmSet, units: Array, arcs: _Arcs, cut: Bool, in_context: Bool | None
) -> tuple[I64, tuple[Array, Array], _Arcs]:
    """Copy each node for every pair of neighbours that it can have.

    Context does not cross arcs marked `cut`. Returns the offsets of each node's copies, their left
    and right contexts, and the arcs between copies that agree.
    """
    edge = len(hmms.units)
    in_context = hmms.context_dependent if in_context is None else in_context
    if not in_context.any():
        return np.arange(len(units) + 1), (np.full(len(units), ANY),) * 2, arcs
    transparent = np.array([unit.transparent for unit in hmms.units] + [False])[units]
    needs_context = np.append(in_context, False)[units] | transparent

    def neighbours(near: Array, far: Array) -> tuple[I64, I64]:
        """The units that each node can see along the arcs from `near` to `far`, as ragged lists."""
        base = edge + 2  # a (node, unit) pair is one number, with room for ANY
        direct = needs_context[near] & (cut | ~transparent[far])
        through = needs_context[near] & ~direct
        seen = np.where(cut, edge, units[far])[direct] + near[direct] * base
        seen = np.append(seen, np.flatnonzero(~needs_context) * base + ANY) + 1
        while True:
            seen = distinct(seen)
            starts = offsets_of(np.bincount(seen // base, minlength=len(units)))
            index, member = _members(starts, far[through])
            further = np.setdiff1d(near[through][index] * base + seen[member] % base, seen)
            if not len(further):
                return starts, seen % base - 1
            seen = np.append(seen, further)

    left_starts, lefts = neighbours(arcs.targets, arcs.sources)
    right_starts, rights = neighbours(arcs.sources, arcs.targets)
    nodes = owners_of(left_starts)
    which, member = _members(right_starts, nodes)
    sides = {LEFT: lefts[which], RIGHT: rights[member]}
    originals = nodes[which]
    copy_starts = offsets_of(np.diff(left_starts) * np.diff(right_starts))

    arc, before, after = _pairs(copy_starts, arcs.sources, arcs.targets)
    agree = np.ones(len(arc), np.bool_)
    for side, viewer, viewed in ((LEFT, after, before), (RIGHT, before, after)):
        shows = np.where(transparent[originals], sides[side], units[originals])
        expected = sides[side][viewer]
        agree &= (expected == ANY) | (expected == np.where(cut[arc], edge, shows[viewed]))
    arcs = _Arcs(before[agree], after[agree], arcs.log_weights[arc[agree]])
    return copy_starts, (sides[LEFT], sides[RIGHT]), arcs


def _bypass_tees(hmms: HmmSet, units: Array, arcs: _Arcs) -> tuple[_Arcs, Array]:
    """Add an arc around every run of tee models, so that each arc ends in a frame."""
    edge = len(hmms.units)
    is_tee = np.append(hmms.tee_probabilities > 0, False)[units]
    leaving = np.flatnonzero(is_tee[arcs.sources])
    leaving = leaving[np.argsort(arcs.sources[leaving], kind="stable")]
    leaving_starts = offsets_of(np.bincount(arcs.sources[leaving], minlength=len(units)))
    parts, tees = [arcs], [np.empty((len(arcs.sources), 0), np.int64)]
    while is_tee[(last := parts[-1]).targets].any():
        arriving, member = _members(leaving_starts, last.targets)
        onward = leaving[member]
        weights = last.log_weights[arriving] + arcs.log_weights[onward]
        parts.append(_Arcs(last.sources[arriving], arcs.targets[onward], weights))
        tees.append(np.column_stack([tees[-1][arriving], units[last.targets[arriving]]]))
    depth = len(tees) - 1
    padded = [np.pad(t, ((0, 0), (0, depth - t.shape[1])), constant_values=edge) for t in tees]
    return _joined(parts), np.concatenate(padded)
