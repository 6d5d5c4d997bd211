"""Recognising a corpus."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from senone.align.times import Clock, start_of
from senone.corpus.layouts import CorpusLike, as_corpus
from senone.corpus.utterance import Corpus
from senone.decode.hypotheses import Hypothesis, Word
from senone.decode.language import LanguageLike, as_language
from senone.decode.lattice import Lattice
from senone.decode.recogniser import Recognised, Recogniser
from senone.decode.selection import choose_and_adapt
from senone.decode.settings import Settings
from senone.decode.tuning import Tuning, tune_on_lattices
from senone.decode.writers import ctm_lines, hypothesis_lines, nbest_lines, write_slf
from senone.errors import NothingUsableError, Problem, UsageError
from senone.estimation.workers import Workers
from senone.features.extract import extract
from senone.features.featureset import FeatureSet
from senone.features.pipeline import apply_steps
from senone.files import PathLike, check_writable, write_text
from senone.gmm.scoring import Scorer
from senone.model.acoustic import AcousticModel
from senone.progress import Progress

_NO_PATH = (
    "nothing that the language model allows fits it, even with a much wider beam. "
    "Check that it is long enough, and that the lexicon has the words of a whole sentence."
)
_DEFAULT_NBEST = 10


@dataclass(frozen=True)
class Extras:
    """What is wanted beside the best words and their times. Each needs lattices to be made."""

    confidences: bool = False
    nbest: int = 0
    keep_lattices: bool = False
    lattice_folder: PathLike | None = None
    """Where each lattice is written as soon as it is made"""


@dataclass(frozen=True, eq=False)
class CorpusRecognition:
    hypotheses: tuple[Hypothesis, ...]
    problems: tuple[Problem, ...]
    """Every input that has no hypothesis, or that could not serve for tuning, with the reason"""
    missing_words: tuple[str, ...]
    """The language model's words that have no usable pronunciation"""
    tuning: Tuning | None = None

    def __iter__(self) -> Iterator[Hypothesis]:
        return iter(self.hypotheses)

    def __len__(self) -> int:
        return len(self.hypotheses)


def decode(
    model: AcousticModel,
    corpus: CorpusLike,
    lm: LanguageLike,
    *,
    big_lm: LanguageLike | None = None,
    rescore: LanguageLike | None = None,
    isolated: bool = False,
    settings: Settings | None = None,
    tune: CorpusLike | None = None,
    output: PathLike | None = None,
    ctm: PathLike | None = None,
    nbest_output: PathLike | None = None,
    nbest: int | None = None,
    lattices: PathLike | None = None,
    utterance_list: PathLike | None = None,
    channel: int | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> CorpusRecognition:
    """All that `senone decode` does. `channel` counts from 0; `lattices` is a folder to fill."""
    if nbest is not None and nbest < 1:
        raise UsageError(f"An N-best list needs 1 entry or more, not {nbest}.")
    files = [(output, hypothesis_lines), (ctm, ctm_lines), (nbest_output, nbest_lines)]
    paths = [Path(path).resolve() for path, _ in files if path is not None]
    if len(set(paths)) < len(paths):
        raise UsageError("Two outputs have the same name. Give each a file of its own.")
    for path in [*paths, *([] if lattices is None else [Path(lattices, "any.slf")])]:
        check_writable(path)
    listed = as_corpus(corpus, utterance_list=utterance_list, channel=channel, need_text=False)
    development = None if tune is None else as_corpus(tune, channel=channel)

    others = (None if other is None else as_language(other) for other in (big_lm, rescore))
    recogniser = Recogniser(model, as_language(lm, isolated=isolated), *others)
    settings = settings or Settings()
    count = nbest or (0 if nbest_output is None else _DEFAULT_NBEST)
    extras = Extras(confidences=ctm is not None, nbest=count, lattice_folder=lattices)
    with Workers(jobs, progress) as workers:
        for note in recogniser.notes:
            workers.progress.note(note)
        tuning, unused = None, list[Problem]()
        if development is not None:
            tuning, unused = tune_settings(recogniser, development, settings, workers)
            settings = tuning.settings
            workers.progress.note(str(tuning))
        result = decode_corpus(recogniser, listed, settings, workers, extras)
    for target, lines in files:
        if target is not None:
            write_text(target, lines(result))
    return CorpusRecognition(
        result.hypotheses, (*unused, *result.problems), result.missing_words, tuning
    )


def features_to_decode(
    recogniser: Recogniser, corpus: Corpus, settings: Settings, workers: Workers, cache: bool
) -> tuple[FeatureSet, Callable[[int], Scorer], list[Problem]]:
    """The features to search, each speaker's scorer, and the inputs that have no features."""
    pipeline = recogniser.model.pipeline
    features, unreadable = extract(corpus.utterances, pipeline.front_end, workers, cache)
    problems = [*corpus.problems, *unreadable]
    if not len(features):
        raise NothingUsableError("No utterance can be read.", tuple(problems))
    features = apply_steps(features, pipeline.steps, workers)
    return *choose_and_adapt(recogniser, features, settings, workers), problems


def decode_corpus(
    recogniser: Recogniser,
    corpus: Corpus,
    settings: Settings,
    workers: Workers,
    extras: Extras | None = None,
    *,
    cache: bool = True,
) -> CorpusRecognition:
    extras, model = extras or Extras(), recogniser.model
    features, scorer, problems = features_to_decode(recogniser, corpus, settings, workers, cache)
    results = recogniser.recognise(features, scorer, settings, workers, lattices=extras != Extras())
    hypotheses = []
    for u, (utterance, result) in enumerate(zip(features.utterances, results, strict=True)):
        if result is None:
            problems.append(utterance.problem(_NO_PATH))
            continue
        clock = Clock(model.pipeline.front_end, len(features[u]), 0.0, float(features.durations[u]))
        lattice = result.lattice
        if lattice and extras.lattice_folder is not None:
            write_slf(lattice, extras.lattice_folder, utterance.id, clock, settings)
        hypothesis = Hypothesis(
            utterance,
            _timed_words(result, clock, start_of(utterance)),
            result.score,
            tuple(lattice.nbest(extras.nbest, settings) if lattice and extras.nbest else ()),
            lattice if extras.keep_lattices else None,
        )
        hypotheses.append(hypothesis)
    if not hypotheses:
        raise NothingUsableError("No utterance can be recognised.", tuple(problems))
    return CorpusRecognition(tuple(hypotheses), tuple(problems), recogniser.missing_words)


def tune_settings(
    recogniser: Recogniser, corpus: Corpus, settings: Settings, workers: Workers
) -> tuple[Tuning, list[Problem]]:
    """Decode a transcribed corpus once, and choose the weight and penalty with fewest errors."""
    features, scorer, problems = features_to_decode(
        recogniser, corpus, settings, workers, cache=True
    )
    results = recogniser.recognise(
        features, scorer, settings, workers, lattices=True, label="Tuning"
    )

    def transcribed() -> Iterator[tuple[str, Lattice]]:
        for utterance, result in zip(features.utterances, results, strict=True):
            if result and result.lattice:
                yield utterance.text or "", result.lattice
            else:
                problems.append(utterance.problem(_NO_PATH))

    return tune_on_lattices(transcribed(), settings), problems


def _timed_words(result: Recognised, clock: Clock, start: float) -> tuple[Word, ...]:
    starts, ends = (start + clock.seconds(result.spans)).round(6).T.tolist()
    known = result.confidences
    confidences = [None] * len(starts) if known is None else known.tolist()
    return tuple(map(Word, starts, ends, result.words, confidences))
