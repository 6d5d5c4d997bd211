"""The training loop's state for a finished model: its sizes stay, and its updates follow a rule."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from senone.align.adaptation import SpeakerAdaptation
from senone.align.batches import NO_PATH, AlignedBatch
from senone.archive import State
from senone.corpus.layouts import CorpusLike, as_corpus
from senone.errors import NothingUsableError, Problem
from senone.estimation.workers import Workers
from senone.features.extract import extract
from senone.files import PathLike
from senone.gmm.statistics import accumulate
from senone.model.acoustic import AcousticModel
from senone.model.transcripts import (
    check_alignable,
    spelling_out,
    tokens_for,
    transcribe,
    unknown_words_note,
)
from senone.reestimation.accumulators import Accumulators, ModelCounts
from senone.reestimation.trainfile import model_transcripts, with_trainfile
from senone.reestimation.update import UpdateRule, updated
from senone.training.data import TrainingData
from senone.training.recipe import Stage
from senone.training.run import own_share
from senone.training.trainer import Trainer


@dataclass(frozen=True, eq=False)
class Prepared:
    data: TrainingData
    problems: tuple[Problem, ...]
    unknown_words: Counter[str]


def prepare(
    model: AcousticModel,
    corpus: CorpusLike,
    workers: Workers,
    *,
    utterance_list: PathLike | None = None,
    channel: int | None = None,
    trainfile: PathLike | None = None,
    labels: str | None = None,
) -> Prepared:
    """This rank's share of a corpus, in the model's front end and words."""
    ranks = workers.ranks
    listed = as_corpus(
        corpus, utterance_list=utterance_list, channel=channel, need_text=trainfile is None
    )
    named = None
    if trainfile is not None:
        listed, named = with_trainfile(listed, trainfile, model, labels, utterance_list is None)
    base, unreadable = extract(own_share(listed, ranks), model.pipeline.front_end, workers)
    if named is None:
        tokens = tokens_for(model.lexicon, base)
        model = spelling_out(model, tokens)
        transcripts = transcribe(model, tokens)
    else:
        transcripts = model_transcripts(model, [named[u.id] for u in base.utterances])
    alignable, unalignable = check_alignable(model, transcripts, base)
    problems = (*listed.problems, *ranks.joined([*unreadable, *unalignable]))
    if not alignable.any():
        raise NothingUsableError("No utterance can be trained on.", problems)
    unknown_words = sum(ranks.gather(transcripts.unknown_words), Counter[str]())
    if unknown_words:
        workers.progress.note(unknown_words_note(unknown_words))
    data = TrainingData(base, transcripts.tokens, np.flatnonzero(alignable), transcripts)
    return Prepared(data, problems, unknown_words)


class Reestimator(Trainer):
    counts_nodes = True

    def __init__(
        self,
        model: AcousticModel,
        stage: Stage,
        data: TrainingData,
        workers: Workers,
        rule: UpdateRule | None = None,
        earlier: Accumulators | None = None,
    ) -> None:
        """`earlier` accumulators of `model` join the first pass."""
        super().__init__(model, stage, data, workers)
        self.prior, self.rule, self.earlier = model, rule or UpdateRule(), earlier
        self.gathered: list[Accumulators] = []
        """Of the first pass and of the latest"""
        self.build_graphs()
        self._plain = self.frames
        if model.unadapted:  # Adapting overwrites the frames, and both kinds are needed.
            self.features = self.features.select(np.arange(len(self.features)))
            SpeakerAdaptation(model, self.features, workers).learn(self.batches)

    def gather(self) -> Accumulators:
        """The statistics of the latest alignment, over all ranks."""
        model, workers, ranks = self.model, self.workers, self.workers.ranks
        statistics = accumulate(model.mixtures, self.frames, self.grouped, workers)
        unadapted = None
        if model.unadapted:  # The same alignment keeps both sets of mixtures about the same sounds.
            unadapted = accumulate(model.unadapted, self._plain, self.grouped, workers).moments
        used = np.concatenate(
            [p.batch.utterances[p.log_likelihoods > -np.inf] for p in self.aligned]
        )
        return Accumulators(
            statistics.moments,
            unadapted,
            ranks.sum(sum(part.transition_counts for part in self.aligned)),
            ModelCounts.joined(ranks.joined(list(workers.map(self._visits, self.aligned)))),
            statistics.log_likelihood,
            self.data.hours(used, ranks),
            ranks.joined([self.features.utterances[u].id for u in used]),
        )

    def _visits(self, part: AlignedBatch) -> ModelCounts:
        graph, hmms, counts = part.batch.graph.units, self.model.hmms, np.asarray(part.node_counts)
        nodes = np.flatnonzero((counts > 0) & (graph.units < len(hmms.units)))
        return ModelCounts.of(hmms, graph.units[nodes], graph.contexts[nodes], counts[nodes])

    def update_transitions(self) -> None:
        """`update_mixtures` does it, from the same accumulators."""

    def update_mixtures(self) -> State:
        latest = self.gather()
        if self.earlier and not self.gathered:
            latest = self.earlier + latest
        self.gathered = [self.gathered[0] if self.gathered else latest, latest]
        prior = self.prior if self.rule.type == "map" else self.model
        self.model, report = updated(prior, latest, self.rule)
        return report

    def unaligned(self) -> list[Problem]:
        """The utterances of all ranks that the latest alignment found no path for."""
        lost = set(self.unaligned_ids())
        own = [u.problem(NO_PATH) for u in self.features.utterances if u.id in lost]
        return self.workers.ranks.joined(own)
