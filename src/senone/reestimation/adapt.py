"""All that `senone adapt` does: MLLR and then MAP, whose strength is chosen by cross-validation."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from senone.archive import State
from senone.arrays import F64, spread
from senone.corpus.layouts import CorpusLike
from senone.corpus.lexicon import Lexicon
from senone.errors import Problem
from senone.estimation.workers import Workers
from senone.files import PathLike
from senone.gmm.mixtures import Mixtures
from senone.gmm.statistics import ClassFrames, accumulate
from senone.model.acoustic import AcousticModel, save_model
from senone.progress import Progress
from senone.reestimation.accumulators import Accumulators
from senone.reestimation.run import Passes, check_outputs, with_words
from senone.reestimation.series import with_history
from senone.reestimation.structure import ModelLike, as_model
from senone.reestimation.trainer import Reestimator, prepare
from senone.reestimation.update import UpdateRule, updated
from senone.training.run import unheard_phones
from senone.transforms.mllr import MeanRegression

_FOLDS = 5
_BETAS = (3.0, 10.0, 30.0, 100.0)
_MLLR_ALONE = (1e6,)
_MOST_UNHEARD_SHARE = 0.1
"""If phones that were not heard make up more of the model's data, MAP would favour the others."""
_RULE = UpdateRule("map", method=3, update="state", mincount=0)
_FEWEST_SECONDS = 4.0
"""With less speech, a held-out gain says too little about the sounds that were not heard."""


@dataclass(frozen=True, eq=False)
class Adapted:
    model: AcousticModel
    beta: float | None
    """The prior's weight in frames per Gaussian; None if the model was left as it was"""
    before: float
    """The log-likelihood per frame, given its state, under the input model"""
    after: float
    """The same with each part of the data held out from the adaptation in turn"""
    problems: tuple[Problem, ...]
    unknown_words: Counter[str]


def adapt(
    model: ModelLike,
    corpus: CorpusLike,
    *,
    output: PathLike | None = None,
    lexicon: PathLike | Lexicon | None = None,
    utterance_list: PathLike | None = None,
    channel: int | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Adapted:
    """Adapt to the speaker, gender or channel of a transcribed corpus. `channel` counts from 0.

    With too little speech, or no gain on held-out parts of it, the parameters stay as they were.
    """
    check_outputs(output)
    prior = with_words(as_model(model), lexicon)
    with Workers(jobs, progress) as workers:
        prepared = prepare(prior, corpus, workers, utterance_list=utterance_list, channel=channel)
        trainer = Reestimator(prior, Passes().stage("adapt"), prepared.data, workers)
        folds, unaligned = _folds(trainer)
        parts = [statistics for statistics, _ in folds]
        total = sum(parts[1:], parts[0])
        heard = replace(prior, mixtures=replace(prior.mixtures, occupancies=total.moments[:, 0]))
        if unheard := unheard_phones(heard):
            workers.progress.note(
                f"Not in this speech, so adapted less well than the rest: {' '.join(unheard)}"
            )
        betas = _MLLR_ALONE if _share_of(prior, unheard) > _MOST_UNHEARD_SHARE else _BETAS
        gains = _held_out_gains(trainer, folds, betas)
    before = total.log_likelihood / total.frames
    best = int(gains.sum(axis=0).argmax())
    beta, after, result = None, before, prior
    most_gain = gains[:, best].sum() > 0 and np.median(gains[:, best]) > 0
    if most_gain and 3600 * total.hours >= _FEWEST_SECONDS:
        beta, after = betas[best], before + float(gains[:, best].sum()) / total.frames
        result = with_history(*_map(_shifted(prior, total), total, beta), "adapt", total)
    if output is not None:
        save_model(result, output)
    problems = (*prepared.problems, *unaligned)
    return Adapted(result, beta, before, after, problems, prepared.unknown_words)


def _share_of(model: AcousticModel, phones: list[str]) -> float:
    """Of the speech that the model was trained on."""
    hmms, occupancies = model.hmms, model.mixtures.senone_occupancies
    own = sum(occupancies[hmms.senones_of(hmms.index[phone])].sum() for phone in phones)
    return own / max(occupancies[model.speech_senones].sum(), 1)


def _folds(trainer: Reestimator) -> tuple[list[tuple[Accumulators, ClassFrames]], list[Problem]]:
    """The statistics and the alignment of each part of the data, and what has no alignment."""
    usable, folds, unaligned = trainer.utterances, [], []
    mixed = usable[np.argsort(spread(len(usable)))]
    for part in np.array_split(mixed, min(_FOLDS, len(usable))):
        trainer.utterances = np.sort(part)
        trainer.build_graphs()
        trainer.align(viterbi=False)
        folds.append((trainer.gather(), trainer.grouped))
        unaligned += trainer.unaligned()
    return folds, unaligned


def _held_out_gains(
    trainer: Reestimator, folds: list[tuple[Accumulators, ClassFrames]], betas: tuple[float, ...]
) -> F64:
    """[folds, betas]: what each fold's log-likelihood gains from adapting on the others."""
    prior, workers = replace(trainer.model, unadapted=None), trainer.workers
    gains = np.zeros((len(folds), len(betas)))
    for number, (held_out, grouped) in enumerate(folds if len(folds) > 1 else ()):
        others = [statistics for statistics, _ in folds if statistics is not held_out]
        rest = sum(others[1:], others[0])
        shifted = _shifted(prior, rest)
        for place, beta in enumerate(betas):
            mixtures = _map(shifted, rest, beta)[0].mixtures
            scored = accumulate(mixtures, trainer.frames, grouped, workers)
            gains[number, place] = scored.log_likelihood - held_out.log_likelihood
    return gains


def _map(
    prior: AcousticModel, statistics: Accumulators, beta: float
) -> tuple[AcousticModel, State]:
    return updated(prior, statistics, replace(_RULE, beta=beta))


def _shifted(model: AcousticModel, statistics: Accumulators) -> AcousticModel:
    """With all means moved by MLLR, so that states that were not heard keep up with the rest."""

    def shift(mixtures: Mixtures, moments: F64) -> Mixtures:
        regression = MeanRegression(mixtures, model.speech_senones)
        return regression.apply(regression.estimate(moments))

    unadapted = model.unadapted
    if unadapted and statistics.unadapted is not None:
        unadapted = shift(unadapted, statistics.unadapted)
    return replace(model, mixtures=shift(model.mixtures, statistics.moments), unadapted=unadapted)
