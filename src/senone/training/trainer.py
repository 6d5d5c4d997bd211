"""The working state of one stage, and the steps that change it."""

from dataclasses import replace

import numpy as np

from senone.align.adaptation import speech_labels
from senone.align.batches import NO_PATH, AlignedBatch, Batch, align_batch, make_batches
from senone.archive import State
from senone.arrays import F32, F64, Bool
from senone.errors import NothingUsableError
from senone.estimation.workers import Workers
from senone.features.featureset import FeatureSet
from senone.features.steps import Step
from senone.gmm.growth import OCCUPANCY_POWER, kmeans, share_out, split, without_starved
from senone.gmm.statistics import ClassFrames, Labels, accumulate, group_by_class
from senone.gmm.update import UpdateOptions, maximum_likelihood, variance_floor
from senone.hmm.search import SearchOptions
from senone.model.acoustic import AcousticModel
from senone.model.transcripts import transcribe
from senone.training.data import TrainingData, global_gaussian
from senone.training.recipe import Stage
from senone.transforms.fmllr import (
    FmllrOptions,
    apply_transforms,
    change_between,
    estimate_transforms,
    identity_transforms,
)

_MOST_FRAMES_PER_SPEAKER = 10_000


class Trainer:
    features: FeatureSet
    """What the mixtures model: the pipeline's output, adapted if there are speaker `transforms`"""
    counts_nodes = False
    """Whether alignments also count the visits to each unit in its context"""

    def __init__(
        self, model: AcousticModel, stage: Stage, data: TrainingData, workers: Workers
    ) -> None:
        self.model, self.stage, self.data, self.workers = model, stage, data, workers
        self.utterances = data.subset(stage.hours, stage.shortest, workers.ranks)
        self.transcripts = data.transcripts or replace(
            transcribe(model, data.tokens), pauses=stage.pauses
        )
        self.batches: list[Batch] = []
        self.aligned: list[AlignedBatch] = []
        self.transforms: F64 | None = None
        self._grouped: ClassFrames | None = None
        self._use(data.features(model.pipeline, workers))

    @property
    def frames(self) -> F32:
        return self.features.frames

    def _use(self, features: FeatureSet) -> None:
        self.features = features
        self.mean, self.variance = global_gaussian(features, self.utterances, self.workers)

    def use_steps(self, steps: tuple[Step, ...]) -> None:
        """Go on with other feature steps, keeping the alignment."""
        del self.features  # so that two sets are never held at once
        self.model = replace(self.model, pipeline=replace(self.model.pipeline, steps=steps))
        self._use(self.data.features(self.model.pipeline, self.workers))

    def rotate(self, steps: tuple[Step, ...], matrix: F64) -> None:
        """`use_steps`, for steps known to give the present features times a square `matrix`."""
        self.model = replace(self.model, pipeline=replace(self.model.pipeline, steps=steps))
        self._transform(matrix @ identity_transforms(self.features))
        self._use(self.features)

    def adapt(self) -> State:
        """Estimate each speaker's transform for the present mixtures and alignment."""
        applied = identity_transforms(self.features) if self.transforms is None else self.transforms
        options = FmllrOptions(rounds=1, most_frames=_MOST_FRAMES_PER_SPEAKER)
        self.transforms = estimate_transforms(
            self.model.mixtures, self.features, self.speech_labels(), self.workers, options, applied
        )
        self._transform(change_between(applied, self.transforms))
        return {}

    def unadapt(self) -> None:
        """Go back to the pipeline's output, keeping the alignment."""
        if self.transforms is not None:
            self._transform(change_between(self.transforms, identity_transforms(self.features)))
            self.transforms = None

    def _transform(self, transforms: F64) -> None:
        """Change the features in place, which halves the memory."""
        self.data.forget_features()
        if self.features is self.data.base:
            self.features = self.features.select(np.arange(len(self.features)))
        apply_transforms(self.features, transforms, self.workers)

    def speech_labels(self) -> Labels:
        return speech_labels(self.model, self.aligned)

    @property
    def variance_floor(self) -> F64:
        return variance_floor(self.variance, self.stage.variance_floor, self.stage.absolute_floor)

    @property
    def update_options(self) -> UpdateOptions:
        return UpdateOptions(self.variance_floor, variance_smoothing=self.stage.variance_smoothing)

    def build_graphs(self, in_context: Bool | None = None) -> None:
        self.batches = make_batches(
            self.model.hmms,
            self.transcripts,
            self.features.offsets,
            self.utterances,
            self.workers,
            in_context,
        )

    def align(self, viterbi: bool, acoustic_scale: float = 1.0) -> State:
        """Share the frames among the states anew. Returns figures for the report."""
        hmms, scorer, frames = self.model.hmms, self.model.mixtures.scorer, self.frames
        options = SearchOptions(
            viterbi, self.stage.beam, acoustic_scale, self.stage.least_posterior
        )
        self.aligned, self._grouped = [], None

        def align(batch: Batch) -> AlignedBatch:
            return align_batch(batch, hmms, scorer, frames, options, self.counts_nodes)

        self.aligned = list(self.workers.map(align, self.batches))
        totals = np.concatenate([part.log_likelihoods for part in self.aligned])
        found = totals > -np.inf
        frame_count = np.diff(self.features.offsets)[self.utterances][found].sum()
        restarts = sum(part.restarts for part in self.aligned)
        total, frame_count, restarts, failures = self.workers.ranks.sum(
            [totals[found].sum(), frame_count, restarts, int((~found).sum())]
        )
        if not frame_count:
            problems = tuple(self.features.utterances[u].problem(NO_PATH) for u in self.utterances)
            raise NothingUsableError(f"Stage `{self.stage.name}` aligned nothing.", problems)
        return {
            "log_likelihood": total / frame_count,
            "restarts": int(restarts),
            "failures": int(failures),
        }

    def unaligned_ids(self) -> list[str]:
        """The utterances that the latest alignment found no path for."""
        failed = [part.batch.utterances[part.log_likelihoods == -np.inf] for part in self.aligned]
        own = [self.features.utterances[u].id for part in failed for u in part]
        return self.workers.ranks.joined(own)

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

    @grouped.setter
    def grouped(self, grouped: ClassFrames) -> None:
        self._grouped = grouped

    def update_transitions(self) -> None:
        counts = self.workers.ranks.sum(sum(part.transition_counts for part in self.aligned))
        hmms = self.model.hmms.reestimated(counts, per_leaf=not self.stage.tied_transitions)
        self.model = replace(self.model, hmms=hmms)

    def update_mixtures(self) -> State:
        mixtures = self.model.mixtures
        statistics = accumulate(mixtures, self.frames, self.grouped, self.workers)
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
            OCCUPANCY_POWER,
            self.stage.least_gaussian_frames,
        )
        if cluster:
            frames, options = self.frames, self.update_options
            mixtures = kmeans(mixtures, sizes, frames, self.grouped, options, self.workers)
        self.model = replace(self.model, mixtures=split(mixtures, sizes))
