"""The working state of one stage, and the steps that change it."""

from dataclasses import replace

import numpy as np

from senone.align.batches import AlignedBatch, Batch, align_batch, make_batches
from senone.archive import State
from senone.arrays import F64, I64, Bool
from senone.estimation.workers import Workers
from senone.gmm.growth import kmeans, share_out, split, without_starved
from senone.gmm.statistics import ClassFrames, accumulate, group_by_class
from senone.gmm.update import UpdateOptions, maximum_likelihood
from senone.hmm.search import SearchOptions
from senone.model.acoustic import AcousticModel
from senone.model.transcripts import transcribe
from senone.training.data import TrainingData, global_gaussian
from senone.training.recipe import Stage

_OCCUPANCY_POWER = 0.25
"""Mixtures grow with this power of their senone's frames."""
_SMALLEST_VARIANCE = 1e-8
"""Keeps a relative floor positive for a feature that never varies."""


class Trainer:
    def __init__(
        self, model: AcousticModel, stage: Stage, data: TrainingData, workers: Workers
    ) -> None:
        self.model, self.stage, self.data, self.workers = model, stage, data, workers
        self.utterances = data.subset(stage.hours, stage.shortest)
        self.batches: list[Batch] = []
        self.aligned: list[AlignedBatch] = []
        self._grouped: ClassFrames | None = None
        self.load_features()

    def load_features(self) -> None:
        """Compute the model's features, and the variance floor that goes with them."""
        vars(self).pop("features", None)  # so that two sets are never held at once
        self.features = self.data.features(self.model.pipeline, self.workers)
        self.mean, self.variance = global_gaussian(self.features, self.utterances, self.workers)

    @property
    def variance_floor(self) -> F64:
        scale = np.ones_like(self.variance) if self.stage.absolute_floor else self.variance
        return np.maximum(self.stage.variance_floor * scale, _SMALLEST_VARIANCE)

    @property
    def update_options(self) -> UpdateOptions:
        return UpdateOptions(self.variance_floor, variance_smoothing=self.stage.variance_smoothing)

    def build_graphs(self, in_context: Bool | None = None) -> None:
        transcripts = transcribe(self.model, self.data.tokens)
        self.batches = make_batches(
            self.model.hmms,
            transcripts,
            self.features.offsets,
            self.utterances,
            self.workers,
            in_context,
        )

    def align(self, viterbi: bool, acoustic_scale: float = 1.0) -> State:
        """Share the frames among the states anew. Returns figures for the report."""
        hmms, scorer, frames = self.model.hmms, self.model.mixtures.scorer, self.features.frames
        options = SearchOptions(
            viterbi, self.stage.beam, acoustic_scale, self.stage.least_posterior
        )
        self.aligned, self._grouped = [], None
        self.aligned = list(
            self.workers.map(lambda b: align_batch(b, hmms, scorer, frames, options), self.batches)
        )
        totals = np.concatenate([part.log_likelihoods for part in self.aligned])
        found = totals > -np.inf
        frame_count = np.diff(self.features.offsets)[self.utterances][found].sum()
        return {
            "log_likelihood": totals[found].sum() / max(frame_count, 1),
            "restarts": sum(part.restarts for part in self.aligned),
            "failures": np.count_nonzero(~found),
        }

    def failed_utterances(self) -> I64:
        """Those that the latest alignment found no path for."""
        failed = [part.batch.utterances[part.log_likelihoods == -np.inf] for part in self.aligned]
        return np.concatenate([np.empty(0, np.int64), *failed])

    def retie(self, model: AcousticModel) -> None:
        """Go on with a model that has other trees, keeping the alignment."""
        self.model, self._grouped = model, None
        self.batches = list(self.workers.map(lambda b: b.retied(model.hmms), self.batches))
        self.aligned = [
            replace(part, batch=batch)
            for part, batch in zip(self.aligned, self.batches, strict=True)
        ]

    @property
    def grouped(self) -> ClassFrames:
        """The latest alignment, by senone."""
        if self._grouped is None:
            hmms = self.model.hmms
            labels = list(self.workers.map(lambda part: part.senones(hmms), self.aligned))
            self._grouped = group_by_class(labels, hmms.tying.senone_count)
        return self._grouped

    def update_transitions(self) -> None:
        counts = np.sum([part.transition_counts for part in self.aligned], axis=0)
        hmms = self.model.hmms.reestimated(counts, per_leaf=not self.stage.tied_transitions)
        self.model = replace(self.model, hmms=hmms)

    def update_mixtures(self) -> State:
        mixtures = self.model.mixtures
        statistics = accumulate(mixtures, self.features.frames, self.grouped, self.workers)
        mixtures, report = maximum_likelihood(mixtures, statistics.moments, self.update_options)
        self.model = replace(self.model, mixtures=mixtures)
        frame_count = max(mixtures.occupancies.sum(), 1)
        return vars(report) | {
            "acoustic_log_likelihood": statistics.log_likelihood / frame_count,
            "gaussians": mixtures.gaussian_count,
        }

    def grow(self, gaussians: int, cluster: bool = False) -> None:
        """Bring the model up to about this many Gaussians, by splitting or by k-means."""
        mixtures = without_starved(self.model.mixtures, self.update_options.least_count)
        sizes = share_out(
            mixtures.senone_occupancies,
            gaussians,
            _OCCUPANCY_POWER,
            self.stage.least_gaussian_frames,
        )
        if cluster:
            frames, options = self.features.frames, self.update_options
            mixtures = kmeans(mixtures, sizes, frames, self.grouped, options, self.workers)
        self.model = replace(self.model, mixtures=split(mixtures, sizes))
