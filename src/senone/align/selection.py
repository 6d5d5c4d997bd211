"""Choosing for each speaker among a model's parameter sets."""

from collections.abc import Callable, Iterator

import numpy as np

from senone.align.batches import align_batch, make_batches
from senone.arrays import F64, I64
from senone.estimation.workers import Workers
from senone.features.featureset import FeatureSet
from senone.gmm.scoring import Scorer
from senone.hmm.search import SearchOptions
from senone.model.acoustic import AcousticModel
from senone.model.transcripts import Transcripts

_SECONDS_PER_SPEAKER = 30

Judge = Callable[[Scorer, I64], F64]
"""The log-likelihood of each of some utterances under a scorer; -inf if it has none."""


def by_likeliest_set(
    model: AcousticModel, features: FeatureSet, utterances: I64, judge: Judge, workers: Workers
) -> Iterator[tuple[AcousticModel, I64]]:
    """The model with each of its sets in turn, and the `utterances` whose speakers it suits best.

    Features are not yet adapted to the speaker, so the first-pass mixtures decide.
    """
    if not model.parameter_sets:
        yield model, utterances
        return
    speakers = features.speakers[utterances]
    sample = features.sample_of_speakers(_SECONDS_PER_SPEAKER, utterances)
    models = [model.with_set(one) for one in model.parameter_sets]
    scores = np.array([judge(one.first_pass.scorer, sample) for one in models])
    scores[:, ~np.isfinite(scores).all(axis=0)] = 0
    best = np.argmax([np.bincount(features.speakers[sample], row) for row in scores], axis=0)
    for number, one in enumerate(models):
        if len(own := utterances[best[speakers] == number]):
            names = ", ".join(dict.fromkeys(features.utterances[u].speaker for u in own))
            workers.progress.note(f"Parameter set `{model.parameter_sets[number].name}`: {names}")
            yield one, own


def judge_by_transcripts(
    model: AcousticModel, transcripts: Transcripts, features: FeatureSet, workers: Workers
) -> Judge:
    def judge(scorer: Scorer, utterances: I64) -> F64:
        aligned = workers.map(
            lambda batch: align_batch(batch, model.hmms, scorer, features.frames, SearchOptions()),
            make_batches(model.hmms, transcripts, features.offsets, utterances, workers),
        )
        return np.concatenate([part.log_likelihoods for part in aligned])

    return judge
