"""Word lattices: best paths, posteriors, pruning and rescoring."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from senone.arrays import F64, I32, I64, Array, offsets_of
from senone.decode.lookahead import IMPOSSIBLE
from senone.decode.scalars import float32, int32
from senone.decode.settings import Settings
from senone.jit import kernel
from senone.ngram.model import BackoffArrays, BackoffModel, advance

NO_WORD = -1
"""Marks a silence, or a link into the last node, whose language score is that of `</s>`."""

LINK = np.dtype(
    [
        ("source", np.int32),
        ("target", np.int32),
        ("word", np.int32),
        ("language", np.float32),
        ("pronunciation", np.float32),  # of the variant, and of the pause or none before it
        ("acoustic", np.float64),  # with the HMMs' transitions
    ]
)

_ROUNDING = 1e-3


class Alternative(NamedTuple):
    words: tuple[str, ...]
    score: float
    acoustic: float
    language: float


@dataclass(frozen=True, eq=False)
class Lattice:
    """Links lead from lower nodes to higher; all lie on paths from the first node to the last.

    Scores are natural logs, unweighted.
    """

    frames: I32
    """[nodes], the number of frames before each"""
    links: Array
    """Of LINK, sorted by source"""
    words: Sequence[str] = field(repr=False)
    """What the links' `word` counts in"""

    def scores(self, settings: Settings) -> F64:
        """[links], weighted and summed."""
        links = self.links
        rest = links["language"].astype(np.float64) + links["pronunciation"]
        penalties = settings.word_penalty * (links["word"] != NO_WORD)
        return links["acoustic"] + settings.lm_weight * rest - penalties

    def best_path(self, settings: Settings) -> I64:
        """Its links, in order."""
        scores, path = self.scores(settings), np.empty(len(self.frames), np.int64)
        _, backward = self._sweep(scores, add=False)
        return path[: _follow_best(self.links, scores, backward, path)]

    def posteriors(self, settings: Settings) -> F64:
        """[links]. Scores are first divided by the language weight, as is usual."""
        return np.exp(self._through(self.scores(settings) / max(settings.lm_weight, 1), add=True))

    def confidences(self, chosen: Array, settings: Settings) -> F64:
        """For each chosen link, the highest posterior that its word has in any of its frames."""
        links, posteriors = self.links, self.posteriors(settings)
        # Each word gets a time axis of its own, and one running sum serves them all.
        axes = links["word"].astype(np.int64) * (int(self.frames[-1]) + 1)
        starts, stops = axes + self.frames[links["source"]], axes + self.frames[links["target"]]
        moments, places = np.unique(np.append(starts, stops), return_inverse=True)
        levels = np.cumsum(np.bincount(places, np.append(posteriors, -posteriors)))
        bounds = np.searchsorted(moments, np.column_stack([starts[chosen], stops[chosen]]))
        return np.maximum.reduceat(levels, bounds.ravel())[::2].clip(0, 1)

    def pruned(self, settings: Settings) -> "Lattice":
        """Only the links on paths within the lattice beam of the best."""
        losses = -self._through(self.scores(settings), add=False)
        links = self.links[losses <= settings.lattice_beam + _ROUNDING]
        nodes = np.unique(np.append(0, links["target"]))
        for side in ("source", "target"):
            links[side] = np.searchsorted(nodes, links[side])
        return replace(self, frames=self.frames[nodes], links=links)

    def rescored(self, lm: BackoffModel, ids: I32, settings: Settings) -> "Lattice | None":
        """With `lm`'s scores, nodes being split by history, and pruned. None if no path is left.

        `ids` is `ids_in(lm, self.words)`.
        """
        starts = offsets_of(np.bincount(self.links["source"], minlength=len(self.frames)))
        room, count = 2 * len(self.links), -1
        while count < 0:
            room *= 2
            links, nodes = np.empty(room, LINK), np.empty((room + 1, 3), np.int32)
            count = _split_by_history(
                self.links, starts, lm.arrays, lm.start_state, lm.end_word, ids,
                np.full(len(self.frames), -1, np.int32), nodes, links,
            )  # fmt: skip
        links = links[:count]
        originals = nodes[: links["target"].max(initial=0) + 1, 0]
        if originals.max() < len(self.frames) - 1:
            return None
        order = np.argsort(originals, kind="stable")
        numbers = np.argsort(order)
        links["source"], links["target"] = numbers[links["source"]], numbers[links["target"]]
        links = links[np.argsort(links["source"], kind="stable")]
        return replace(self, frames=self.frames[originals[order]], links=links).pruned(settings)

    def nbest(self, count: int, settings: Settings) -> list[Alternative]:
        """The best paths with different words, by an A* search whose estimate is exact."""
        scores = self.scores(settings)
        _, backward = self._sweep(scores, add=False)
        links = self.links
        losses = backward[links["source"]] - (scores + backward[links["target"]])
        columns = (links[name].tolist() for name in ("target", "word", "acoustic", "language"))
        rows = list(zip(losses.tolist(), *columns, strict=True))
        starts = np.searchsorted(links["source"], np.arange(len(self.frames) + 1)).tolist()
        # A string of words is a number: its place among the pairs of a shorter string and a word.
        strings = {(0, NO_WORD): 0}
        heap, seen, finished = [(0.0, 0, 0, 0.0, 0.0)], set(), list[tuple[int, list[float]]]()
        while heap and len(finished) < count:
            lost, negated, string, acoustic, language = heapq.heappop(heap)
            node = -negated  # Of equals, the furthest goes first: homophones make many.
            if (node, string) in seen:
                continue
            seen.add((node, string))
            if node == len(self.frames) - 1:
                finished.append((string, [float(backward[0]) - lost, acoustic, language]))
            for loss, target, word, heard, said in rows[starts[node] : starts[node + 1]]:
                longer = string if word < 0 else strings.setdefault((string, word), len(strings))
                heapq.heappush(
                    heap, (lost + loss, -target, longer, acoustic + heard, language + said)
                )
        pairs = list(strings)
        return [Alternative(self._spelled(pairs, string), *sums) for string, sums in finished]

    def _spelled(self, pairs: list[tuple[int, int]], string: int) -> tuple[str, ...]:
        words = []
        while string:
            string, word = pairs[string]
            words.append(self.words[word])
        return tuple(words[::-1])

    def _sweep(self, scores: F64, add: bool) -> tuple[F64, F64]:
        """Each node's forward and backward score: of all paths if `add`, else of the best."""
        forward, backward = np.full((2, len(self.frames)), -np.inf)
        _forward_backward(self.links, scores, add, forward, backward)
        return forward, backward

    def _through(self, scores: F64, add: bool) -> F64:
        """[links], the score of the paths through each, less that of all paths."""
        forward, backward = self._sweep(scores, add)
        return forward[self.links["source"]] + scores + backward[self.links["target"]] - backward[0]


@kernel
def _forward_backward(links: Array, scores: F64, add: bool, forward: F64, backward: F64) -> None:
    forward[0] = backward[-1] = 0
    for ahead in range(len(links)):
        behind = len(links) - 1 - ahead
        for totals, into, offered in (
            (forward, links[ahead]["target"], forward[links[ahead]["source"]] + scores[ahead]),
            (backward, links[behind]["source"], backward[links[behind]["target"]] + scores[behind]),
        ):
            best = max(totals[into], offered)
            if add and best > -np.inf:
                best += math.log1p(math.exp(-abs(totals[into] - offered)))
            totals[into] = best


@kernel
def _follow_best(links: Array, scores: F64, backward: F64, path: I64) -> int:
    node = length = 0
    for i in range(len(links)):
        link = links[i]
        if link["source"] == node and scores[i] + backward[link["target"]] >= backward[node]:
            path[length], node, length = i, link["target"], length + 1
    return length


@kernel
def _split_by_history(
    links: Array,
    starts: I64,
    lm: BackoffArrays,
    start_state: int,
    end_word: int,
    ids: I32,
    copies: I32,
    nodes: I32,
    found: Array,
) -> int:
    """Fill `found`, and `nodes` with rows of (old node, state, that old node's copy before).

    `copies` holds each old node's latest copy. Returns the number of links, or -1 for lack of room.
    """
    nodes[0, 0], nodes[0, 1], nodes[0, 2], copies[0] = 0, start_state, -1, 0
    node_count, count = 1, 0
    for old in range(len(copies)):
        source = copies[old]
        while source >= 0:
            for i in range(starts[old], starts[old + 1]):
                link, log_prob, state = links[i], float32(0), nodes[source, 1]
                closing = link["target"] == len(copies) - 1
                if closing or link["word"] != NO_WORD:
                    word = end_word if closing else ids[link["word"]]
                    if word < 0:
                        continue
                    log_prob, state = advance(lm, state, word)
                    state = int32(0) if closing else state
                if log_prob <= IMPOSSIBLE:
                    continue
                if count == len(found):
                    return -1
                target = copies[link["target"]]
                while target >= 0 and nodes[target, 1] != state:
                    target = nodes[target, 2]
                if target < 0:
                    target, node_count = int32(node_count), node_count + 1
                    nodes[target, 0], nodes[target, 1] = link["target"], state
                    nodes[target, 2], copies[link["target"]] = copies[link["target"]], target
                found[count] = link
                new, count = found[count], count + 1
                new["source"], new["target"], new["language"] = source, target, log_prob
            source = nodes[source, 2]
    return count
