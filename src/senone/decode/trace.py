"""The word ends that a search leaves behind: which to keep, and how they link up.

A word end remembers only its best predecessor. But any other that ends in the same frame with the
same contexts could precede it, at the same acoustic score; those are the links of the lattice.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from senone.arrays import F64, Array
from senone.decode.contexts import distinct_rows
from senone.decode.expansion import WORD_END, Scratch, Weights, recall
from senone.decode.lattice import LINK, Lattice
from senone.decode.lookahead import IMPOSSIBLE
from senone.decode.network import Network
from senone.decode.scalars import float32, int32, int64
from senone.jit import helper, kernel


class Trace(NamedTuple):
    ends: Array
    """Of WORD_END, in order of time, from the utterance's start to its end"""
    links: Array
    """Of LINK, between `ends`; none if no lattice was asked for"""

    def best_path(self) -> Array:
        """The ends on it, with the utterance's start and end."""
        backs, path = self.ends["back"].tolist(), [len(self.ends) - 1]
        while path[-1]:
            path.append(backs[path[-1]])
        return self.ends[path[::-1]]

    def graph(self, words: Sequence[str]) -> Lattice:
        """The links, with ends that differ only in history merged. It has yet to be rescored."""
        ends, links = self.ends, self.links.copy()
        entries = np.append(-1, ends["entry"][1:])  # The start goes before a skipped silence.
        kinds, nodes = distinct_rows(ends["frame"], entries, ends["left"], ends["group"])
        links["source"], links["target"] = nodes[links["source"]], nodes[links["target"]]
        links = links[np.argsort(links["acoustic"], kind="stable")]
        best, _ = distinct_rows(links["source"], links["target"])
        return Lattice(ends["frame"][kinds], links[best], words)


def survivors(
    network: Network, weights: Weights, scratch: Scratch, ends: Array, roots: Array, beam: float
) -> tuple[Array, Array]:
    """The ends on paths to `roots` within `beam` of the best, and every end's new index."""
    slack = np.full(len(ends), np.inf)
    slack[roots] = 0
    if beam > 0:  # The word that follows a root may prefer any of its contemporaries.
        slack[np.isin(ends["frame"], ends["frame"][roots])] = 0
    _link(network, weights, scratch, ends, float(beam), slack, np.empty(0, LINK))
    return _compacted(ends, slack <= beam)


def close_trace(
    network: Network, weights: Weights, scratch: Scratch, ends: Array, frames: int, beam: float
) -> Trace | None:
    """Add the utterance's end, and keep what leads to it. None if nothing does."""
    final = np.zeros(1, WORD_END)
    final["score"], final["frame"], final["entry"] = -np.inf, frames, len(network.entries) - 1
    ends = np.concatenate([ends, final])
    room = len(ends) if beam > 0 else 0
    while True:
        slack, links = np.full(len(ends), np.inf), np.empty(room, LINK)
        slack[-1] = 0
        room = _link(network, weights, scratch, ends, float(beam), slack, links)
        if room <= len(links):
            break
    if ends["score"][-1] == -np.inf:
        return None
    kept, numbers = _compacted(ends, slack <= beam)
    links = links[:room]
    links["source"], links["target"] = numbers[links["source"]], numbers[links["target"]]
    return Trace(kept, links)


def _compacted(ends: Array, keep: Array) -> tuple[Array, Array]:
    numbers = np.cumsum(keep, dtype=np.int32) - 1
    kept = ends[keep]
    kept["back"] = numbers[kept["back"]]
    return kept, numbers


@kernel
def _link(
    network: Network,
    weights: Weights,
    scratch: Scratch,
    ends: Array,
    beam: float,
    slack: F64,
    links: Array,
) -> int:
    """Spread `slack`, how much worse than the best a path through each end is, back in time.

    Fills `links` as far as there is room, and returns how many there are. An utterance's end is
    given its best predecessor on the way.
    """
    count, entries = 0, network.entries
    for target in range(len(ends) - 1, 0, -1):
        if slack[target] > beam:
            continue
        end = ends[target]
        closing = end["entry"] == len(entries) - 1
        if closing:
            source = target - 1
            while source > 0 and ends[source]["frame"] == end["frame"]:
                log_prob, manner = _joint(network, scratch, ends[source], end, ends[source])
                score = ends[source]["score"] + weights.language * np.float64(log_prob + manner)
                if score > end["score"] and min(log_prob, manner) > IMPOSSIBLE:
                    end["score"], end["back"], end["log_prob"] = score, source, log_prob
                source -= 1
            if end["score"] == -np.inf:
                return 0
        back, before = end["back"], ends[end["back"]]
        slack[back] = min(slack[back], slack[target])
        if beam == 0:
            continue

        log_prob, manner = _joint(network, scratch, before, end, before)
        best = before["score"] + weights.language * np.float64(log_prob + manner)
        acoustic = end["score"] - best + weights.penalty * (entries[end["entry"]]["word"] >= 0)
        first = int64(back)
        while first > 0 and ends[first - 1]["frame"] == before["frame"]:
            first -= 1
        for source in range(first, target):
            other = ends[source]
            if other["frame"] != before["frame"]:
                break
            log_prob, manner = _joint(network, scratch, other, end, before)
            if min(log_prob, manner) <= IMPOSSIBLE:
                continue
            score = other["score"] + weights.language * np.float64(log_prob + manner)
            loss = slack[target] + max(best - score, 0.0)
            if loss <= beam or source == back:
                slack[source] = min(slack[source], loss)
                if count < len(links):
                    link = links[count]
                    link["source"], link["target"], link["acoustic"] = source, target, acoustic
                    link["language"], link["pronunciation"] = log_prob, manner
                    link["word"] = entries[end["entry"]]["word"]
                count += 1
    return count


@helper
def _joint(
    network: Network, scratch: Scratch, source: Array, end: Array, before: Array
) -> tuple[float, float]:
    """The language and pronunciation scores of `end`'s word after `source`, in place of `before`.

    They are -inf if the word's acoustic score would not hold there.
    """
    spellings, silence = network.spellings, len(network.entries) - 3
    previous, entry = network.entries[source["entry"]], network.entries[end["entry"]]
    never = float32(-np.inf)
    if end["entry"] == silence:
        if network.silence_class < 0:
            fits = source["left"] == before["left"] and source["group"] == before["group"]
        else:
            fits = spellings.groups[source["group"], network.silence_class]
        return float32(0) if fits else never, previous["pause"]
    closing = end["entry"] > silence
    first = spellings.edge if closing else spellings.pronunciations[end["entry"]]["first"]
    if not (
        spellings.groups[source["group"], first] and (closing or source["left"] == before["left"])
    ):
        return never, never
    log_prob, _ = recall(
        network.judge, scratch.judge_memo, int32(source["judge_state"]), entry["judge_word"]
    )
    return log_prob, previous["no_pause"] + entry["log_weight"]
