"""One-pass Viterbi beam search through an utterance."""

from typing import NamedTuple

import numpy as np

from senone.arrays import F32, Array
from senone.decode.expansion import (
    WORD_END,
    Scratch,
    Weights,
    descend,
    end_words,
    enter_tails,
    new_scratch,
    start_pauses,
    start_words,
)
from senone.decode.network import Network
from senone.decode.prospects import STRIDE, Prospects, look_ahead, new_prospects
from senone.decode.scalars import float32, int64
from senone.decode.settings import Settings
from senone.decode.tokens import (
    DEAD,
    TOKEN,
    Pool,
    admit,
    advance_frame,
    live_backs,
    narrowed_beam,
    new_pool,
    prune,
    renumber_backs,
)
from senone.decode.trace import Trace, close_trace, survivors
from senone.gmm.scoring import ScoreCache, Scorer, new_cache
from senone.jit import kernel

_WIDENINGS = (1, 2, 8)
"""An utterance in which no path reaches the end is searched again with the next."""
# Shares of the beam. A word's tail and its end each fan out widely, and so must be nearer the best.
_TAIL_BEAM = float32(0.65)
_WORD_BEAM = float32(0.55)
_ROOM_PER_ACTIVE = 8
_MOST_FIRST_ROOM = 1 << 17

_PROGRESS = np.dtype(
    [
        ("frame", np.int64),
        ("alive", np.int64),
        ("ends", np.int64),
        ("offset", np.float64),  # what has been taken off all scores
        ("top", np.float32),
    ]
)


class _Limits(NamedTuple):
    beam: float
    most_active: int


class _Lists(NamedTuple):
    exits: Array
    arrivals: Array
    offers: Array


class _OutOfRoomError(Exception):
    pass


def search(
    network: Network, scorer: Scorer, frames: F32, settings: Settings, linked: bool
) -> Trace | None:
    """The word ends on the best path or, if `linked`, in the lattice. None if no path fits."""
    weights = Weights(float32(settings.lm_weight), float32(settings.word_penalty))
    lattice_beam = settings.lattice_beam if linked else 0.0
    for widening in _WIDENINGS:
        limits = _Limits(float32(settings.beam * widening), int(settings.max_active) * widening)
        room = min(1 << (_ROOM_PER_ACTIVE * limits.most_active).bit_length(), _MOST_FIRST_ROOM)
        while True:
            try:
                trace = _attempt(network, scorer, frames, weights, limits, lattice_beam, room)
                break
            except _OutOfRoomError:
                room *= 4
        if trace is not None:
            return trace
    return None


def _attempt(
    network: Network,
    scorer: Scorer,
    frames: F32,
    weights: Weights,
    limits: _Limits,
    lattice_beam: float,
    room: int,
) -> Trace | None:
    """`room` bounds what one frame can hold. It never changes the result."""
    pool = new_pool(room, network.topologies.hmm_leaves.shape[1])
    lists = _Lists(*(np.empty(room, TOKEN) for _ in _Lists._fields))
    scratch, cache, prospects = new_scratch(network), new_cache(scorer), new_prospects(network.loop)
    ends, progress = np.empty(2 * room, WORD_END), np.zeros(1, _PROGRESS)
    start, states = len(network.entries) - 2, (network.guide_start, network.judge_start)
    ends[0], progress["ends"] = (0, 0, start, 0, network.spellings.edge, 0, *states, 0), 1
    while _search(
        network, weights, limits, scorer, cache, prospects, frames, pool, lists, scratch, ends,
        progress,
    ):  # fmt: skip
        alive, used = progress["alive"][0], ends[: progress["ends"][0]]
        if progress["frame"][0] > len(frames):
            return close_trace(network, weights, scratch, used, len(frames), lattice_beam)
        roots = np.append(live_backs(pool, alive), 0)
        kept, numbers = survivors(network, weights, scratch, used, roots, lattice_beam)
        renumber_backs(pool, alive, numbers)
        if 2 * len(kept) + room > len(ends):
            ends = np.empty(2 * len(ends), WORD_END)
        ends[: len(kept)], progress["ends"] = kept, len(kept)
    raise _OutOfRoomError


@kernel
def _search(
    network: Network,
    weights: Weights,
    limits: _Limits,
    scorer: Scorer,
    cache: ScoreCache,
    prospects: Prospects,
    frames: F32,
    pool: Pool,
    lists: _Lists,
    scratch: Scratch,
    ends: Array,
    progress: Array,
) -> bool:
    """Search until the frames are done or `ends` is nearly full. False if room ran out."""
    now, room = progress[0], len(lists.exits)
    exits, arrivals, offers = lists
    alive, end_count, top = now["alive"], now["ends"], now["top"]
    while now["frame"] <= len(frames) and end_count + room <= len(ends):
        frame, beam = now["frame"], limits.beam
        leaving = started = int64(0)
        last = frame == len(frames)
        row = prospects.table[(frame - 1) % STRIDE]  # All zeros before the first frame.
        if frame > 0:
            if (frame - 1) % STRIDE == 0:
                look_ahead(network.loop, prospects, scorer, cache, frames, frame - 1)
            now["offset"] += top
            top = advance_frame(network.topologies, pool, alive, row, top)
            if not top > DEAD:  # No path is left.
                now["frame"] = len(frames) + 1
                break
            beam = narrowed_beam(pool, alive, top, beam, limits.most_active)
            exit_floor = DEAD if last else top - beam - row[network.loop.any_probe]["entering"]
            alive, leaving = prune(pool, alive, top - beam, exit_floor, exits)
            started = end_count
        floor, offset = top - beam, now["offset"]
        word_floor = DEAD if last else top - beam * _WORD_BEAM
        tail_floor = top - beam * _TAIL_BEAM
        while leaving or started < end_count:  # More than once only through tee models.
            if end_count + leaving > len(ends):
                return False
            leaving, end_count = end_words(
                network, scratch, exits, leaving, row, word_floor, frame, offset, ends, end_count
            )
            offered = start_pauses(
                network, weights, ends, started, end_count, row, floor, offset, offers
            )
            leaving = start_words(
                network, scratch, weights, ends, started, end_count, row, floor, offset,
                exits, leaving,
            )  # fmt: skip
            started = end_count
            if leaving >= room:
                return False
            offered, arrived = descend(
                network, weights, ends, exits, leaving, row, floor, offers, offered, arrivals
            )
            if arrived >= room:
                return False
            offered = enter_tails(
                network, scratch, weights, ends, arrivals, arrived, row, tail_floor, offers, offered
            )
            if alive + offered >= room:
                return False
            alive, leaving = admit(
                network.topologies, network.spellings.tees, pool, alive, offers, offered, exits
            )
        now["frame"] += 1
    now["alive"], now["ends"], now["top"] = alive, end_count, top
    return True
