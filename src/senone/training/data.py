"""What every stage trains on, and how much of it a stage takes."""

from dataclasses import dataclass

import numpy as np

from senone.arrays import F64, I64, ranges, spread
from senone.corpus.text import Token
from senone.estimation.ranks import Ranks
from senone.estimation.workers import Workers
from senone.features.featureset import FeatureSet
from senone.features.pipeline import Pipeline, apply_steps
from senone.gmm.statistics import ClassFrames, class_moments, means_and_variances
from senone.model.transcripts import Transcripts

_PIECES = 16
"""Frames are summed as this many classes, so that threads can share the work."""


@dataclass(eq=False)
class TrainingData:
    """This rank's share of the corpus."""

    base: FeatureSet
    """The front end's output"""
    tokens: list[list[Token]]
    usable: I64
    """The utterances that can be aligned"""
    transcripts: Transcripts | None = None
    """If set, what is searched in place of the tokens' words"""
    _latest: tuple[Pipeline, FeatureSet] | None = None

    def features(self, pipeline: Pipeline, workers: Workers) -> FeatureSet:
        """The pipeline's output. Only the latest is kept, which bounds memory."""
        if self._latest is None or self._latest[0] is not pipeline:
            self._latest = None
            self._latest = pipeline, apply_steps(self.base, pipeline.steps, workers)
        return self._latest[1]

    def forget_features(self) -> None:
        self._latest = None

    def drop_base_frames(self) -> None:
        """Save their memory, when no more features will be computed from them."""
        self.base = self.base.with_frames(np.empty((len(self.base.frames), 0), np.float32))

    def hours(self, utterances: I64, ranks: Ranks) -> float:
        return float(ranks.sum(self.base.durations[utterances].sum())) / 3600

    def subset(self, hours: float | None, shortest: bool, ranks: Ranks) -> I64:
        """Usable utterances of about `hours` over all ranks: the shortest, or a sample."""
        by_rank = ranks.gather(self.base.durations[self.usable])
        durations = np.concatenate(by_rank)
        if hours is None or durations.sum() <= 3600 * hours:
            return self.usable
        keys = durations if shortest else spread(len(durations))
        order = np.argsort(keys, kind="stable")
        count = np.searchsorted(np.cumsum(durations[order]), 3600 * hours) + 1
        picks = np.sort(order[:count]) - sum(map(len, by_rank[: ranks.rank]))
        own = picks[(picks >= 0) & (picks < len(self.usable))]
        return self.usable[own if len(own) else [by_rank[ranks.rank].argmin()]]


def global_gaussian(features: FeatureSet, utterances: I64, workers: Workers) -> tuple[F64, F64]:
    """The [dimension] mean and variance of the utterances' frames."""
    rows = ranges(features.offsets[utterances], np.diff(features.offsets)[utterances])
    pieces = np.linspace(0, len(rows), _PIECES + 1).astype(np.int64)
    grouped = ClassFrames(pieces, rows.astype(np.int32), np.ones(len(rows), np.float32))
    moments = class_moments(features.frames, grouped, workers).sum(axis=0, keepdims=True)
    means, variances = means_and_variances(moments)
    return means[0], variances[0]
