"""The HMMs that are alive in a search: making them, advancing them by a frame, pruning them.

Scores here are float32, and relative to the best of the frame before. A `back` is the index of the
word end that a path came through last.
"""

from typing import NamedTuple

import numpy as np

from senone import simd
from senone.arrays import F32, I32, Array
from senone.decode.network import CHAIN, Topologies
from senone.decode.scalars import float32, int32, int64, uint32, uintp
from senone.jit import helper

DEAD = float32(-np.inf)

# In a tree, `place` is a branch and `label` an index of the labels. In a word's tail or a silence,
# `place` is the judge's next state, `label` is `~pronunciation`, and `group` says what may follow.
_KEY = [("place", np.int32), ("label", np.int32), ("group", np.int32), ("hmm", np.int32)]

TOKEN = np.dtype([*_KEY, ("score", np.float32), ("back", np.int32)])
"""A path on its way into or out of an HMM."""

INSTANCE = np.dtype(
    [
        *TOKEN.descr,  # with the best path that is waiting to enter
        ("next", np.int32),  # in its hash bucket
        *((f"leaf{k}", np.int32) for k in range(CHAIN)),
        *((f"score{k}", np.float32) for k in range(CHAIN)),
        *((f"back{k}", np.int32) for k in range(CHAIN)),
    ]
)
"""One cache line."""

_OUTCOME = np.dtype([("best", np.float32), ("exit", np.float32), ("back", np.int32)])
_BINS = 256


class Pool(NamedTuple):
    instances: Array
    slots: Array
    """A permutation of the instances, in which those alive come first"""
    outcomes: Array
    """What the last frame gave for each of `slots`"""
    buckets: I32
    scores: F32
    """[instances + 1, most states], for HMMs that are no plain chains; the last row is scratch"""
    backs: I32
    histogram: I32


def new_pool(size: int, most_states: int) -> Pool:
    """`size` is a power of two."""
    return Pool(
        simd.aligned_rows(size).ravel().view(INSTANCE),
        np.arange(size, dtype=np.uint32),
        np.empty(size, _OUTCOME),
        np.full(size, -1, np.int32),
        np.empty((size + 1, most_states), np.float32),
        np.zeros((size + 1, most_states), np.int32),
        np.zeros(_BINS, np.int32),
    )


@helper
def push(
    tokens: Array, count: int, place: int, label: int, group: int, hmm: int, score: float, back: int
) -> int:
    """Append a token and return the new count, which exceeds the room if tokens were lost."""
    token = tokens[uintp(min(count, len(tokens) - 1))]
    token["place"], token["label"], token["group"], token["hmm"] = place, label, group, hmm
    token["score"], token["back"] = score, back
    return count + 1


@helper
def mix(first: int, second: int, size: int) -> np.uintp:
    """A hash below `size`, which is a power of two."""
    product = (int64(first) * 0x3C6EF372FE94F82B + int64(second)) * 0x5851F42D4C957F2D
    return uintp((product >> 36) & (size - 1))


@helper
def _bucket(key: Array, size: int) -> np.uintp:
    return mix(key["place"] + (key["hmm"] << 32), key["label"] + (key["group"] << 32), size)


@helper
def admit(
    topologies: Topologies,
    tees: F32,
    pool: Pool,
    alive: int,
    offers: Array,
    count: int,
    exits: Array,
) -> tuple[int, int]:
    """Let `offers` wait at their HMMs, and pass those at tee models on to `exits`.

    Returns the numbers of instances alive and of exits.
    """
    instances, passed = pool.instances, int64(0)
    for i in range(uintp(count)):
        offer = offers[i]
        bucket, hmm = _bucket(offer, len(pool.buckets)), uint32(offer["hmm"])
        slot = pool.buckets[bucket]
        while slot >= 0:
            found = instances[uint32(slot)]
            if (found["place"] == offer["place"]) & (found["label"] == offer["label"]) & (
                found["group"] == offer["group"]) & (found["hmm"] == offer["hmm"]):  # fmt: skip
                break
            slot = found["next"]
        if slot < 0:
            slot = int32(pool.slots[uintp(alive)])
            alive += 1
            new = instances[uint32(slot)]
            new["place"], new["label"] = offer["place"], offer["label"]
            new["group"], new["hmm"] = offer["group"], hmm
            new["next"], pool.buckets[bucket] = pool.buckets[bucket], slot
            new["leaf0"], new["leaf1"] = topologies.chains[hmm, 0], topologies.chains[hmm, 1]
            new["leaf2"] = topologies.chains[hmm, 2]
            new["score"] = new["score0"] = new["score1"] = new["score2"] = DEAD
            if new["leaf0"] < 0:
                for state in range(pool.scores.shape[1]):
                    pool.scores[slot, state] = DEAD
        instance = instances[uint32(slot)]
        better = offer["score"] > instance["score"]
        instance["score"], instance["back"] = better_of(
            instance["score"], instance["back"], offer["score"], offer["back"]
        )
        if instance["leaf0"] < 0 and better and tees[hmm] > DEAD:
            exits[passed] = offer
            exits[passed]["score"] += tees[hmm]
            passed += 1
    return alive, passed


@helper
def better_of(score: float, back: int, other: float, other_back: int) -> tuple[float, int]:
    better = other > score
    return other if better else score, other_back if better else back


@helper
def advance_frame(
    topologies: Topologies,
    pool: Pool,
    alive: int,
    row: Array,
    shift: float,
) -> float:
    """Take the frame whose prospects are `row`, and lower all scores by `shift`.

    Returns the best score, look-ahead included.
    """
    leaves, top = topologies.leaves, DEAD
    for i in range(uintp(alive)):
        slot = pool.slots[i]
        hmm, outcome = pool.instances[slot], pool.outcomes[i]
        if hmm["leaf0"] < 0:
            _advance_any(topologies, pool, slot, outcome, row, shift)
        else:
            leaf0, leaf1 = uint32(hmm["leaf0"]), uint32(hmm["leaf1"])
            leaf2 = uint32(hmm["leaf2"])
            first, second, third = leaves[leaf0], leaves[leaf1], leaves[leaf2]
            old0, old1, old2 = hmm["score0"], hmm["score1"], hmm["score2"]
            new2, hmm["back2"] = better_of(
                old2 + third["stay"], hmm["back2"], old1 + second["step"], hmm["back1"]
            )
            new1, hmm["back1"] = better_of(
                old1 + second["stay"], hmm["back1"], old0 + first["step"], hmm["back0"]
            )
            new0, hmm["back0"] = better_of(
                old0 + first["stay"], hmm["back0"], hmm["score"], hmm["back"]
            )
            new0 += row[leaf0]["emission"] - shift
            new1 += row[leaf1]["emission"] - shift
            new2 += row[leaf2]["emission"] - shift
            hmm["score0"], hmm["score1"], hmm["score2"] = new0, new1, new2
            outcome["best"] = max(
                new0 + row[leaf0]["staying"],
                new1 + row[leaf1]["staying"],
                new2 + row[leaf2]["staying"],
            )
            outcome["exit"], outcome["back"] = new2 + third["step"], hmm["back2"]
        hmm["score"] = DEAD
        top = max(top, outcome["best"])
    return top


@helper
def _advance_any(
    topologies: Topologies,
    pool: Pool,
    slot: int,
    outcome: Array,
    row: Array,
    shift: float,
) -> None:
    """Advance an HMM made of one or more units, each of any shape."""
    hmm, scores, backs = pool.instances[slot], pool.scores, pool.backs
    kind, old = uint32(hmm["hmm"]), uintp(len(scores) - 1)
    leaves, arcs = topologies.hmm_leaves, topologies.log_transitions
    for state in range(uintp(scores.shape[1])):
        scores[old, state], backs[old, state] = scores[slot, state], backs[slot, state]
    entering, entering_back = hmm["score"], hmm["back"]
    leaving, leaving_back, best = DEAD, int32(0), DEAD
    first, units = int64(0), len(topologies.unit_sizes)
    while first < leaves.shape[1] and leaves[kind, first] >= 0:
        unit = uint32(topologies.leaf_units[leaves[kind, first]])
        size = uint32(topologies.unit_sizes[unit])
        leaving += arcs[unit, size]
        for target in range(uintp(size + 1)):
            score, back = entering + arcs[unit, target], entering_back
            for source in range(uintp(first), uintp(first + size)):
                moved = scores[old, source] + arcs[uintp(units + leaves[kind, source]), target]
                score, back = better_of(score, back, moved, backs[old, source])
            if target == size:
                entering, entering_back = score, back
                break
            state = uintp(first) + target
            leaf = uint32(leaves[kind, state])
            score += row[leaf]["emission"] - shift
            scores[slot, state], backs[slot, state] = score, back
            best = max(best, score + row[leaf]["staying"])
            left = score + arcs[uintp(units + leaf), size]
            leaving, leaving_back = better_of(leaving, leaving_back, left, back)
        first += size
    outcome["best"], outcome["exit"], outcome["back"] = best, leaving, leaving_back


@helper
def narrowed_beam(pool: Pool, alive: int, top: float, beam: float, most: int) -> float:
    """The widest beam, up to `beam`, that keeps about `most` instances."""
    if alive <= most:
        return beam
    histogram, bins_per_nat = pool.histogram, float32(_BINS - 1) / beam
    for at in range(_BINS):
        histogram[at] = 0
    for i in range(uintp(alive)):
        gap = (top - pool.outcomes[i]["best"]) * bins_per_nat
        histogram[uint32(gap if gap < _BINS - 1 else float32(_BINS - 1))] += 1
    kept = 0
    for at in range(_BINS - 1):
        kept += histogram[at]
        if kept > most:
            return float32(at + 1) / bins_per_nat
    return beam


@helper
def prune(pool: Pool, alive: int, floor: float, exit_floor: float, exits: Array) -> tuple[int, int]:
    """Free the instances below `floor`. Returns the numbers of instances alive and of exits."""
    instances, slots, outcomes = pool.instances, pool.slots, pool.outcomes
    # Writing every candidate and counting only the good ones avoids unpredictable branches.
    count = kept = int64(0)
    for i in range(uintp(alive)):
        slot, outcome = slots[i], outcomes[i]
        hmm = instances[slot]
        push(
            exits, count, hmm["place"], hmm["label"], hmm["group"], hmm["hmm"],
            outcome["exit"], outcome["back"],
        )  # fmt: skip
        count += outcome["exit"] > exit_floor
        slots[i], slots[uintp(kept)] = slots[uintp(kept)], slot
        kept += outcome["best"] > floor
    for i in range(uintp(kept), uintp(alive)):
        hmm = instances[slots[i]]
        bucket = _bucket(hmm, len(pool.buckets))
        before = pool.buckets[bucket]
        if before == slots[i]:
            pool.buckets[bucket] = hmm["next"]
            continue
        while instances[before]["next"] != slots[i]:
            before = instances[before]["next"]
        instances[before]["next"] = hmm["next"]
    return kept, count


def live_backs(pool: Pool, alive: int) -> Array:
    """The word ends that living paths came through, with repeats."""
    return np.concatenate([backs[at] for backs, at in _back_places(pool, alive)])


def renumber_backs(pool: Pool, alive: int, numbers: Array) -> None:
    for backs, at in _back_places(pool, alive):
        backs[at] = numbers[backs[at]]


def _back_places(pool: Pool, alive: int) -> list[tuple[Array, Array | tuple[Array, Array]]]:
    """Each array of backs, with the index of those that belong to living paths."""
    slots, instances = pool.slots[:alive], pool.instances
    others = slots[instances["leaf0"][slots] < 0]
    rows, states = np.nonzero(pool.scores[others] > DEAD)
    return [
        (pool.backs, (others[rows], states)),
        *(
            (instances[f"back{k}"], slots[instances[f"score{k}"][slots] > DEAD])
            for k in ("", *range(CHAIN))
        ),
    ]
