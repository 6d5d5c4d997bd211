"""A corpus as batches of graphs, and one search through all of them."""

from dataclasses import dataclass, replace

import numpy as np

from senone.arrays import F32, F64, I32, I64, Bool, batches_of, offsets_of
from senone.estimation.workers import Workers
from senone.gmm.scoring import Scorer
from senone.gmm.statistics import Labels
from senone.hmm.graph import build_unit_graph
from senone.hmm.hmmset import HmmSet
from senone.hmm.search import MOST_CELLS, SearchOptions, search
from senone.hmm.stategraph import StateGraph
from senone.model.transcripts import Transcripts

NO_PATH = (
    "no alignment was found, even with the widest search that fits in memory "
    f"({MOST_CELLS:,} frames times states). Check that the transcript is this recording's, "
    "or cut the recording into shorter utterances."
)

_FRAMES_PER_BATCH = 16_000


@dataclass(frozen=True, eq=False)
class Batch:
    utterances: I64
    """Indices into the corpus"""
    spans: I64
    """[utterances, 2], their rows of the corpus's frames"""
    graph: StateGraph

    def retied(self, hmms: HmmSet) -> "Batch":
        return replace(self, graph=StateGraph.of(self.graph.units, hmms))


@dataclass(frozen=True, eq=False)
class AlignedBatch:
    """Entry i says that state `states[i]` of the graph holds `weights[i]` of frame `rows[i]`."""

    batch: Batch
    rows: I32
    states: I32
    weights: F32
    log_likelihoods: F64
    """[utterances]; -inf for one that has no path"""
    transition_counts: F64
    restarts: int
    node_counts: F64 | None = None
    """[nodes], how often each unit of the graph was entered, if that was asked for"""

    def labels(self, state_classes: I32) -> Labels:
        return Labels(self.rows, state_classes[self.states], self.weights)

    def senones(self, hmms: HmmSet) -> Labels:
        return self.labels(hmms.tying.leaf_senones[self.batch.graph.leaves])


def make_batches(
    hmms: HmmSet,
    transcripts: Transcripts,
    frame_offsets: I64,
    utterances: I64,
    workers: Workers,
    in_context: Bool | None = None,
) -> list[Batch]:
    """Graphs for the chosen `utterances`; see `build_unit_graph` for `in_context`."""
    slots, table = transcripts.slots(), transcripts.vocabulary.table
    spans = np.column_stack([frame_offsets[utterances], frame_offsets[utterances + 1]])

    def build(part: range) -> Batch:
        graph = build_unit_graph(hmms, table, slots.select(utterances[part]), in_context)
        return Batch(utterances[part], spans[part], StateGraph.of(graph, hmms))

    parts = batches_of(offsets_of(spans[:, 1] - spans[:, 0]), _FRAMES_PER_BATCH)
    return list(workers.map(build, parts))


def align_batch(
    batch: Batch,
    hmms: HmmSet,
    scorer: Scorer,
    frames: F32,
    options: SearchOptions,
    count_nodes: bool = False,
) -> AlignedBatch:
    arcs = batch.graph.weighted(hmms)
    found = search(arcs, scorer, frames, batch.spans, options)
    counts = batch.graph.transition_counts(hmms, arcs, found.arc_counts)
    return AlignedBatch(
        batch,
        found.rows,
        found.states,
        found.weights,
        found.log_likelihoods,
        counts,
        found.restarts,
        batch.graph.node_counts(arcs, found.arc_counts) if count_nodes else None,
    )
