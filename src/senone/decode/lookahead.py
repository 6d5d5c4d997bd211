"""A prefix tree for each state of a language model, holding only the words that it lists.

Every other word is found in the tree of a back-off state, which many states share. A run of labels
with no fork is one branch, so all trees together have fewer than two branches per n-gram.
"""

from typing import NamedTuple

import numpy as np

from senone.arrays import F32, I32, I64, Array, offsets_of, owners_of
from senone.decode.contexts import Spellings
from senone.decode.scalars import int64
from senone.jit import helper, kernel
from senone.ngram.model import LOG_ZERO, BackoffArrays

IMPOSSIBLE = LOG_ZERO * 0.99
"""A language model's way to forbid something is a log-probability below this."""

BRANCH = np.dtype(
    [
        ("start", np.int32),  # its labels, within those of one word that it leads to
        ("stop", np.int32),
        ("label", np.int32),  # the first of them
        ("lookahead", np.float32),  # the log-probability of all the words that it leads to
        ("children", np.int32),  # they end where those of the next branch begin
    ]
)


class Forest(NamedTuple):
    """Branches with the same parent lie together, the best first."""

    starts: I32
    """[states + 1], into `branches`"""
    root_stops: I32
    """[states]: a tree's first branches, up to here, have no parent"""
    branches: Array


def grow_forest(
    language: BackoffArrays, spellings: Spellings, words: Array, log_weights: Array
) -> Forest:
    """Pronunciation i of `spellings` is that of word `words[i]`; any further ones are left out."""
    order = _alphabetical(spellings)
    order = order[order < len(words)]
    states = len(language.backoff)
    variants = np.bincount(words, minlength=language.first_arc[1]).astype(np.int32)
    entry_starts = offsets_of(variants[language.word])[language.first_arc]
    label_starts = np.empty(entry_starts[-1], np.int32)
    scores = np.empty(entry_starts[-1], np.float32)
    entry_stops = entry_starts[:-1].copy()
    _sort_entries(
        language,
        offsets_of(np.bincount(language.word)),
        np.empty((len(language.word), 2), np.int32),
        words[order].astype(np.int32),
        spellings.label_starts[order],
        log_weights[order].astype(np.float32),
        entry_stops,
        label_starts,
        scores,
    )
    forest = Forest(
        np.zeros(states + 1, np.int32),
        np.zeros(states, np.int32),
        np.empty(2 * len(scores), BRANCH),
    )
    spans = np.empty((2 * np.diff(entry_starts).max() + 1, 2), np.int64)
    _grow(spellings.labels, entry_starts, entry_stops, label_starts, scores, spans, forest)
    return forest._replace(branches=forest.branches[: forest.starts[-1]])


def _alphabetical(spellings: Spellings) -> I64:
    """An order of the pronunciations in which those with a common prefix lie together."""
    starts = spellings.label_starts
    owners = owners_of(starts)
    rows = np.zeros((len(starts) - 1, np.diff(starts).max()), ">i4")
    rows[owners, np.arange(len(owners)) - starts[owners]] = spellings.labels
    return np.argsort(rows.view(f"S{rows[0].nbytes}").ravel(), kind="stable")


@kernel
def _sort_entries(
    language: BackoffArrays,
    word_starts: I64,
    by_word: I32,
    words: I32,
    firsts: I64,
    log_weights: F32,
    entry_stops: I64,
    label_starts: I32,
    scores: F32,
) -> None:
    """List each state's pronunciations in the order given, by two counting sorts."""
    for state in range(len(language.backoff)):
        for arc in range(language.first_arc[state], language.first_arc[state + 1]):
            place = word_starts[language.word[arc]]
            by_word[place, 0], by_word[place, 1] = state, arc
            word_starts[language.word[arc]] += 1
    for i in range(len(words)):
        word = words[i]
        for place in range(word_starts[word - 1] if word else 0, word_starts[word]):
            owner, log_prob = by_word[place, 0], language.log_prob[by_word[place, 1]]
            if log_prob > IMPOSSIBLE:
                entry = entry_stops[owner]
                label_starts[entry], scores[entry] = firsts[i], log_prob + log_weights[i]
                entry_stops[owner] += 1


@kernel
def _grow(
    labels: I32,
    entry_starts: I64,
    entry_stops: I64,
    label_starts: I32,
    scores: F32,
    spans: I64,
    forest: Forest,
) -> None:
    """Breadth first. `spans` holds the entries below each branch of the current tree."""
    branches, count = forest.branches, int64(0)
    for state in range(len(entry_stops)):
        base = parent = count
        low, high, depth = entry_starts[state], entry_stops[state], int64(0)
        while True:
            count = _fork(
                labels, label_starts, scores, low, high, depth, branches, spans, base, count
            )
            if depth == 0:
                forest.root_stops[state] = count
            if parent == count:
                break
            branches[parent]["children"] = count
            low, high = spans[parent - base, 0], spans[parent - base, 1]
            depth = int64(branches[parent]["stop"] - label_starts[low])
            if high == low + 1:
                high = low
            parent += 1
        forest.starts[state + 1] = count


@helper
def _fork(
    labels: I32,
    label_starts: I32,
    scores: F32,
    low: int,
    high: int,
    depth: int,
    branches: Array,
    spans: I64,
    base: int,
    count: int,
) -> int:
    """Add a branch for each label that entries `low:high` have at `depth`. Returns the count."""
    siblings = count
    while low < high:
        start = label_starts[low] + depth
        total, end = scores[low], low + 1
        while end < high and labels[label_starts[end] + depth] == labels[start]:
            total = max(total, scores[end]) + np.log1p(np.exp(-abs(total - scores[end])))
            end += 1
        stop, to_last = start + 1, label_starts[end - 1] - label_starts[low]
        while labels[stop - 1] >= 0 and labels[stop] == labels[stop + to_last]:
            stop += 1
        at = count
        while at > siblings and branches[at - 1]["lookahead"] < total:
            branches[at] = branches[at - 1]
            spans[at - base, 0] = spans[at - base - 1, 0]
            spans[at - base, 1] = spans[at - base - 1, 1]
            at -= 1
        branch = branches[at]
        branch["start"], branch["stop"] = start, stop
        branch["label"], branch["lookahead"] = labels[start], total
        spans[at - base, 0], spans[at - base, 1] = low, end
        low, count = end, count + 1
    return count
