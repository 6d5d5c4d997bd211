"""What every stage trains on, and how much of it a stage takes."""

from dataclasses import dataclass

import numpy as np

from senone.arrays import F64, I64, ranges
from senone.corpus.text import Token
from senone.estimation.workers import Workers
from senone.features.featureset import FeatureSet
from senone.features.pipeline import Pipeline, apply_steps
from senone.gmm.statistics import ClassFrames, class_moments, means_and_variances

_PIECES = 16
"""Frames are summed as this many classes, so that threads can share the work."""


@dataclass(eq=False)
class TrainingData:
    base: FeatureSet
    """The front end's output"""
    tokens: list[list[Token]]
    usable: I64
    """The utterances that can be aligned"""
    _latest: tuple[Pipeline, FeatureSet] | None = None

    @property
    def frame_count(self) -> int:
        return int(np.diff(self.base.offsets)[self.usable].sum())

    def features(self, pipeline: Pipeline, workers: Workers) -> FeatureSet:
        """The pipeline's output. Only the latest is kept, which bounds memory."""
        if self._latest is None or self._latest[0] is not pipeline:
            self._latest = None
            self._latest = pipeline, apply_steps(self.base, pipeline.steps, workers)
        return self._latest[1]

    def forget_features(self) -> None:
        self._latest = None

    def subset(self, hours: float | None, shortest: bool) -> I64:
        """Usable utterances of about `hours` in all: the shortest, or evenly spread ones."""
        durations = self.base.durations[self.usable]
        if hours is None or durations.sum() <= 3600 * hours:
            return self.usable
        if shortest:
            order = np.argsort(durations, kind="stable")
        else:  # Multiples of the golden ratio spread any number of picks evenly over the speakers.
            order = np.argsort(np.arange(len(durations)) * (5**0.5 - 1) / 2 % 1, kind="stable")
        count = np.searchsorted(np.cumsum(durations[order]), 3600 * hours) + 1
        return self.usable[np.sort(order[:count])]


def global_gaussian(features: FeatureSet, utterances: I64, workers: Workers) -> tuple[F64, F64]:
    """The [dimension] mean and variance of the utterances' frames."""
    rows = ranges(features.offsets[utterances], np.diff(features.offsets)[utterances])
    pieces = np.linspace(0, len(rows), _PIECES + 1).astype(np.int64)
    grouped = ClassFrames(pieces, rows.astype(np.int32), np.ones(len(rows), np.float32))
    moments = class_moments(features.frames, grouped, workers).sum(axis=0, keepdims=True)
    means, variances = means_and_variances(moments)
    return means[0], variances[0]
