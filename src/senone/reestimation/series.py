"""All that `senone map` does: models for several prior weights, from one saved pass."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from senone.archive import State
from senone.corpus.layouts import CorpusLike
from senone.corpus.lexicon import Lexicon
from senone.errors import Problem, UsageError
from senone.estimation.workers import Workers
from senone.files import PathLike
from senone.model.acoustic import AcousticModel, save_model
from senone.model.summary import with_stage
from senone.progress import Progress
from senone.reestimation.accumulators import Accumulators, load_accumulators
from senone.reestimation.run import Passes, as_paths, check_outputs, repeat_notes, with_words
from senone.reestimation.structure import ModelLike, starting_model
from senone.reestimation.trainer import Reestimator, prepare
from senone.reestimation.update import UpdateRule, check_prior, updated

BEST_FILE = "best.senone"


@dataclass(frozen=True, eq=False)
class MapSeries:
    models: dict[float, AcousticModel]
    """By beta"""
    log_likelihoods: dict[float, float]
    """Per frame of the held-out data, by beta; empty without any"""
    prior_log_likelihood: float | None = None
    problems: tuple[Problem, ...] = ()

    @property
    def best_beta(self) -> float:
        if not self.log_likelihoods:
            raise UsageError("Nothing tells which model is best. Give `held_out` data.")
        return max(self.log_likelihoods, key=self.log_likelihoods.__getitem__)

    @property
    def best(self) -> AcousticModel:
        return self.models[self.best_beta]


def map_series(
    model: ModelLike,
    accumulators: PathLike | Sequence[PathLike],
    *,
    method: int = UpdateRule.method,
    beta: float | Iterable[float] | None = None,
    output: PathLike | None = None,
    held_out: CorpusLike | None = None,
    update: str | Iterable[str] = "all",
    mincount: float = UpdateRule.mincount,
    statfile: PathLike | None = None,
    basename: ModelLike | None = None,
    variance_floor: float = UpdateRule.variance_floor,
    absolute_floor: bool = False,
    lexicon: PathLike | Lexicon | None = None,
    utterance_list: PathLike | None = None,
    channel: int | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> MapSeries:
    """For each beta, the model that one MAP pass of `reestimate` would give.

    The folder `output` gets `beta-B.senone` for each and, given `held_out` data, `best.senone`.
    `utterance_list` and `channel`, which counts from 0, apply to that data.
    """
    betas = list(beta) if isinstance(beta, Iterable) else [beta]
    saved = as_paths(accumulators)
    if not (betas and saved):
        raise UsageError("Give one or more files of accumulators, and one or more betas.")
    first = UpdateRule("map", method, betas[0], update, mincount, variance_floor, absolute_floor)
    listed = (replace(first, beta=beta) for beta in betas)
    rules = {1.0 if rule.beta is None else rule.beta: rule for rule in listed}
    if method == 0 and len(rules) > 1:
        raise UsageError("Method 0 has no beta to vary. Choose method 1, which scales its weight.")
    check_outputs(None if output is None else Path(output, BEST_FILE))
    prior = with_words(starting_model(model, basename, statfile), lexicon)
    check_prior(prior, first)
    statistics = load_accumulators(saved, prior)

    def make(beta: float) -> AcousticModel:
        made = with_history(*updated(prior, statistics, rules[beta]), "map", statistics)
        if output is not None:
            save_model(made, Path(output, file_name(beta)))
        return made

    with Workers(jobs, progress) as workers:
        for note in repeat_notes(statistics):
            workers.progress.note(note)
        prepared = None
        if held_out is not None:
            prepared = prepare(
                prior, held_out, workers, utterance_list=utterance_list, channel=channel
            )
        models = dict(zip(rules, workers.map(make, list(rules), "Updating"), strict=True))
        if prepared is None:
            return MapSeries(models, {})
        ids = {utterance.id for utterance in prepared.data.base.utterances}
        if shared := len(ids.intersection(statistics.utterances)):
            workers.progress.note(
                f"{shared:,} held-out id(s) are also accumulated, which favours a weak prior."
            )
        # Any speaker transforms are the prior's throughout; others would rescale the likelihood.
        scores, trainer = [], Reestimator(prior, Passes().stage("map"), prepared.data, workers)
        with workers.progress.task("Scoring", len(models) + 1) as advance:
            for candidate in (prior, *models.values()):
                trainer.model = candidate
                scores.append(float(trainer.align(viterbi=False)["log_likelihood"]))
                advance(1)
        problems = (*prepared.problems, *trainer.unaligned())
    series = MapSeries(models, dict(zip(models, scores[1:], strict=True)), scores[0], problems)
    if output is not None:
        save_model(series.best, Path(output, BEST_FILE))
    return series


def file_name(beta: float) -> str:
    return f"beta-{np.format_float_positional(beta, trim='-')}.senone"


def with_history(
    model: AcousticModel, report: State, name: str, statistics: Accumulators
) -> AcousticModel:
    """The model with a record of one update from saved or pooled accumulators."""
    return with_stage(model, name, len(statistics.utterances), statistics.hours, [], [report])
