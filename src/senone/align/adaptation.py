"""Adapting to speakers, given what they said."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from senone.align.batches import AlignedBatch, Batch, align_batch
from senone.estimation.workers import Workers
from senone.features.featureset import FeatureSet
from senone.gmm.mixtures import Mixtures
from senone.gmm.scoring import Scorer
from senone.gmm.statistics import Labels, accumulate, group_by_class
from senone.hmm.search import SearchOptions
from senone.model.acoustic import AcousticModel
from senone.transforms.fmllr import (
    FmllrOptions,
    apply_transforms,
    change_between,
    entries_by_speaker,
    estimate_transforms,
    identity_transforms,
)
from senone.transforms.mllr import MeanRegression

_FEWEST_MLLR_FRAMES = 3000


def speech_labels(model: AcousticModel, aligned: Sequence[AlignedBatch]) -> Labels:
    """Frames and their senones, without silence and noise, which tell nothing of the speaker."""
    speech = model.speech_senones
    parts = (part.senones(model.hmms) for part in aligned)
    return Labels.joined(labels.take(speech[labels.classes]) for labels in parts)


class SpeakerAdaptation:
    """The best that is known so far of each speaker, for a model trained with adaptation."""

    def __init__(self, model: AcousticModel, features: FeatureSet, workers: Workers) -> None:
        self._model, self._workers = model, workers
        self._transforms = identity_transforms(features)
        self._aligned: list[AlignedBatch] = []
        self.features: FeatureSet = features
        """At first the pipeline's output, which is then overwritten"""
        self.mixtures: Mixtures = model.first_pass
        """What fits `features`"""

    def learn(self, batches: Sequence[Batch]) -> None:
        """Improve the speakers' feature transforms, from graphs of their words."""
        model, workers = self._model, self._workers
        if not batches:
            return
        scorer, frames = self.mixtures.scorer, self.features.frames

        def align(batch: Batch) -> AlignedBatch:
            return align_batch(batch, model.hmms, scorer, frames, SearchOptions())

        self._aligned = list(workers.map(align, batches, "Adapting"))
        labels = speech_labels(model, self._aligned)
        applied = self._transforms
        self._transforms = estimate_transforms(
            model.mixtures, self.features, labels, workers, FmllrOptions(), applied
        )
        apply_transforms(self.features, change_between(applied, self._transforms), workers)
        self.mixtures = model.mixtures

    def scorers(self) -> Callable[[int], Scorer]:
        """From a speaker to the mixtures' scorer, with means adapted too given enough speech."""
        mixtures, frames = self.mixtures, self.features.frames
        if not self._aligned:
            return lambda speaker: mixtures.scorer
        labels = Labels.joined(part.senones(self._model.hmms) for part in self._aligned)
        entries = entries_by_speaker(self.features, labels)
        regression = MeanRegression(mixtures, self._model.speech_senones)

        @functools.lru_cache(self._workers.jobs + 1)  # A speaker's utterances are adjacent.
        def adapted(speaker: int) -> Scorer:
            grouped = group_by_class([labels.take(entries[speaker])], mixtures.senone_count)
            moments = accumulate(mixtures, frames, grouped, Workers()).moments
            return regression.apply(regression.estimate(moments)).scorer

        enough = np.array(list(map(len, entries))) >= _FEWEST_MLLR_FRAMES
        return lambda speaker: adapted(speaker) if enough[speaker] else mixtures.scorer
