"""Interpolated modified Kneser-Ney estimation (Chen and Goodman, 1998)."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from senone.arrays import F64, I32, Array
from senone.errors import UsageError
from senone.files import PathLike
from senone.ngram.counts import NgramCounts, count_sequences, read_counts
from senone.ngram.model import LOG_ZERO, UNKNOWN, BackoffModel, find_marker
from senone.ngram.table import EMPTY, NgramTable
from senone.ngram.text import Splitter, Text, choose_vocabulary, read_sentences

_FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)


@dataclass(frozen=True)
class Discounts:
    """What one order takes from n-grams that are seen once, twice, and more often."""

    amounts: tuple[float, ...]
    estimated: bool
    """False if the counts were too few or too regular, and fixed amounts were used."""


@dataclass(frozen=True)
class TrainedLm:
    model: BackoffModel
    discounts: tuple[Discounts, ...]
    """For each order."""
    sentences: int
    words: int
    """Running words, without sentence boundaries."""
    unknown_words: int
    """How many of them were counted as `<unk>`."""


def train_lm(
    text: Text,
    order: int = 3,
    *,
    vocabulary: Iterable[str] | None = None,
    split: Splitter | None = None,
) -> TrainedLm:
    """Train on text. The order is lower than asked for if no sentence is long enough.

    Args:
        text: a file with a sentence a line, or an iterable of sentences (`str`) and files (`Path`).
        vocabulary: the model's words; any other counts as `<unk>`. By default, those of the text.
        split: cuts a line into words. By default they are cut at whitespace and kept as typed.
    """
    _check_order(order)
    sentences = read_sentences(text, split)
    words, ids = choose_vocabulary(sentences.words, vocabulary)
    return estimate(count_sequences(ids[sentences.tokens], sentences.offsets, words, order))


def train_lm_from_counts(
    counts: PathLike | Sequence[PathLike],
    order: int = 3,
    *,
    vocabulary: Iterable[str] | None = None,
) -> TrainedLm:
    """Train on files whose lines hold an n-gram and then its count."""
    _check_order(order)
    paths = [counts] if isinstance(counts, str | os.PathLike) else counts
    return estimate(read_counts(paths, order, vocabulary))


def train_lm_from_ids(tokens: Array, offsets: Array, words: Sequence[str], order: int) -> TrainedLm:
    """Train on the sequences `tokens[offsets[i]:offsets[i + 1]]` of ids into `words`.

    The ids keep their meaning in the model; `<s>` and `</s>` get the next two.
    """
    _check_order(order)
    if len(tokens) and not 0 <= tokens.min() <= tokens.max() < len(words):
        raise UsageError(f"Token ids must be from 0 to {len(words) - 1}.")
    if len(offsets) < 2 or (np.diff(offsets) < 0).any() or offsets[0] or offsets[-1] != len(tokens):
        raise UsageError(f"Offsets must rise from 0 to the number of tokens, {len(tokens)}.")
    return estimate(
        count_sequences(tokens.astype(np.int32), offsets.astype(np.int64), words, order)
    )


def estimate(counts: NgramCounts) -> TrainedLm:
    """Smooth each order with the one below it, and unigrams with the uniform distribution."""
    tree, start = counts.tree, len(counts.words) - 2
    suffix = tree.suffixes()
    adjusted = _context_counts(counts, suffix)
    adjusted[start] = 0  # It is never predicted.
    # One more entry than there are n-grams, for `EMPTY` to index.
    probability = np.empty(len(adjusted) + 1)
    probability[EMPTY] = 1 / (len(counts.words) - 1)
    backoff = np.zeros(len(adjusted), np.float32)
    discounts = []
    for order in range(1, tree.order + 1):
        level = tree.level(order)
        histories = tree.level(order - 1) if order > 1 else slice(EMPTY, 0)
        history, size = tree.history[level] - histories.start, histories.stop - histories.start
        count = adjusted[level]
        capped = np.minimum(count, 5).astype(np.int8)
        discounts.append(_discounts(np.bincount(capped, minlength=6)))
        taken = np.array([0, *discounts[-1].amounts])[np.minimum(capped, 3)]
        total = np.bincount(history, count, size)
        unseen = total == 0
        total[unseen] = 1
        weight = np.where(unseen, 1, np.bincount(history, taken, size) / total)
        probability[level] = (count - taken) / total[history]
        probability[level] += weight[history] * probability[suffix[level]]
        if order > 1:
            backoff[histories] = np.log(weight)
    log_prob = np.log(probability[:-1]).astype(np.float32)
    log_prob[start] = LOG_ZERO
    unknown = find_marker(counts.words, UNKNOWN)
    return TrainedLm(
        BackoffModel.from_table(counts.words, NgramTable(tree, log_prob, backoff)),
        tuple(discounts),
        sentences=int(counts.count[start + 1]),
        words=int(counts.count[:start].sum()),
        unknown_words=0 if unknown is None else int(counts.count[unknown]),
    )


def _context_counts(counts: NgramCounts, suffix: I32) -> F64:
    """How many different words precede each n-gram.

    An occurrence that no longer n-gram accounts for is taken to have a context of its own. So the
    highest order and n-grams that begin with `<s>` keep their plain counts, and count files from
    which the singletons were cut still give the right numbers.
    """
    longer = slice(counts.tree.offsets[1], None)
    repeats = np.bincount(suffix[longer], counts.count[longer] - 1, len(suffix))
    return counts.count - repeats


def _discounts(counts_of_counts: Array) -> Discounts:
    """From how many n-grams have count 0, 1, 2, 3, 4."""
    n = counts_of_counts.tolist()
    if all(n[1:5]):
        scale = n[1] / (n[1] + 2 * n[2])
        amounts = tuple(k - (k + 1) * scale * n[k + 1] / n[k] for k in (1, 2, 3))
        if min(amounts) > 0:
            return Discounts(amounts, estimated=True)
    return Discounts(_FALLBACK_DISCOUNTS, estimated=False)


def _check_order(order: int) -> None:
    if order < 1:
        raise UsageError(f"The order must be 1 or more, not {order}.")
