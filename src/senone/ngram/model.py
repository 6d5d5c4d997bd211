"""A back-off n-gram model as a deterministic automaton with back-off arcs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from senone.arrays import F32, I32, I64, Array, offsets_of, owners_of
from senone.jit import helper, kernel
from senone.ngram.table import EMPTY, NgramTable, NgramTree

START = "<s>"
END = "</s>"
UNKNOWN = "<unk>"

LN_10 = float(np.log(10))
LOG_ZERO = -99 * LN_10
"""ARPA's stand-in for an impossible event. No score in a model is infinite."""


class BackoffArrays(NamedTuple):
    """What kernels take. Scores are natural logs.

    A state is a history that has continuations or a back-off weight. State 0 is the empty history,
    and shorter histories come first. An arc is an n-gram. A state's arcs are sorted by word; state
    0 has every word, so there the arc's index is the word's id.
    """

    first_arc: I32
    """[S + 1]"""
    backoff: F32
    """[S]"""
    backoff_state: I32
    """[S] the longest proper suffix that is a state; 0 for state 0."""
    word: I32
    """[A]"""
    log_prob: F32
    """[A]"""
    next_state: I32
    """[A] the longest suffix of the n-gram that is a state."""


@helper
def advance(arrays: BackoffArrays, state: int, word: int) -> tuple[np.float32, np.int32]:
    """The log probability of `word` in `state`, backing off as needed, and the state after it."""
    weight = np.float32(0)
    while state != 0:
        low, stop = arrays.first_arc[state], arrays.first_arc[state + 1]
        high = stop
        while low < high:
            middle = low + ((high - low) >> 1)
            if arrays.word[middle] < word:
                low = middle + 1
            else:
                high = middle
        if low < stop and arrays.word[low] == word:
            return weight + arrays.log_prob[low], arrays.next_state[low]
        weight += arrays.backoff[state]
        state = arrays.backoff_state[state]
    return weight + arrays.log_prob[word], arrays.next_state[word]


@dataclass(frozen=True, eq=False)
class BackoffModel:
    """An n-gram model of any order. Words are spelled as in its file, and numbered from 0."""

    words: Sequence[str] = field(repr=False)
    counts: tuple[int, ...]
    """How many n-grams of each order there are."""
    start_state: int
    """The state after `<s>`."""
    end_word: int
    """The id of `</s>`."""
    arrays: BackoffArrays = field(repr=False)
    state_ngram: I32 = field(repr=False)
    """[S] the arc whose n-gram is the state's history."""

    @property
    def order(self) -> int:
        return len(self.counts)

    @classmethod
    def from_table(cls, words: Sequence[str], table: NgramTable) -> "BackoffModel":
        """Build the automaton. Arcs keep the table's numbering. `words` must include `</s>`."""
        end_word = find_marker(words, END)
        if end_word is None:
            raise ValueError(f"the vocabulary lacks {END}")
        tree = table.tree
        # These two are shifted by one, to make room for the empty history.
        continuations = np.bincount(tree.history + 1, minlength=len(tree.word) + 1)
        is_state = continuations > 0
        histories = int(tree.offsets[-2])
        is_state[1 : histories + 1] |= table.backoff[:histories] != 0
        state_ngram = (np.flatnonzero(is_state) - 1).astype(np.int32)
        arrays = BackoffArrays(
            first_arc=offsets_of(continuations[is_state]).astype(np.int32),
            backoff=np.where(state_ngram == EMPTY, 0, table.backoff[state_ngram]),
            backoff_state=np.zeros(len(state_ngram), np.int32),
            word=tree.word,
            log_prob=table.log_prob.copy(),
            next_state=np.zeros(len(tree.word), np.int32),
        )
        arrays.next_state[state_ngram[1:]] = np.arange(1, len(state_ngram))
        _link_suffixes(arrays)
        start_word = find_marker(words, START)
        start_state = 0 if start_word is None else int(arrays.next_state[start_word])
        counts = tuple(np.diff(tree.offsets).tolist())
        return cls(tuple(words), counts, start_state, end_word, arrays, state_ngram)

    def table(self) -> NgramTable:
        """The inverse of `from_table`."""
        arrays = self.arrays
        history = self.state_ngram[owners_of(arrays.first_arc)]
        backoff = np.zeros(len(history), np.float32)
        backoff[self.state_ngram[1:]] = arrays.backoff[1:]
        tree = NgramTree(offsets_of(self.counts), history, arrays.word)
        return NgramTable(tree, arrays.log_prob, backoff)

    def score_sequences(self, words: Array, offsets: Array, states: Array | None = None) -> F32:
        """The log probability of each word id in the sequences `words[offsets[i]:offsets[i + 1]]`.

        Sequence i begins in `states[i]`, by default after `<s>`; `</s>` is not added. A negative
        id is an unknown word: it scores 0, and the history starts afresh after it.
        """
        if states is None:
            states = np.full(len(offsets) - 1, self.start_state)
        if len(words) and words.max() >= len(self.words):
            raise ValueError(f"word id {words.max()} in a vocabulary of {len(self.words)}")
        scores = np.zeros(len(words), np.float32)
        _score_sequences(
            self.arrays,
            words.astype(np.int32),
            offsets.astype(np.int64),
            states.astype(np.int32),
            scores,
        )
        return scores


def find_marker(words: Sequence[str], marker: str) -> int | None:
    """The id of `<s>`, `</s>` or `<unk>`, which some tools write in capitals."""
    for spelling in (marker, marker.upper()):
        if spelling in words:
            return words.index(spelling)
    return None


@kernel
def _link_suffixes(arrays: BackoffArrays) -> None:
    """Fill in back-off states, missing probabilities, and the targets of arcs that are no states.

    Each comes from reading the arc's word in a shorter history, which is complete by then.
    """
    for state in range(1, len(arrays.backoff)):
        for arc in range(arrays.first_arc[state], arrays.first_arc[state + 1]):
            log_prob, suffix = advance(arrays, arrays.backoff_state[state], arrays.word[arc])
            if np.isnan(arrays.log_prob[arc]):
                arrays.log_prob[arc] = arrays.backoff[state] + log_prob
            if arrays.next_state[arc] == 0:
                arrays.next_state[arc] = suffix
            else:
                arrays.backoff_state[arrays.next_state[arc]] = suffix


@kernel
def _score_sequences(
    arrays: BackoffArrays, words: I32, offsets: I64, states: I32, scores: F32
) -> None:
    for sequence in range(len(states)):
        state = states[sequence]
        for position in range(offsets[sequence], offsets[sequence + 1]):
            if words[position] < 0:
                state = np.int32(0)
            else:
                scores[position], state = advance(arrays, state, words[position])
