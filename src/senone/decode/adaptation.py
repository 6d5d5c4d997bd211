"""Adapting to speakers when nobody has said what the words are."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from senone.align.adaptation import SpeakerAdaptation
from senone.align.batches import make_batches
from senone.corpus.text import Token
from senone.decode.recogniser import Recogniser
from senone.decode.settings import Settings
from senone.estimation.workers import Workers
from senone.features.featureset import FeatureSet
from senone.gmm.scoring import Scorer
from senone.model.transcripts import transcribe


class _Pass(NamedTuple):
    """A wrong word sounds much like the right one, so narrow searches adapt nearly as well."""

    label: str
    seconds_per_speaker: float
    beam_share: float
    active_share: float


_PASSES = (_Pass("First pass", 40, 0.6, 0.2), _Pass("Second pass", 300, 0.68, 0.25))


def adapt_to_guesses(
    recogniser: Recogniser, features: FeatureSet, settings: Settings, workers: Workers
) -> tuple[FeatureSet, Callable[[int], Scorer]]:
    """From the pipeline's output, the features to recognise and each speaker's scorer."""
    model = recogniser.model
    adaptation = SpeakerAdaptation(model, features, workers)
    for guess in _PASSES if model.unadapted else ():
        narrow = replace(
            settings,
            beam=max(settings.beam * guess.beam_share, 1),
            max_active=max(round(settings.max_active * guess.active_share), 1),
        )
        chosen, scorer = (
            features.sample_of_speakers(guess.seconds_per_speaker),
            adaptation.mixtures.scorer,
        )
        sample = adaptation.features.select(chosen)
        results = recogniser.recognise(sample, scorer, narrow, workers, label=guess.label)
        tokens: list[list[Token]] = [[] for _ in features.utterances]
        for u, result in zip(chosen, results, strict=True):
            words = [model.lexicon.words[w] for w in result.lexicon_words] if result else []
            tokens[u] = list(map(Token, words, words))
        spoken = np.flatnonzero(list(map(len, tokens)))
        transcripts = transcribe(model, tokens)
        adaptation.learn(make_batches(model.hmms, transcripts, features.offsets, spoken, workers))
    return adaptation.features, adaptation.scorers()
