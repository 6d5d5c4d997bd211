"""Adapting features to their speakers, given what was said."""

from collections.abc import Sequence

from senone.align.batches import AlignedBatch, Batch, align_batch
from senone.estimation.workers import Workers
from senone.features.featureset import FeatureSet
from senone.gmm.statistics import Labels
from senone.hmm.search import SearchOptions
from senone.model.acoustic import AcousticModel
from senone.transforms.fmllr import FmllrOptions, apply_transforms, estimate_transforms


def speech_labels(model: AcousticModel, aligned: Sequence[AlignedBatch]) -> Labels:
    """Frames and their senones, without silence and noise, which tell nothing of the speaker."""
    speech = model.speech_senones
    parts = (part.senones(model.hmms) for part in aligned)
    return Labels.joined(labels.take(speech[labels.classes]) for labels in parts)


def adapt_features(
    model: AcousticModel, features: FeatureSet, batches: Sequence[Batch], workers: Workers
) -> FeatureSet:
    """The features that `model.mixtures` expect, from the pipeline's and graphs of their words."""
    if model.unadapted is None or not batches:
        return features
    scorer = model.unadapted.scorer

    def first_pass(batch: Batch) -> AlignedBatch:
        return align_batch(batch, model.hmms, scorer, features.frames, SearchOptions())

    labels = speech_labels(model, list(workers.map(first_pass, batches, "Adapting")))
    transforms = estimate_transforms(model.mixtures, features, labels, workers, FmllrOptions())
    return apply_transforms(features, transforms, workers)
