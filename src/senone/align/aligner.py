"""Aligning a corpus with its transcripts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from senone.align.adaptation import SpeakerAdaptation
from senone.align.alignment import Alignment, Path
from senone.align.batches import NO_PATH, AlignedBatch, align_batch, make_batches
from senone.align.selection import by_likeliest_set, judge_by_transcripts
from senone.arrays import I64
from senone.corpus.utterance import Corpus
from senone.errors import NothingUsableError, Problem
from senone.estimation.workers import Workers
from senone.features.extract import extract
from senone.features.featureset import FeatureSet
from senone.features.pipeline import apply_steps
from senone.hmm.search import SearchOptions
from senone.model.acoustic import AcousticModel
from senone.model.transcripts import (
    Transcripts,
    check_alignable,
    spelling_out,
    tokens_for,
    transcribe,
    unknown_words_note,
)


@dataclass(frozen=True, eq=False)
class CorpusAlignment:
    alignments: tuple[Alignment, ...]
    problems: tuple[Problem, ...]
    """Every input that has no alignment, with the reason"""
    unknown_words: Counter[str]
    """Aligned as spoken noise"""

    def __iter__(self) -> Iterator[Alignment]:
        return iter(self.alignments)

    def __len__(self) -> int:
        return len(self.alignments)


def align_corpus(
    model: AcousticModel, corpus: Corpus, workers: Workers, *, cache: bool = True
) -> CorpusAlignment:
    features, unreadable = extract(corpus.utterances, model.pipeline.front_end, workers, cache)
    problems = [*corpus.problems, *unreadable]
    tokens = tokens_for(model.lexicon, features)
    model = spelling_out(model, tokens)
    transcripts = transcribe(model, tokens)
    alignable, unalignable = check_alignable(model, transcripts, features)
    problems += unalignable
    if transcripts.unknown_words:
        workers.progress.note(unknown_words_note(transcripts.unknown_words))
    if not alignable.any():
        raise NothingUsableError("No utterance can be aligned.", tuple(problems))

    features = apply_steps(features, model.pipeline.steps, workers)
    judge = judge_by_transcripts(model, transcripts, features, workers)
    groups = by_likeliest_set(model, features, np.flatnonzero(alignable), judge, workers)
    parts = (p for one, own in groups for p in _search(one, transcripts, features, own, workers))
    names = tuple(unit.name for unit in model.hmms.units)
    alignments = {}
    for part in parts:
        for u, total, path in zip(
            part.batch.utterances, part.log_likelihoods, _paths(part), strict=True
        ):
            utterance = features.utterances[u]
            if path is None:
                problems.append(utterance.problem(NO_PATH))
                continue
            alignments[u] = Alignment(
                utterance,
                float(features.durations[u]),
                float(features.recording_durations[u]),
                float(total / len(path.states)),
                tokens[u],
                path,
                names,
                model.silence,
                model.pipeline.front_end,
            )
    if not alignments:
        raise NothingUsableError("No utterance can be aligned.", tuple(problems))
    in_order = tuple(alignments[u] for u in sorted(alignments))
    return CorpusAlignment(in_order, tuple(problems), transcripts.unknown_words)


def _search(
    model: AcousticModel,
    transcripts: Transcripts,
    features: FeatureSet,
    utterances: I64,
    workers: Workers,
) -> Iterator[AlignedBatch]:
    hmms, scorer = model.hmms, model.mixtures.scorer
    batches = make_batches(
        hmms,
        transcripts,
        features.offsets,
        utterances,
        workers,
        in_context=np.ones(len(hmms.units), np.bool_),  # so that states can be named in full
    )
    if model.unadapted:
        adaptation = SpeakerAdaptation(model, features, workers)
        adaptation.learn(batches)
        features = adaptation.features
    return workers.map(
        lambda batch: align_batch(batch, hmms, scorer, features.frames, SearchOptions()),
        batches,
        "Aligning",
    )


def _paths(part: AlignedBatch) -> Iterator[Path | None]:
    """Each utterance's path, from a Viterbi search, which has one entry per frame."""
    graph, order = part.batch.graph, np.argsort(part.rows)
    rows, states = part.rows[order], part.states[order]
    nodes = graph.nodes_of(states)
    within = (states - graph.state_starts[nodes]).astype(np.int16)
    for first, stop in np.searchsorted(rows, part.batch.spans).tolist():
        if first == stop:
            yield None
            continue
        starts = np.flatnonzero(np.diff(nodes[first:stop], prepend=-1))
        visited, units = nodes[first + starts], graph.units
        yield Path(
            np.append(starts, stop - first),
            units.units[visited],
            units.contexts[visited],
            units.slots[visited],
            within[first:stop],
        )
