"""Grammars as the back-off automata that the search walks, with backing off forbidden."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from senone.arrays import offsets_of
from senone.errors import SenoneError
from senone.ngram.model import END, LOG_ZERO, BackoffArrays, BackoffModel

MOST_STEPS = 1_000_000
"""The most states and arcs that building one grammar may make or visit."""
_MOST_WEIGHTINGS = 32
"""Two loops that read the same words at different costs would need endless states. Past this many
for one set of parses the nearest is used, which changes probabilities but never the sentences."""


def is_grammar(model: BackoffModel) -> bool:
    """Whether an `Automaton` made it, so that its states are not histories."""
    return len(model.state_ngram) == 0


class Automaton:
    """A weighted automaton under construction, which may be ambiguous and have empty arcs."""

    START, FINAL = 0, 1

    def __init__(self, source: str) -> None:
        self._source = source
        self._arcs: list[list[tuple[int, float, int]]] = [[], []]
        self._empty_arcs: list[list[tuple[float, int]]] = [[], []]
        self._words = {END: 0}
        self._steps = 0

    def state(self) -> int:
        self.spend(1)
        self._arcs.append([])
        self._empty_arcs.append([])
        return len(self._arcs) - 1

    def arc(self, source: int, target: int, word: str | None = None, log_prob: float = 0) -> None:
        """`log_prob` is 0 or less."""
        self.spend(1)
        if word is None:
            self._empty_arcs[source].append((log_prob, target))
        else:
            id = self._words.setdefault(word, len(self._words))
            self._arcs[source].append((id, log_prob, target))

    def phrase(self, source: int, target: int, words: list[str], log_prob: float = 0) -> None:
        for word in words[:-1]:
            self.arc(source, source := self.state(), word)
        self.arc(source, target, words[-1] if words else None, log_prob)

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MOST_STEPS:
            raise SenoneError(
                f"{self._source}: too large or too ambiguous; expanding it takes more than "
                f"{MOST_STEPS:,} steps. Simplify it, or train an n-gram model with `senone lm`."
            )

    def model(self) -> BackoffModel:
        """Determinise. A sentence gets the probability of its likeliest parse."""
        self.arc(self.FINAL, self.state(), END)
        # State 0 must list every word; here it forbids them all.
        rows = [[(id, LOG_ZERO, 0) for id in range(len(self._words))]]
        subsets: list[tuple[tuple[int, float], ...]] = [((self.START, 0.0),)]
        numbers: dict[tuple[int, ...], dict[tuple[float, ...], int]] = defaultdict(dict)
        numbers[self.START,][0.0,] = 1
        for subset in subsets:
            onward: dict[int, dict[int, float]] = defaultdict(dict)
            for state, weight in self._closure(subset).items():
                self.spend(len(self._arcs[state]))
                for word, log_prob, target in self._arcs[state]:
                    reached = onward[word]
                    reached[target] = max(reached.get(target, -math.inf), weight + log_prob)
            row = []
            for word, reached in sorted(onward.items()):
                best = max(reached.values())
                states = tuple(sorted(reached))
                debts = tuple(round(reached[state] - best, 6) for state in states)
                known = numbers[states]
                if debts not in known and len(known) == _MOST_WEIGHTINGS:
                    debts = min(known, key=functools.partial(math.dist, debts))
                if debts not in known:
                    subsets.append(tuple(zip(states, debts, strict=True)))
                    known[debts] = len(subsets)
                row.append((word, best, known[debts]))
            rows.append(row)
        if not any(row and row[0][0] == 0 for row in rows[1:]):
            raise SenoneError(f"{self._source}: allows no sentence. Give it one that can end.")
        words, log_probs, targets = np.array([arc for row in rows for arc in row]).T
        arrays = BackoffArrays(
            offsets_of(list(map(len, rows))).astype(np.int32),
            np.full(len(rows), LOG_ZERO, np.float32),
            np.zeros(len(rows), np.int32),
            words.astype(np.int32),
            log_probs.astype(np.float32),
            targets.astype(np.int32),
        )
        return BackoffModel(tuple(self._words), (len(words),), 1, 0, arrays, np.empty(0, np.int32))

    def _closure(self, subset: Iterable[tuple[int, float]]) -> dict[int, float]:
        """The best weight of every state that empty arcs lead to."""
        weights = dict(subset)
        pending = list(weights)
        while pending:
            state = pending.pop()
            self.spend(1 + len(self._empty_arcs[state]))
            for log_prob, target in self._empty_arcs[state]:
                if weights[state] + log_prob > weights.get(target, -math.inf):
                    weights[target] = weights[state] + log_prob
                    pending.append(target)
        return weights
