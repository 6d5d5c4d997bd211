"""The one training loop: a stage's start, its passes, and its growth."""

from collections.abc import Callable
from dataclasses import replace

from senone.archive import State
from senone.estimation.workers import Workers
from senone.model.acoustic import AcousticModel
from senone.model.summary import with_stage
from senone.training.data import TrainingData
from senone.training.noise import with_general_noise
from senone.training.perturbation import with_speed_copies
from senone.training.projections import change_features, hlda, mllt
from senone.training.pronunciations import learn_pronunciations
from senone.training.recipe import ALIGNING_PASSES, Stage
from senone.training.segments import start_from_segments
from senone.training.starts import start_flat, start_from_trees, units_in_context
from senone.training.trainer import Trainer

_FIRST_PASS_UPDATES = 2
_MOST_OVERSIZE = 10
"""A stage on a subset is sized for a corpus of at most this many times the subset."""


def target_sizes(stage: Stage, hours: float) -> tuple[int, int]:
    """Senones and Gaussians: as the stage gives them, or else from the amount of data."""
    hours = min(hours, _MOST_OVERSIZE * (stage.hours or hours))
    states = stage.states or round(stage.size * 1000 * hours**0.4)
    gaussians = stage.gaussians or round(stage.size * 5500 * hours**0.6)
    return states, gaussians


def run_stage(
    model: AcousticModel, stage: Stage, data: TrainingData, workers: Workers
) -> AcousticModel:
    """The model after this stage, with the stage's report added to its history."""
    states, gaussians = target_sizes(stage, data.hours(data.usable, workers.ranks))
    enlarged = with_speed_copies(data, model, stage.speeds, workers)
    with workers.progress.task(stage.name, len(stage.passes) + 1) as advance:
        trainer = Trainer(model, stage, enlarged, workers)
        if enlarged is not data and not stage.changes_features:
            enlarged.drop_base_frames()
        _start(trainer, states)
        advance(1)
        reports = run_passes(trainer, advance, gaussians)
        return with_report(_finished(trainer), trainer, reports)


def run_passes(
    trainer: Trainer, advance: Callable[[float], None], gaussians: int | None = None
) -> list[State]:
    """Run the stage's passes, growing the mixtures if `gaussians` is given. Returns reports."""
    stage, reports = trainer.stage, []
    first = max(trainer.model.mixtures.gaussian_count, round(stage.first_share * (gaussians or 0)))
    for number, kind in enumerate(stage.passes):
        # Growth needs occupancies, which a flat model has only after its first pass.
        grown = number - (stage.start == "flat")
        if gaussians is not None and 0 <= grown <= stage.growing:
            share = grown / stage.growing if stage.growing else 1
            size = round(first + share * (gaussians - first))
            trainer.grow(size, cluster=grown == 0 and stage.initialise == "kmeans")
        report = _prepare(trainer, kind, _acoustic_scale(stage, number))
        reports.append({"pass": kind} | report | trainer.update_mixtures())
        advance(1)
    return reports


def with_report(model: AcousticModel, trainer: Trainer, reports: list[State]) -> AcousticModel:
    """The model with a summary of the trainer's stage added to its history."""
    ranks = trainer.workers.ranks
    count, hours = ranks.sum(len(trainer.utterances)), trainer.data.hours(trainer.utterances, ranks)
    return with_stage(
        model, trainer.stage.name, int(count), hours, trainer.unaligned_ids(), reports
    )


def _start(trainer: Trainer, states: int) -> None:
    stage, model = trainer.stage, trainer.model
    trainer.model = replace(model, mixtures=model.first_pass, unadapted=None)
    trainer.build_graphs(units_in_context(model) if stage.start == "tree" else None)
    if stage.start == "flat":
        start_flat(trainer)
    elif stage.start == "segments":
        start_from_segments(trainer)
    elif stage.start == "tree" or stage.adapts or stage.initialise == "kmeans":
        trainer.align(viterbi=True)
    if stage.adapts:
        trainer.model = replace(trainer.model, mixtures=model.mixtures)
        trainer.adapt()
    if stage.steps is not None or stage.lda is not None:
        change_features(trainer)
    if stage.start == "tree":
        start_from_trees(trainer, states)


def _prepare(trainer: Trainer, kind: str, acoustic_scale: float) -> State:
    """What a pass does before it updates the mixtures."""
    if kind not in ALIGNING_PASSES:
        return _ESTIMATES[kind](trainer)
    report = trainer.align(kind != "baum-welch", acoustic_scale)
    trainer.update_transitions()
    return report | (learn_pronunciations(trainer) if kind == "pronunciations" else {})


_ESTIMATES: dict[str, Callable[[Trainer], State]] = {
    "fixed": lambda trainer: {},
    "mllt": mllt,
    "hlda": hlda,
    "fmllr": Trainer.adapt,
}


def _finished(trainer: Trainer) -> AcousticModel:
    """The stage's model; if it adapts, with mixtures for the first pass too."""
    model = with_general_noise(trainer.model)
    if not trainer.stage.adapts:
        return model
    trainer.unadapt()
    for _ in range(_FIRST_PASS_UPDATES):
        trainer.update_mixtures()
    return replace(model, unadapted=with_general_noise(trainer.model).mixtures)


def _acoustic_scale(stage: Stage, number: int) -> float:
    """Rises geometrically to 1 over the first `annealing` passes."""
    if number >= stage.annealing:
        return 1.0
    return stage.first_acoustic_scale ** (1 - number / stage.annealing)
