"""N-gram counts, from sequences of ids or from count files."""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from senone.arrays import F64, I32, I64
from senone.errors import SenoneError
from senone.files import PathLike
from senone.ngram.model import END, START
from senone.ngram.streams import read_fields
from senone.ngram.table import NgramTree, TreeBuilder, tree_of
from senone.ngram.text import END_SPELLINGS, START_SPELLINGS, choose_vocabulary, with_boundaries

_MOST_DIGITS = 18
_LONGEST_LISTED = 64
_STARTS, _ENDS = frozenset(START_SPELLINGS), frozenset(END_SPELLINGS)


@dataclass(frozen=True)
class NgramCounts:
    """How often n-grams occur. Every prefix and suffix of one is there too."""

    words: Sequence[str]
    """The last two are `<s>` and `</s>`."""
    tree: NgramTree
    count: F64
    """[N]"""


def count_sequences(tokens: I32, offsets: I64, words: Sequence[str], order: int) -> NgramCounts:
    """Count up to `order` in sequences of ids into `words`, each put between `<s>` and `</s>`."""
    end = len(words) + 1
    tokens, _ = with_boundaries(tokens, offsets, start=end - 1, end=end)
    builder = TreeBuilder(end + 1)
    counts = [np.bincount(tokens, minlength=end + 1)]
    # One n-gram of the current order ends at each of the positions.
    ngrams, positions = tokens, np.arange(len(tokens))
    for _ in range(1, order):
        goes_on = tokens[positions] != end
        positions = positions[goes_on] + 1
        if not len(positions):
            break
        ngrams = builder.add_order(ngrams[goes_on], tokens[positions])
        counts.append(np.bincount(ngrams - ngrams.min()))
    return NgramCounts((*words, START, END), builder.tree(), np.concatenate(counts, dtype=float))


def read_counts(
    paths: Sequence[PathLike], order: int, vocabulary: Iterable[str] | None = None
) -> NgramCounts:
    """Read lines of words and then a count, as SRILM writes them. Repeats add up.

    Shorter n-grams that the files leave out are counted from the longer ones.
    """
    seen, listed = _read_rows(paths)
    words, ids = choose_vocabulary(seen, vocabulary)
    ids[[word in _STARTS for word in seen]] = len(words)
    ids[[word in _ENDS for word in seen]] = len(words) + 1
    rows = [ids[table[:, :-1]] for table in listed]
    for length in range(len(rows) - 1, 0, -1):
        rows[length - 1] = np.concatenate([rows[length - 1], rows[length][:, 1:]])
    tree, numbers = tree_of(len(words) + 2, rows)
    count = np.zeros(len(tree.word))
    for ngrams, table in zip(numbers, listed, strict=True):
        count += np.bincount(ngrams[: len(table)], table[:, -1], len(count))
    suffix = tree.suffixes()
    for length in range(tree.order, 1, -1):
        level = tree.level(length)
        for part in (tree.history, suffix):
            count = np.maximum(count, np.bincount(part[level], count[level], len(count)))
    keep = np.arange(len(count)) < tree.offsets[min(order, tree.order)]
    return NgramCounts((*words, START, END), tree.subtree(keep), count[keep])


def _read_rows(paths: Sequence[PathLike]) -> tuple[list[str], list[I64]]:
    """The words seen, and for each order n, [rows, n + 1] of their ids and then the count."""
    ids: dict[str, int] = defaultdict(itertools.count().__next__)
    rows: dict[int, array[int]] = defaultdict(lambda: array("q"))
    for path in paths:
        for line, (*words, count) in read_fields(path):
            if not (words and count.isdecimal() and len(count) <= _MOST_DIGITS):
                raise SenoneError(
                    f"{path}, line {line}: not an n-gram count. "
                    "Write the words and then a whole number, like `of the 12`."
                )
            if not (_STARTS.isdisjoint(words[1:]) and _ENDS.isdisjoint(words[:-1])):
                raise SenoneError(
                    f"{path}, line {line}: the n-gram crosses a sentence boundary. "
                    f"Count within sentences: {START} may only be first, and {END} last."
                )
            if len(words) > _LONGEST_LISTED:
                raise SenoneError(
                    f"{path}, line {line}: an n-gram of {len(words)} words; the most is "
                    f"{_LONGEST_LISTED}. Put each n-gram on a line of its own."
                )
            if int(count):
                rows[len(words)].extend([*map(ids.__getitem__, words), int(count)])
    if not rows:
        raise SenoneError(
            f"{', '.join(map(str, paths))}: holds no counts. Give an n-gram and its count a line."
        )
    lengths = range(1, max(rows) + 1)
    return list(ids), [np.array(rows[n], np.int64).reshape(-1, n + 1) for n in lengths]
