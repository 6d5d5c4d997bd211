"""Recognising each speaker with the parameter set that suits the speaker best."""

import copy
from collections.abc import Callable

import numpy as np

from senone.align.selection import by_likeliest_set
from senone.arrays import F64, I64, ranges
from senone.decode.adaptation import adapt_to_guesses
from senone.decode.recogniser import Recogniser
from senone.decode.settings import Settings
from senone.estimation.workers import Workers
from senone.features.featureset import FeatureSet, allocate
from senone.gmm.scoring import Scorer


def choose_and_adapt(
    recogniser: Recogniser, features: FeatureSet, settings: Settings, workers: Workers
) -> tuple[FeatureSet, Callable[[int], Scorer]]:
    """`adapt_to_guesses`, with each speaker's likeliest set if the model has several."""
    if not recogniser.model.parameter_sets:
        return adapt_to_guesses(recogniser, features, settings, workers)

    def judge(scorer: Scorer, utterances: I64) -> F64:
        sample = features.select(utterances)
        results = recogniser.recognise(sample, scorer, settings, workers, label="Choosing")
        return np.array([result.score if result else -np.inf for result in results])

    frames, lengths = allocate(*features.frames.shape), np.diff(features.offsets)
    scorers: dict[int, Callable[[int], Scorer]] = {}
    everything = np.arange(len(features))
    for model, own in by_likeliest_set(recogniser.model, features, everything, judge, workers):
        chosen = copy.copy(recogniser)  # Its network depends only on what the sets share.
        chosen.model = model
        adapted, scorer = adapt_to_guesses(chosen, features.select(own), settings, workers)
        frames[ranges(features.offsets[own], lengths[own])] = adapted.frames
        scorers |= dict.fromkeys(features.speakers[own].tolist(), scorer)
    return features.with_frames(frames), lambda speaker: scorers[speaker](speaker)
