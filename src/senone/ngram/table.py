"""N-grams as a prefix tree in flat arrays: the form in which a model is built and edited."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from senone.arrays import F32, I32, I64, Array, Bool, offsets_of

EMPTY = -1
"""The history of a unigram."""


@dataclass(frozen=True)
class NgramTree:
    """Distinct n-grams, numbered by order, then history, then word.

    Every prefix of an n-gram is present, and n-gram w is the unigram of word w.
    """

    offsets: I64
    """[order + 1] the n-grams of order n are `offsets[n - 1]:offsets[n]`."""
    history: I32
    """[N] the n-gram without its last word."""
    word: I32
    """[N] its last word."""

    @property
    def order(self) -> int:
        return len(self.offsets) - 1

    def level(self, order: int) -> slice:
        """The n-grams of one order."""
        return slice(int(self.offsets[order - 1]), int(self.offsets[order]))

    def spell(self, ngrams: slice, order: int) -> I32:
        """[rows, order] the words of some n-grams of one order."""
        numbers = np.arange(ngrams.start, ngrams.stop, dtype=np.int32)
        words = np.empty((len(numbers), order), np.int32)
        for column in reversed(range(order)):
            words[:, column] = self.word[numbers]
            numbers = self.history[numbers]
        return words

    def suffixes(self) -> I32:
        """[N] each n-gram without its first word. The tree must hold all of these."""
        size = self.offsets[1]
        suffix = np.full(len(self.word), EMPTY, np.int32)
        for order in range(2, self.order + 1):
            level, shorter = self.level(order), self.level(order - 1)
            keys = self.history[shorter].astype(np.int64) * size + self.word[shorter]
            wanted = suffix[self.history[level]].astype(np.int64) * size + self.word[level]
            suffix[level] = shorter.start + np.searchsorted(keys, wanted)
        return suffix

    def subtree(self, keep: Bool) -> "NgramTree":
        """The chosen n-grams, which must include every unigram and their own prefixes.

        Orders that are left empty go.
        """
        before = offsets_of(keep)
        history = self.history[keep]
        renumbered = np.where(history == EMPTY, EMPTY, before[history]).astype(np.int32)
        return NgramTree(np.unique(before[self.offsets]), renumbered, self.word[keep])


@dataclass(frozen=True)
class NgramTable:
    """What an ARPA file says, in natural logs."""

    tree: NgramTree
    log_prob: F32
    """[N] NaN where an n-gram is only the prefix of another, and so backs off."""
    backoff: F32
    """[N] the weight for leaving the n-gram as a history."""


class TreeBuilder:
    """Grows a tree one order at a time."""

    def __init__(self, vocabulary_size: int) -> None:
        self._size = vocabulary_size
        self._histories = [np.full(vocabulary_size, EMPTY, np.int32)]
        self._words = [np.arange(vocabulary_size, dtype=np.int32)]

    def add_order(self, history: Array, word: Array) -> I32:
        """Add n-grams, repeated or not, that extend the last order. Returns their numbers."""
        first = sum(map(len, self._words))
        keys = history.astype(np.int64) * self._size + word
        ranking = np.argsort(keys)
        keys = keys[ranking]
        is_new = np.ones(len(keys), np.bool_)
        is_new[1:] = keys[1:] != keys[:-1]
        keys = keys[is_new]
        self._histories.append((keys // self._size).astype(np.int32))
        self._words.append((keys % self._size).astype(np.int32))
        numbers = np.empty(len(ranking), np.int32)
        numbers[ranking] = np.cumsum(is_new, dtype=np.int32) + (first - 1)
        return numbers

    def tree(self) -> NgramTree:
        offsets = offsets_of([len(words) for words in self._words])
        return NgramTree(offsets, np.concatenate(self._histories), np.concatenate(self._words))


def tree_of(vocabulary_size: int, ngrams: Sequence[I32]) -> tuple[NgramTree, list[I32]]:
    """The tree of listed n-grams and their prefixes, and the number that each row has in it.

    `ngrams[n - 1]` is [rows, n] word ids, in any order.
    """
    builder = TreeBuilder(vocabulary_size)
    numbers = [rows[:, 0] for rows in ngrams]
    for column in range(1, len(ngrams)):
        longer = ngrams[column:]
        added = builder.add_order(
            np.concatenate(numbers[column:]), np.concatenate([rows[:, column] for rows in longer])
        )
        numbers[column:] = np.split(added, np.cumsum([len(rows) for rows in longer[:-1]]))
    return builder.tree(), numbers
