"""A model and a language model, joined once and then used on any features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from senone.arrays import F32, F64, I32, I64, Array, batches_of
from senone.decode.automaton import is_grammar
from senone.decode.lattice import NO_WORD, Lattice
from senone.decode.network import build_network
from senone.decode.search import search
from senone.decode.settings import Settings
from senone.decode.words import ids_in, match_words, some_of, words_beyond
from senone.errors import SenoneError, UsageError
from senone.estimation.workers import Workers
from senone.features.featureset import FeatureSet, as_frames
from senone.gmm.scoring import Scorer
from senone.model.acoustic import AcousticModel
from senone.ngram.model import BackoffModel

_FRAMES_PER_TASK = 500


@dataclass(frozen=True, eq=False)
class Recognised:
    """The best path through one utterance."""

    words: tuple[str, ...]
    """As the language model spells them"""
    lexicon_words: I64
    """[words], into the lexicon of `Recogniser.model`"""
    spans: I32
    """[words, 2], each one's first frame and the frame after its last"""
    score: float
    lattice: Lattice | None = None
    confidences: F64 | None = None
    """[words], if there is a lattice"""


class Recogniser:
    """It never changes, so threads may share it."""

    def __init__(
        self,
        model: AcousticModel,
        lm: BackoffModel,
        big_lm: BackoffModel | None = None,
        rescoring_lm: BackoffModel | None = None,
    ) -> None:
        """The search follows `lm`, and a `big_lm` gives each word its probability as it ends.

        A `rescoring_lm` replaces the language scores in each utterance's lattice afterwards.
        """
        judge = big_lm or lm
        if (big_lm or rescoring_lm) and (is_grammar(lm) or is_grammar(judge)):
            raise UsageError(
                "A second language model cannot be combined with a grammar or a word list. "
                "Give ARPA models, or the grammar or list alone."
            )
        self._last_lm = rescoring_lm or judge
        self._needs_lattice = self._last_lm is not lm
        judge_ids, last_ids = ids_in(judge, lm.words), ids_in(self._last_lm, lm.words)
        words = match_words(model, lm, allowed=(judge_ids >= 0) & (last_ids >= 0))
        if not np.diff(words.vocabulary.table.word_starts)[:-2].any():
            raise SenoneError(
                "No word of the language model can be recognised: "
                + (
                    f"{some_of(words.unpronounced)}. "
                    "Give a lexicon that writes its words with the model's phones."
                    if words.unpronounced
                    else "it has none, or none in common with the second one. Give another."
                )
            )
        self.model = words.model
        """With any words that it has spelled out"""
        self.words = tuple(lm.words[id] for id in words.ids.tolist())
        """What the words of lattices count in"""
        self.lexicon_words = words.lexicon_words
        """[words], into `model.lexicon`"""
        self.missing_words = words.unpronounced
        """The language model's words that have no usable pronunciation, likeliest first"""
        self.notes = tuple(_notes(self.missing_words, lm, [big_lm, rescoring_lm]))
        """What the user should know about the vocabulary"""
        self._last_ids = last_ids[words.ids]
        self._network = build_network(words, lm, judge, judge_ids)

    def recognise(
        self,
        features: FeatureSet,
        scorer: Scorer | Callable[[int], Scorer],
        settings: Settings,
        workers: Workers,
        *,
        lattices: bool = False,
        label: str | None = "Decoding",
    ) -> Iterator[Recognised | None]:
        """Each utterance's result, in order; None if no path fits it.

        `scorer` may be any for the model's tying, or a function that gives one for each speaker.
        """

        def one(u: int) -> Recognised | None:
            own = scorer(int(features.speakers[u])) if callable(scorer) else scorer
            return self.recognise_frames(features[u], own, settings, lattice=lattices)

        batches = batches_of(features.offsets, _FRAMES_PER_TASK)
        for results in workers.map(lambda batch: list(map(one, batch)), batches, label):
            yield from results

    def recognise_frames(
        self, frames: F32, scorer: Scorer, settings: Settings, *, lattice: bool = False
    ) -> Recognised | None:
        """Like `recognise`, for the [frames, dimension] features of one utterance."""
        senones, columns = len(scorer.starts) - 1, scorer.coefficients.shape[1] // 2
        if senones != self.model.hmms.tying.senone_count or frames.shape[1] != (columns or senones):
            raise ValueError("the scorer does not fit the model's tying, or the features")
        linked = lattice or self._needs_lattice
        trace = search(self._network, scorer, as_frames(frames), settings, linked)
        if trace is None:
            return None
        if not linked:
            path = trace.best_path()
            words = self._network.entries["word"][path["entry"][1:]]
            return self._result(words, path["frame"], path["score"][-1])
        graph = trace.graph(self.words).rescored(self._last_lm, self._last_ids, settings)
        if graph is None:
            return None
        best = graph.best_path(settings)
        words, nodes = graph.links["word"][best], np.append(0, graph.links["target"][best])
        extras = (graph, graph.confidences(best[words != NO_WORD], settings)) if lattice else ()
        return self._result(words, graph.frames[nodes], graph.scores(settings)[best].sum(), *extras)

    def _result(
        self,
        words: Array,
        bounds: Array,
        score: float,
        lattice: Lattice | None = None,
        confidences: F64 | None = None,
    ) -> Recognised:
        """Word i, which may be none, spans the frames `bounds[i]:bounds[i + 1]`."""
        spoken = np.flatnonzero(words != NO_WORD)
        return Recognised(
            tuple(self.words[word] for word in words[spoken].tolist()),
            self.lexicon_words[words[spoken]],
            np.column_stack([bounds[spoken], bounds[spoken + 1]]),
            float(score),
            lattice,
            confidences,
        )


def _notes(
    missing: tuple[str, ...], lm: BackoffModel, others: list[BackoffModel | None]
) -> Iterator[str]:
    if missing:
        yield (
            f"{len(missing):,} word(s) of the language model cannot be recognised, because the "
            f"lexicon lacks them or the model lacks their phones: {some_of(missing)}"
        )
    for name, other in zip(("big", "rescoring"), others, strict=True):
        if other and (words := words_beyond(other, lm)):
            yield (
                f"{len(words):,} word(s) of the {name} language model cannot be recognised, "
                f"because the one that is searched lacks them: {some_of(words)}"
            )
        if other and (words := words_beyond(lm, other)):
            yield (
                f"{len(words):,} word(s) are not in the {name} language model, and count as "
                f"its <unk> or, if it has none, cannot be recognised: {some_of(words)}"
            )
