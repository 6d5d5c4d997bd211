"""The one training loop: a stage's start, its passes, and its growth."""

from dataclasses import replace

from senone.align.batches import NO_PATH
from senone.archive import State
from senone.errors import NothingUsableError
from senone.estimation.workers import Workers
from senone.model.acoustic import AcousticModel
from senone.training.data import TrainingData
from senone.training.noise import with_general_noise
from senone.training.recipe import ALIGNING_PASSES, Stage
from senone.training.starts import start_flat, start_from_trees, units_in_context
from senone.training.trainer import Trainer


def target_sizes(stage: Stage, frame_count: int) -> tuple[int, int]:
    """Senones and Gaussians: as the stage gives them, or else from the amount of data."""
    hours = frame_count / 360_000
    states = stage.states or round(stage.size * 1000 * hours**0.4)
    gaussians = stage.gaussians or round(stage.size * 5500 * hours**0.6)
    return states, gaussians


def run_stage(
    model: AcousticModel, stage: Stage, data: TrainingData, workers: Workers
) -> AcousticModel:
    """The model after this stage, with the stage's report added to its history."""
    states, gaussians = target_sizes(stage, data.frame_count)
    reports = []
    with workers.progress.task(stage.name, len(stage.passes) + 1) as advance:
        trainer = Trainer(model, stage, data, workers)
        _start(trainer, states)
        first = max(trainer.model.mixtures.gaussian_count, round(stage.first_share * gaussians))
        advance(1)
        for number, kind in enumerate(stage.passes):
            report: State = {"pass": kind}
            # Growth needs occupancies, which a flat model has only after its first pass.
            grown = number - (stage.start == "flat")
            if 0 <= grown <= stage.growing:
                share = grown / stage.growing if stage.growing else 1
                size = round(first + share * (gaussians - first))
                trainer.grow(size, cluster=grown == 0 and stage.initialise == "kmeans")
            if kind in ALIGNING_PASSES:
                report |= _align(trainer, kind == "viterbi", _acoustic_scale(stage, number))
                trainer.update_transitions()
            reports.append(report | trainer.update_mixtures())
            advance(1)
    model = with_general_noise(trainer.model)
    summary = {
        "stage": stage.name,
        "utterances": len(trainer.utterances),
        "hours": data.base.durations[trainer.utterances].sum() / 3600,
        "states": model.mixtures.senone_count,
        "gaussians": model.mixtures.gaussian_count,
        "unaligned": [data.base.utterances[u].id for u in trainer.failed_utterances()],
        "passes": reports,
    }
    return replace(model, history=(*model.history, summary))


def _start(trainer: Trainer, states: int) -> None:
    if trainer.stage.start == "tree":
        trainer.build_graphs(units_in_context(trainer.model))
        _align(trainer, viterbi=True)
        start_from_trees(trainer, states)
        return
    if trainer.stage.start == "flat":
        start_flat(trainer)
    trainer.build_graphs()
    if trainer.stage.start == "previous" and trainer.stage.initialise == "kmeans":
        _align(trainer, viterbi=True)


def _align(trainer: Trainer, viterbi: bool, acoustic_scale: float = 1.0) -> State:
    report = trainer.align(viterbi, acoustic_scale)
    if report["failures"] == len(trainer.utterances):
        utterances = trainer.features.utterances
        problems = tuple(utterances[u].problem(NO_PATH) for u in trainer.utterances)
        raise NothingUsableError(f"Stage `{trainer.stage.name}` aligned nothing.", problems)
    return report


def _acoustic_scale(stage: Stage, number: int) -> float:
    """Rises geometrically to 1 over the first `annealing` passes."""
    if number >= stage.annealing:
        return 1.0
    return stage.first_acoustic_scale ** (1 - number / stage.annealing)
