"""Adapting features to their speakers when nobody has said what the words are."""

from dataclasses import replace

import numpy as np

from senone.align.adaptation import adapt_features
from senone.align.batches import make_batches
from senone.corpus.text import Token
from senone.decode.recogniser import Recogniser
from senone.decode.settings import Settings
from senone.estimation.workers import Workers
from senone.features.featureset import FeatureSet
from senone.model.transcripts import transcribe

_BEAM_SHARE = 0.65
_ACTIVE_SHARE = 0.25
"""A wrong word sounds much like the right one, so a narrow first pass adapts nearly as well."""


def adapt_to_first_pass(
    recogniser: Recogniser, features: FeatureSet, settings: Settings, workers: Workers
) -> FeatureSet:
    """The features that the model's mixtures expect, from the pipeline's output."""
    model = recogniser.model
    if model.unadapted is None:
        return features
    narrow = replace(
        settings,
        beam=max(settings.beam * _BEAM_SHARE, 1),
        max_active=max(round(settings.max_active * _ACTIVE_SHARE), 1),
    )
    guesses = list(
        recogniser.recognise(features, model.unadapted.scorer, narrow, workers, label="First pass")
    )
    words = model.lexicon.words
    tokens = [[Token(words[w], words[w]) for w in g.lexicon_words] if g else [] for g in guesses]
    spoken = np.flatnonzero(list(map(len, tokens)))
    batches = make_batches(model.hmms, transcribe(model, tokens), features.offsets, spoken, workers)
    return adapt_features(model, features, batches, workers)
