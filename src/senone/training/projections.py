"""The steps of a stage that change the feature pipeline: LDA, MLLT and HLDA."""

from dataclasses import replace

import numpy as np

from senone.archive import State
from senone.arrays import F32, F64
from senone.features.pipeline import stream_steps
from senone.features.steps import Linear, Step
from senone.features.stream import FeatureStream
from senone.gmm.statistics import Labels, gaussian_posteriors, group_by_class
from senone.training.trainer import Trainer
from senone.transforms.lda import accumulate_scatter, estimate_lda
from senone.transforms.mllt import Rotation, completed, deviation_statistics, estimate_rotation
from senone.transforms.rows import sparse_product

_MOST_MLLT_FRAMES = 100_000
_MOST_HLDA_FRAMES = 500_000
_PIECES = 8


def change_features(trainer: Trainer) -> None:
    """Move to the stage's own steps and LDA. The mixtures are stale until trees are grown."""
    model, stage, workers = trainer.model, trainer.stage, trainer.workers
    steps = model.pipeline.steps if stage.steps is None else stage.feature_steps
    if stage.lda is not None:
        labels = trainer.speech_labels()
        classes = np.full(len(trainer.frames), -1, np.int32)
        classes[labels.rows] = labels.classes
        stream = stream_steps(trainer.data.base, steps, workers)
        scatter = accumulate_scatter(stream, classes, model.mixtures.senone_count, workers)
        lda = estimate_lda(scatter)
        steps = (*steps, Linear(lda.matrix[: min(stage.lda, lda.rank)]))
    trainer.use_steps(steps)


def mllt(trainer: Trainer) -> State:
    mixtures = trainer.model.mixtures
    shares = _gaussian_shares(trainer, _MOST_MLLT_FRAMES)
    statistics = deviation_statistics(
        trainer.frames, shares, mixtures.means, mixtures.variances, trainer.workers
    )
    rotation = estimate_rotation(statistics, mixtures.variances)
    steps, last = _split_off_linear(trainer)
    trainer.rotate((*steps, Linear(rotation.matrix @ last)), rotation.matrix)
    return _with_means(trainer, mixtures.means, rotation)


def hlda(trainer: Trainer) -> State:
    """Choose anew what the pipeline's last linear map keeps of its input."""
    mixtures, workers = trainer.model.mixtures, trainer.workers
    steps, last = _split_off_linear(trainer)
    shares = _gaussian_shares(trainer, _MOST_HLDA_FRAMES)
    rows, places = np.unique(shares.rows, return_inverse=True)
    shares = shares._replace(rows=places.astype(np.int32))
    inputs = _frames_at(stream_steps(trainer.data.base, steps, workers), rows)
    offset = last[:, inputs.shape[1] :]
    total = workers.ranks.sum
    count = total(len(inputs))
    centre = total(inputs.sum(axis=0, dtype=np.float64)) / count
    deviations = inputs - centre.astype(np.float32)
    covariance = total(deviations.T @ deviations.astype(np.float64)) / count
    basis = completed(last[:, : inputs.shape[1]], covariance, centre)
    frames = inputs @ basis.T.astype(np.float32)
    frames[:, : len(last)] += offset.sum(axis=1)

    # The model has no means in the dropped dimensions. One frame at the centre steadies them.
    gaussians = mixtures.gaussian_count
    sums = total(sparse_product(frames, shares.rows, shares.classes, shares.weights, gaussians))
    counts = total(np.bincount(shares.classes, shares.weights, gaussians))[:, None]
    means = ((sums + basis @ centre) / (counts + 1)).astype(np.float32)
    means[:, : len(last)] = mixtures.means
    statistics = deviation_statistics(frames, shares, means, mixtures.variances, workers)
    rotation = estimate_rotation(statistics, mixtures.variances, basis @ covariance @ basis.T)
    matrix = np.hstack([rotation.matrix @ basis, rotation.matrix[:, : len(last)] @ offset])
    trainer.use_steps((*steps, Linear(matrix)))
    return _with_means(trainer, means, rotation)


def _gaussian_shares(trainer: Trainer, most_frames: int) -> Labels:
    mixtures = trainer.model.mixtures
    labels = trainer.speech_labels().thinned(most_frames // trainer.workers.ranks.size)
    size = len(labels.rows) // _PIECES + 1
    order = np.argsort(labels.classes, kind="stable")

    def share(piece: int) -> Labels:
        own = labels.take(order[piece * size : (piece + 1) * size])
        grouped = group_by_class([own], mixtures.senone_count)
        return gaussian_posteriors(mixtures, trainer.frames, grouped)

    return Labels.joined(trainer.workers.map(share, range(_PIECES)))


def _split_off_linear(trainer: Trainer) -> tuple[tuple[Step, ...], F64]:
    """The steps before the last linear map, and its matrix: the identity if there is none."""
    steps = trainer.model.pipeline.steps
    if steps and isinstance(steps[-1], Linear):
        return steps[:-1], steps[-1].matrix
    return steps, np.eye(trainer.model.mixtures.dimension)


def _frames_at(stream: FeatureStream, rows: np.ndarray) -> F32:
    """The stream's frames at sorted `rows`."""
    offsets, parts = stream.source.offsets, []
    for batch in stream.batches():
        first, stop = np.searchsorted(rows, offsets[[batch.start, batch.stop]])
        if first < stop:
            parts.append(stream.read(batch)[rows[first:stop] - offsets[batch.start]])
    return np.concatenate(parts)


def _with_means(trainer: Trainer, means: F32, rotation: Rotation) -> State:
    rotated = (means @ rotation.matrix.T).astype(np.float32)
    trainer.model = replace(trainer.model, mixtures=replace(trainer.model.mixtures, means=rotated))
    return {"objective_before": rotation.objectives[0], "objective_after": rotation.objectives[1]}
