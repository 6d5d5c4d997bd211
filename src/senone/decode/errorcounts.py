"""Aligning a hypothesis with its reference at the costs of NIST's sclite."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein

from senone.arrays import I32

Pair = tuple[str | None, str | None]
"""A reference word and the hypothesis word at its place; None where one side has none."""

_GAP = 3
_SUBSTITUTION = 4
_MOST_CELLS = 1 << 22


@dataclass(frozen=True)
class ErrorCounts:
    """Errors among words or characters. They add up with `+`."""

    length: int = 0
    """Of the reference."""
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float | None:
        """In percent; None if the reference is empty."""
        return 100 * self.errors / self.length if self.length else None

    def __add__(self, other: "ErrorCounts") -> "ErrorCounts":
        return ErrorCounts(
            self.length + other.length,
            self.substitutions + other.substitutions,
            self.deletions + other.deletions,
            self.insertions + other.insertions,
        )

    @classmethod
    def of(cls, alignment: Sequence[Pair]) -> "ErrorCounts":
        insertions = sum(said is None for said, _ in alignment)
        deletions = sum(heard is None for _, heard in alignment)
        errors = sum(said != heard for said, heard in alignment)
        substitutions = errors - deletions - insertions
        return cls(len(alignment) - insertions, substitutions, deletions, insertions)


def count_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> ErrorCounts:
    """Counts without an alignment, which is far quicker. Ties go to the fewest errors."""
    # Each edit also costs one unit too small to change the winner, so the total tells both.
    scale = len(reference) + len(hypothesis) + 1
    weights = (_GAP * scale + 1, _GAP * scale + 1, _SUBSTITUTION * scale + 1)
    cost, errors = divmod(Levenshtein.distance(reference, hypothesis, weights=weights), scale)
    substitutions = (cost - _GAP * errors) // (_SUBSTITUTION - _GAP)
    deletions = (errors - substitutions + len(reference) - len(hypothesis)) // 2
    return ErrorCounts(len(reference), substitutions, deletions, errors - substitutions - deletions)


def align_words(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Pair]:
    """The cheapest alignment. RapidFuzz gives one only for equal costs."""
    if reference == hypothesis:
        return [(word, word) for word in reference]
    if len(reference) > 1 and len(reference) * len(hypothesis) > _MOST_CELLS:
        return _align_in_halves(reference, hypothesis)
    cost = list(_cost_rows(reference, hypothesis))
    row, column = len(reference), len(hypothesis)
    pairs: list[Pair] = []
    while row or column:
        said = reference[row - 1] if row else None
        heard = hypothesis[column - 1] if column else None
        here = cost[row][column]
        if row and column and here == cost[row - 1][column - 1] + _SUBSTITUTION * (said != heard):
            pass
        elif column and here == cost[row][column - 1] + _GAP:
            said = None
        else:
            heard = None
        pairs.append((said, heard))
        row -= said is not None
        column -= heard is not None
    return pairs[::-1]


def _align_in_halves(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Pair]:
    """Hirschberg's method, so that hours of speech on one line need no huge table."""
    middle = len(reference) // 2
    (before,) = deque(_cost_rows(reference[:middle], hypothesis), maxlen=1)
    (after,) = deque(_cost_rows(reference[middle:][::-1], hypothesis[::-1]), maxlen=1)
    cut = int(np.argmin(before + after[::-1]))
    return [
        *align_words(reference[:middle], hypothesis[:cut]),
        *align_words(reference[middle:], hypothesis[cut:]),
    ]


def _cost_rows(reference: Sequence[str], hypothesis: Sequence[str]) -> Iterator[I32]:
    """For each prefix of the reference, the cost of reaching each prefix of the hypothesis."""
    ids = {word: id for id, word in enumerate(hypothesis)}
    heard = np.array([ids[word] for word in hypothesis], np.int32)
    insertions = _GAP * np.arange(len(hypothesis) + 1, dtype=np.int32)
    costs = insertions
    yield costs
    for word in reference:
        diagonal = costs[:-1] + np.int32(_SUBSTITUTION) * (heard != ids.get(word, -1))
        costs = costs + _GAP
        np.minimum(costs[1:], diagonal, out=costs[1:])
        # A running minimum lets insertions follow one another without a loop over the row.
        costs = np.minimum.accumulate(costs - insertions) + insertions
        yield costs
