"""Where a path goes when it leaves an HMM: down a tree, into a word's tail, or to the next word.

Each function reads one list of tokens and appends to others. Inside a tree a score includes the
guide's look-ahead; on reaching the tail, that is exchanged for the judge's exact probability.

A token is often written first and then counted only if its score, with its prospect in `row`, is
above `floor`: a branch on that would be mispredicted too often.
"""

from typing import NamedTuple

import numpy as np

from senone.arrays import F32, I32, Array
from senone.decode.lookahead import IMPOSSIBLE, Forest
from senone.decode.network import Network
from senone.decode.scalars import float32, int32, int64, uint32, uintp
from senone.decode.tokens import DEAD, better_of, mix, push
from senone.jit import helper
from senone.ngram.model import BackoffArrays, advance

WORD_END = np.dtype(
    [
        ("score", np.float64),
        ("frame", np.int32),  # the first after the word
        ("entry", np.int32),  # in `Network.entries`
        ("back", np.int32),
        ("left", np.int32),  # the class that the next word sees
        ("group", np.int32),  # the classes that it may begin with
        ("guide_state", np.int32),
        ("judge_state", np.int32),
        ("log_prob", np.float32),
    ]
)

_MEMO = np.dtype(
    [("state", np.int32), ("word", np.int32), ("log_prob", np.float32), ("next", np.int32)]
)
_MEMO_SIZE = 1 << 13
_ROOT = np.dtype([("place", np.int32), ("start", np.int32), ("lookahead", np.float32)])
_ROOT_ROWS = 1 << 10


class Weights(NamedTuple):
    """In float32, as are the scores that they meet."""

    language: float
    penalty: float


class Scratch(NamedTuple):
    guide_memo: Array
    """Recent results of `advance`"""
    judge_memo: Array
    fallen_scores: F32
    """[classes * classes]: the best path that backs off to the empty history, by its contexts"""
    fallen_backs: I32
    fallen: I32
    """The places in those two that are in use"""
    roots: Array
    """[_ROOT_ROWS, classes]: for recent guide states, the branch that begins with each class"""
    root_states: I32


def new_scratch(network: Network) -> Scratch:
    classes = network.spellings.groups.shape[1]
    memo = np.full(_MEMO_SIZE, -1, _MEMO)
    return Scratch(
        memo if network.guide is network.judge else memo.copy(),
        memo,
        np.full(classes**2, DEAD),
        np.empty(classes**2, np.int32),
        np.empty(classes**2 + 1, np.int32),
        np.zeros((_ROOT_ROWS, classes), _ROOT),
        np.full(_ROOT_ROWS, -1, np.int32),
    )


@helper
def recall(language: BackoffArrays, memo: Array, state: int, word: int) -> tuple[float, int]:
    """`advance`, remembered: a word reaches its end in the same state for many frames running."""
    known = memo[mix(state, word, _MEMO_SIZE)]
    if (known["state"] != state) | (known["word"] != word):
        known["state"], known["word"] = state, word
        known["log_prob"], known["next"] = advance(language, state, word)
    return known["log_prob"], known["next"]


@helper
def end_words(
    network: Network,
    scratch: Scratch,
    exits: Array,
    count: int,
    row: Array,
    floor: float,
    frame: int,
    offset: float,
    ends: Array,
    end_count: int,
) -> tuple[int, int]:
    """Move the exits of tails and silences to `ends`. Returns how many of each there then are."""
    member_starts, members = network.spellings.member_starts, network.spellings.members
    probes, transparent = network.probes.classes, network.silence_class < 0
    silence, kept = len(network.entries) - 3, int64(0)
    for i in range(uintp(count)):
        token = exits[i]
        if token["label"] >= 0:
            exits[uintp(kept)] = token
            kept += 1
            continue
        entry, before = ~token["label"], ends[uint32(token["back"])]
        # A word must take a frame, or one made of tee models could follow itself for ever.
        if token["score"] <= floor or (entry != silence and before["frame"] == frame):
            continue
        if not transparent:
            group, outlook = uintp(token["group"]), DEAD
            for member in range(member_starts[group], member_starts[group + uintp(1)]):
                outlook = max(outlook, row[probes[members[member]]]["entering"])
            if token["score"] + outlook <= floor:
                continue
        end = ends[uintp(end_count)]
        end_count += 1
        end["score"], end["frame"] = offset + token["score"], frame
        end["entry"], end["back"], end["judge_state"] = entry, token["back"], token["place"]
        if entry == silence:
            end["left"] = before["left"] if transparent else network.silence_class
            end["group"] = before["group"] if transparent else 0
            end["guide_state"], end["log_prob"] = before["guide_state"], 0
        else:
            word = network.entries[entry]
            end["left"] = network.spellings.pronunciations[entry]["last"]
            end["group"] = token["group"]
            end["log_prob"], _ = recall(
                network.judge, scratch.judge_memo, before["judge_state"], word["judge_word"]
            )
            _, end["guide_state"] = recall(
                network.guide, scratch.guide_memo, before["guide_state"], word["guide_word"]
            )
    return kept, end_count


@helper
def start_pauses(
    network: Network,
    weights: Weights,
    ends: Array,
    first: int,
    stop: int,
    row: Array,
    floor: float,
    offset: float,
    offers: Array,
) -> int:
    """Offer silence to `ends[first:stop]`. Returns the number of offers."""
    groups, silence, hmm = network.spellings.groups, len(network.entries) - 3, network.silence_hmm
    transparent, offered = network.silence_class < 0, int64(0)
    prospect = row[network.probes.hmms[hmm]]["entering"]
    for back in range(first, stop):
        end = ends[uintp(back)]
        pause = network.entries[uint32(end["entry"])]["pause"]
        if pause > IMPOSSIBLE and (transparent or groups[end["group"], network.silence_class]):
            score = float32(end["score"] - offset) + weights.language * pause
            # Contexts reach through a transparent silence, so paths that differ in them stay apart.
            contexts = end["group"] * groups.shape[1] + end["left"] if transparent else 0
            push(offers, offered, end["judge_state"], ~silence, contexts, hmm, score, back)
            offered += score + prospect > floor
    return offered


@helper
def start_words(
    network: Network,
    scratch: Scratch,
    weights: Weights,
    ends: Array,
    first: int,
    stop: int,
    row: Array,
    floor: float,
    offset: float,
    exits: Array,
    count: int,
) -> int:
    """Lead `ends[first:stop]` to the trees of their states and of all back-off states.

    Each path is added to `exits` as if it were leaving the first label. Returns the new count.
    """
    forest, guide, probes = network.forest, network.guide, network.probes.classes
    member_starts, members = network.spellings.member_starts, network.spellings.members
    classes, fallen = len(probes), int64(0)
    for back in range(first, stop):
        end = ends[uintp(back)]
        no_pause = network.entries[uint32(end["entry"])]["no_pause"]
        score = float32(end["score"] - offset) + weights.language * no_pause - weights.penalty
        state, group = uint32(end["guide_state"]), uintp(end["group"])
        rights = range(member_starts[group], member_starts[group + uintp(1)])
        while state != 0 and score > floor:
            roots = _roots(forest, scratch, state)
            for member in rights:
                root = scratch.roots[roots, members[member]]
                total = score + weights.language * root["lookahead"]
                push(exits, count, root["place"], root["start"], 0, 0, total, back)
                count += total + row[probes[members[member]]]["entering"] > floor
            backoff = guide.backoff[state]
            score += weights.language * backoff if backoff > IMPOSSIBLE else DEAD
            state = uint32(guide.backoff_state[state])
        if score <= floor:
            continue
        for member in rights:
            pair = uintp(end["left"] * classes + members[member])
            rival = scratch.fallen_scores[pair]
            scratch.fallen[uintp(fallen)] = pair
            fallen += rival == DEAD
            scratch.fallen_scores[pair], scratch.fallen_backs[pair] = better_of(
                rival, scratch.fallen_backs[pair], score, int32(back)
            )

    roots = _roots(forest, scratch, uint32(0))
    for i in range(uintp(fallen)):
        pair = uintp(scratch.fallen[i])
        right = uint32(pair) % uint32(classes)
        root = scratch.roots[roots, right]
        total = scratch.fallen_scores[pair] + weights.language * root["lookahead"]
        push(exits, count, root["place"], root["start"], 0, 0, total, scratch.fallen_backs[pair])
        count += total + row[probes[right]]["entering"] > floor
        scratch.fallen_scores[pair] = DEAD
    return count


@helper
def _roots(forest: Forest, scratch: Scratch, state: int) -> np.uintp:
    """The row of `scratch.roots` that holds a state's roots, filled if need be."""
    at = mix(state, 0, _ROOT_ROWS)
    if scratch.root_states[at] != state:
        scratch.root_states[at] = state
        for right in range(scratch.roots.shape[1]):
            scratch.roots[at, right]["lookahead"] = DEAD
        for place in range(forest.starts[state], forest.root_stops[state]):
            branch = forest.branches[place]
            root = scratch.roots[at, branch["label"]]
            root["place"], root["start"] = place, branch["start"]
            root["lookahead"] = branch["lookahead"]
    return at


@helper
def descend(
    network: Network,
    weights: Weights,
    ends: Array,
    exits: Array,
    count: int,
    row: Array,
    floor: float,
    offers: Array,
    offered: int,
    arrivals: Array,
) -> tuple[int, int]:
    """Follow each exit to its next labels. Returns the numbers of offers and of words reached."""
    branches, spellings, probes = network.forest.branches, network.spellings, network.probes
    hmm_count, arrived = len(spellings.leaves), int64(0)
    for i in range(uintp(count)):
        token = exits[i]
        place, back = uint32(token["place"]), token["back"]
        branch = branches[place]
        within = token["label"] + 1 < branch["stop"]
        first = place if within else uint32(branch["children"])
        stop = uint32(place + 1 if within else branches[place + 1]["children"])
        for child in range(first, stop):
            onward = branches[child]
            score = token["score"] + weights.language * (onward["lookahead"] - branch["lookahead"])
            if score <= floor:
                break
            at = token["label"] + 1 if within else onward["start"]
            label = spellings.labels[uintp(at)] if within else onward["label"]
            if label < 0:
                push(arrivals, arrived, child, label, 0, 0, score, back)
                arrived += score + row[probes.tails[uint32(~label)]]["entering"] > floor
                continue
            if label >= hmm_count:
                left = uint32(ends[uint32(back)]["left"])
                label = spellings.heads[uintp(label - hmm_count), left]
            push(offers, offered, child, at, 0, label, score, back)
            offered += score + row[probes.hmms[uint32(label)]]["entering"] > floor
    return offered, arrived


@helper
def enter_tails(
    network: Network,
    scratch: Scratch,
    weights: Weights,
    ends: Array,
    arrivals: Array,
    count: int,
    row: Array,
    floor: float,
    offers: Array,
    offered: int,
) -> int:
    """Give each word that was reached its exact probability, and offer it its tail's variants."""
    forest, guide, spellings = network.forest, network.guide, network.spellings
    for i in range(uintp(count)):
        token = arrivals[i]
        place, before = token["place"], ends[uint32(token["back"])]
        expected, state = forest.branches[uint32(place)]["lookahead"], before["guide_state"]
        while place < forest.starts[uint32(state)]:  # Shorter histories come first.
            expected += guide.backoff[uint32(state)]
            state = guide.backoff_state[uint32(state)]
        index = uint32(~token["label"])
        entry, word = network.entries[index], spellings.pronunciations[index]
        log_prob, following = recall(
            network.judge, scratch.judge_memo, before["judge_state"], entry["judge_word"]
        )
        score = token["score"] + weights.language * (log_prob + entry["log_weight"] - expected)
        if score <= floor or log_prob <= IMPOSSIBLE:
            continue
        tail = uintp(word["tail"] + word["tail_stride"] * before["left"])
        first, stop = spellings.variant_starts[tail], spellings.variant_starts[tail + uintp(1)]
        for variant in range(first, stop):
            hmm, group = spellings.variants[variant, 0], spellings.variants[variant, 1]
            push(offers, offered, following, token["label"], group, hmm, score, token["back"])
            offered += score + row[network.probes.hmms[uint32(hmm)]]["entering"] > floor
    return offered
