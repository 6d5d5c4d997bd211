"""All that `senone reestimate` does."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from senone.archive import State
from senone.corpus.layouts import CorpusLike
from senone.corpus.lexicon import Lexicon, read_lexicon
from senone.errors import Problem, UsageError
from senone.estimation.ranks import joined_ranks
from senone.estimation.workers import Workers
from senone.features.settings import check_types, require_ranges
from senone.features.steps import Step
from senone.files import PathLike, check_writable
from senone.model.acoustic import AcousticModel, save_model
from senone.model.vocabulary import with_lexicon
from senone.progress import Progress
from senone.reestimation.accumulators import Accumulators, load_accumulators, save_accumulators
from senone.reestimation.structure import ModelLike, starting_model
from senone.reestimation.tables import write_model_counts, write_occupancies
from senone.reestimation.trainer import Reestimator, prepare
from senone.reestimation.update import UpdateRule, check_prior
from senone.training.recipe import Stage
from senone.training.stage import run_passes, with_report


@dataclass(frozen=True)
class Passes:
    numiters: int = 1
    prune: float = 300.0
    minmodel: float = 10.0

    def __post_init__(self) -> None:
        check_types(self, "Options")
        require_ranges(self, "Options", numiters=(1, 9999), prune=(1e-3, 1e12), minmodel=(0, 1e12))

    def stage(self, name: str) -> Stage:
        passes, least = ["baum-welch"] * self.numiters, math.exp(-self.minmodel)
        return Stage(name, "previous", passes, beam=self.prune, least_posterior=least)


@dataclass(frozen=True, eq=False)
class Reestimated:
    model: AcousticModel
    passes: tuple[State, ...]
    """Each pass's figures. Its log-likelihoods are per frame, and from before its update."""
    accumulators: Accumulators
    """Of the last pass"""
    problems: tuple[Problem, ...]
    unknown_words: Counter[str]


def reestimate(
    model: ModelLike,
    corpus: CorpusLike,
    *,
    output: PathLike | None = None,
    numiters: int = Passes.numiters,
    prune: float = Passes.prune,
    minmodel: float = Passes.minmodel,
    mincount: float = UpdateRule.mincount,
    trainfile: PathLike | None = None,
    labels: Literal["words", "models"] | None = None,
    update: str | Iterable[str] = "all",
    dumpacc: PathLike | None = None,
    dumpstate: PathLike | None = None,
    dumpcount: PathLike | None = None,
    continue_from: PathLike | Sequence[PathLike] = (),
    type: Literal["normal", "map"] | None = None,
    statfile: PathLike | None = None,
    method: int | None = None,
    beta: float | None = None,
    basename: ModelLike | None = None,
    variance_floor: float = UpdateRule.variance_floor,
    absolute_floor: bool = False,
    steps: Sequence[Step] | None = None,
    lexicon: PathLike | Lexicon | None = None,
    utterance_list: PathLike | None = None,
    channel: int | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Reestimated:
    """Baum-Welch passes from a trained model; docs/adaptation.md describes each option.

    `channel` counts from 0. See the result's `problems` for what was left out; under `mpiexec`,
    every rank gets the model and the first gets the problems.
    """
    if type is None and (method, beta, statfile) != (None, None, None):
        raise UsageError("--method, --beta and --statfile describe a prior. Add --type map.")
    if labels is not None and trainfile is None:
        raise UsageError("--labels has nothing to apply to. Add --trainfile FILE.")
    method = UpdateRule.method if method is None else method
    kind = "normal" if type is None else type
    rule = UpdateRule(kind, method, beta, update, mincount, variance_floor, absolute_floor)
    stage = Passes(numiters, prune, minmodel).stage("map" if kind == "map" else "reestimate")
    saved = as_paths(continue_from)
    if saved and numiters > 1:
        raise UsageError(
            "Saved accumulators belong to the input model, so they can join only one pass. "
            "Leave out --numiters, or give all the data in place of --continue."
        )
    check_outputs(output, dumpacc, dumpstate, dumpcount)
    start = with_words(starting_model(model, basename, statfile, steps), lexicon)
    check_prior(start, rule)
    earlier = load_accumulators(saved, start) if saved else None

    with joined_ranks() as ranks, Workers(jobs, progress, ranks) as workers:
        prepared = prepare(
            start,
            corpus,
            workers,
            utterance_list=utterance_list,
            channel=channel,
            trainfile=trainfile,
            labels=labels,
        )
        with workers.progress.task("Re-estimating", numiters) as advance:
            trainer = Reestimator(start, stage, prepared.data, workers, rule, earlier)
            reports = run_passes(trainer, advance)
        result = with_report(trainer.model, trainer, reports)
        problems = (*prepared.problems, *trainer.unaligned())
        first, last = trainer.gathered
        for note in _notes(reports, first, rule):
            workers.progress.note(note)
        if ranks.is_first:
            if dumpacc is not None:
                save_accumulators(first, start, dumpacc)
            if dumpstate is not None:
                write_occupancies(result, last.moments[:, 0], dumpstate)
            if dumpcount is not None:
                write_model_counts(result.hmms, last.models, dumpcount)
            if output is not None:
                save_model(result, output)
                workers.progress.note(f"Wrote {output}")
    problems = problems if ranks.is_first else ()
    return Reestimated(result, tuple(reports), last, problems, prepared.unknown_words)


def _notes(reports: list[State], first: Accumulators, rule: UpdateRule) -> Iterable[str]:
    for number, report in enumerate(reports, 1):
        yield (
            f"Pass {number}: log-likelihood {report['log_likelihood']:.3f} per frame, "
            f"{report['restarts']:,} restart(s), "
            f"{report['floored_variances']:,} variance(s) floored"
        )
    if rare := reports[-1]["rare_states"]:
        yield f"{rare:,} state(s) stay as they were: seen at most {rule.mincount:g} time(s)."
    yield from repeat_notes(first)


def repeat_notes(accumulators: Accumulators) -> Iterable[str]:
    if repeats := [id for id, count in Counter(accumulators.utterances).items() if count > 1]:
        yield f"{len(repeats):,} utterance id(s) are counted more than once, such as {repeats[0]}."


def as_paths(paths: PathLike | Sequence[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def with_words(model: AcousticModel, lexicon: PathLike | Lexicon | None) -> AcousticModel:
    if lexicon is None or isinstance(lexicon, Lexicon):
        return with_lexicon(model, lexicon)
    return with_lexicon(model, read_lexicon(lexicon))


def check_outputs(*outputs: PathLike | None) -> None:
    paths = [Path(path) for path in outputs if path is not None]
    if len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("Two outputs have the same name. Give each a file of its own.")
    for path in paths:
        check_writable(path)
