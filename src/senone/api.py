"""The public verbs, and the `Model` whose methods call the layers below."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from senone.align.aligner import CorpusAlignment, align_corpus
from senone.align.alignment import Alignment
from senone.align.states_file import read_states
from senone.align.writers import check_format, write_alignments
from senone.archive import State
from senone.corpus.layouts import CorpusLike, as_corpus
from senone.corpus.lexicon import Lexicon, read_lexicon
from senone.corpus.utterance import Corpus, Samples, Utterance
from senone.decode.settings import Settings
from senone.errors import NothingUsableError, Problem, SenoneError
from senone.estimation.ranks import joined_ranks
from senone.estimation.workers import Workers
from senone.features.frontend import FrontEnd
from senone.features.pipeline import Pipeline
from senone.features.steps import Normalise, Splice
from senone.files import PathLike, check_writable
from senone.model.acoustic import AcousticModel, load_model, save_model
from senone.model.summary import summarise
from senone.model.vocabulary import with_lexicon
from senone.progress import Progress
from senone.training.checkpoint import checkpoint_path
from senone.training.recipe import Recipe, load_recipe
from senone.training.run import train_model

if TYPE_CHECKING:  # These are imported when used, to keep other commands' start short.
    from senone.decode.decoder import CorpusRecognition
    from senone.decode.hypotheses import Hypothesis
    from senone.decode.language import LanguageLike
    from senone.decode.recogniser import Recogniser
    from senone.discriminant.analysis import LdaAnalysis

LexiconLike = PathLike | Lexicon | None


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained model. It never changes, so threads may share it."""

    acoustic: AcousticModel
    problems: tuple[Problem, ...] = ()
    """The inputs that training or adapting left out, with the reasons. Not saved."""
    unknown_words: Counter[str] = field(default_factory=Counter)
    """The words that it took as spoken noise. Not saved."""

    def save(self, path: PathLike) -> None:
        save_model(self.acoustic, path)

    def info(self) -> State:
        """What `senone info --json` prints."""
        return summarise(self.acoustic)

    def with_lexicon(self, lexicon: LexiconLike) -> "Model":
        """This model with more words. For a word that it knows, the new pronunciations hold."""
        return Model(with_lexicon(self.acoustic, _as_lexicon(lexicon)))

    def align(self, samples: ArrayLike, rate: int, text: str) -> Alignment:
        """Align [n] or [n, channels] samples, as floats in [-1, 1] or integers, with their text."""
        with _one_clip(samples, rate, text) as (corpus, workers):
            return align_corpus(self.acoustic, corpus, workers, cache=False).alignments[0]

    def align_corpus(
        self,
        corpus: CorpusLike,
        *,
        output: PathLike | None = None,
        format: str = "textgrid",
        utterance_list: PathLike | None = None,
        channel: int | None = None,
        jobs: int | None = None,
        progress: Progress | None = None,
    ) -> CorpusAlignment:
        """Align every utterance and, given an `output` folder, write the files.

        `channel` counts from 0. See the result's `problems` for what was left out.
        """
        check_format(format)
        listed = as_corpus(corpus, utterance_list=utterance_list, channel=channel)
        with Workers(jobs, progress) as workers:
            result = align_corpus(self.acoustic, listed, workers)
        if output is not None:
            write_alignments(result, output, format, progress)
        return result

    def recogniser(self, lm: "LanguageLike", *, isolated: bool = False) -> "Recogniser":
        """Join the model with a language model once, to `decode` many clips with it."""
        from senone.decode.language import as_language
        from senone.decode.recogniser import Recogniser

        return Recogniser(self.acoustic, as_language(lm, isolated=isolated))

    def decode(
        self,
        samples: ArrayLike,
        rate: int,
        lm: "LanguageLike | Recogniser",
        settings: Settings | None = None,
    ) -> "Hypothesis":
        """Recognise one clip. `lm` is a file, a list of words, or this model's `recogniser`."""
        from senone.decode.decoder import decode_corpus
        from senone.decode.recogniser import Recogniser

        recogniser = lm if isinstance(lm, Recogniser) else self.recogniser(lm)
        with _one_clip(samples, rate, None) as (corpus, workers):
            result = decode_corpus(recogniser, corpus, settings or Settings(), workers, cache=False)
        return result.hypotheses[0]

    def decode_corpus(
        self, corpus: CorpusLike, lm: "LanguageLike", **options: Any
    ) -> "CorpusRecognition":
        """All that `senone decode` does; `senone.decode.decoder.decode` lists the options."""
        from senone.decode.decoder import decode

        return decode(self.acoustic, corpus, lm, **options)

    def reestimate(self, corpus: CorpusLike, **options: Any) -> "Model":
        """As `senone reestimate`; `senone.reestimation.run.reestimate` has the options."""
        from senone.reestimation.run import reestimate

        result = reestimate(self.acoustic, corpus, **options)
        return Model(result.model, result.problems, result.unknown_words)

    def adapt(self, corpus: CorpusLike, **options: Any) -> "Model":
        """As `senone adapt`; `senone.reestimation.adapt.adapt` has the options."""
        from senone.reestimation.adapt import adapt

        result = adapt(self.acoustic, corpus, **options)
        return Model(result.model, result.problems, result.unknown_words)

    def __repr__(self) -> str:
        mixtures = self.acoustic.mixtures
        return f"<Model of {mixtures.senone_count} states and {mixtures.gaussian_count} Gaussians>"


def load(path: PathLike) -> Model:
    return Model(load_model(path))


def train(
    corpus: CorpusLike,
    lexicon: LexiconLike = None,
    *,
    output: PathLike | None = None,
    recipe: PathLike | Recipe = "default",
    until: str | None = None,
    states: int | None = None,
    gaussians: int | None = None,
    utterance_list: PathLike | None = None,
    channel: int | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Model:
    """Train a model. With no lexicon, words are pronounced as they are spelled.

    Given an `output` file, the model is saved there, and a run that was killed resumes.
    `channel` counts from 0. See the model's `problems` for what was left out; under
    `mpiexec`, every rank gets the model and the first gets the problems.
    """
    plan = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    plan = plan.until(until).sized(states, gaussians)
    checkpoint = None if output is None else checkpoint_path(Path(output))
    with joined_ranks() as ranks, Workers(jobs, progress, ranks) as workers:
        if output is not None and ranks.is_first:
            check_writable(output)
        listed = as_corpus(corpus, utterance_list=utterance_list, channel=channel)
        trained = train_model(listed, _as_lexicon(lexicon), plan, workers, checkpoint)
        if output is not None and checkpoint is not None and ranks.is_first:
            save_model(trained.model, output)
            checkpoint.unlink(missing_ok=True)
            workers.progress.note(f"Wrote {output}")
    problems = trained.problems if ranks.is_first else ()
    return Model(trained.model, problems, trained.unknown_words)


def lda(
    corpus: CorpusLike,
    model: Model | None = None,
    *,
    alignments: PathLike | None = None,
    classes: PathLike | Mapping[str, str] = "states",
    splice: int = 3,
    dimension: int | None = None,
    features: PathLike | Pipeline | None = None,
    output: PathLike | None = None,
    plot: PathLike | None = None,
    utterance_list: PathLike | None = None,
    channel: int | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> "LdaAnalysis":
    """LDA of frames that `model` aligns, or that saved `alignments` name.

    `classes` is "states", "phones", or a map from phones to classes (or its file). The frames are
    the front end's, normalised per speaker and spliced, unless `features` gives a whole pipeline.
    """
    from senone.discriminant.analysis import analyse
    from senone.discriminant.classes import read_class_map
    from senone.discriminant.output import plot_analysis, write_analysis

    acoustic = model.acoustic if model else None
    if features is None:
        front_end = acoustic.pipeline.front_end if acoustic else FrontEnd()
        features = Pipeline(front_end, (Normalise(), Splice(splice, splice)))
    pipeline = features if isinstance(features, Pipeline) else Pipeline.from_toml(features)
    as_given = isinstance(classes, Mapping) or classes in ("states", "phones")
    chosen = cast(str | Mapping[str, str], classes) if as_given else read_class_map(str(classes))
    saved = None if alignments is None else read_states(alignments)
    listed = as_corpus(corpus, utterance_list=utterance_list, channel=channel, need_text=not saved)
    with Workers(jobs, progress) as workers:
        analysis = analyse(listed, pipeline, acoustic, saved, chosen, dimension, workers)
    if output is not None:
        write_analysis(analysis, output)
    if plot is not None:
        plot_analysis(analysis, plot)
    return analysis


@contextmanager
def _one_clip(samples: ArrayLike, rate: int, text: str | None) -> Iterator[tuple[Corpus, Workers]]:
    """A corpus of one, whose only problem becomes the error."""
    clip = Utterance("clip", "speaker", Samples(np.asarray(samples), rate), text, "clip")
    try:
        with Workers(1) as workers:
            yield as_corpus([clip], need_text=text is not None), workers
    except NothingUsableError as error:
        raise SenoneError(f"The clip cannot be used: {error.problems[0].reason}") from None


def _as_lexicon(lexicon: LexiconLike) -> Lexicon | None:
    return lexicon if lexicon is None or isinstance(lexicon, Lexicon) else read_lexicon(lexicon)
