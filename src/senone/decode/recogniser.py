"""A model and a language model, joined once and then used on any features."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from senone.arrays import F32, I64, batches_of
from senone.decode.network import build_network
from senone.decode.search import Search
from senone.decode.settings import Settings
from senone.decode.words import ids_in, match_words, some_of, words_beyond
from senone.errors import SenoneError
from senone.estimation.workers import Workers
from senone.features.featureset import FeatureSet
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
    spans: I64
    """[words, 2], each one's first frame and the frame after its last"""
    score: float


class Recogniser:
    """It never changes, so threads may share it."""

    def __init__(
        self, model: AcousticModel, lm: BackoffModel, big_lm: BackoffModel | None = None
    ) -> None:
        """The search follows `lm`. With a `big_lm`, that gives each word its probability."""
        self.lm = big_lm or lm
        judge_ids = ids_in(self.lm, lm.words)
        self._words = match_words(model, lm, allowed=judge_ids >= 0)
        self.model = self._words.model
        self.missing_words = self._words.unpronounced
        if not np.diff(self._words.vocabulary.table.word_starts)[:-2].any():
            raise SenoneError(
                "No word of the language model can be recognised: "
                f"{some_of(self.missing_words) or 'it has none to offer'}. "
                "Give a lexicon that writes its words with the model's phones."
            )
        self._spelled = [lm.words[id] for id in self._words.ids.tolist()]
        self.network = build_network(self._words, lm, self.lm, judge_ids)
        self.notes = []

    def recognise(
        self, features: FeatureSet, scorer: Scorer, settings: Settings, workers: Workers
    ) -> Iterator[Recognised | None]:
        search = Search(self.network, scorer, settings, 0.0)
        batches = batches_of(features.offsets, _FRAMES_PER_TASK)
        for results in workers.map(
            lambda batch: [self._one(search, features[u]) for u in batch], batches, "Decoding"
        ):
            yield from results

    def _one(self, search: Search, frames: F32) -> Recognised | None:
        trace = search.run(frames)
        if trace is None:
            return None
        path = trace.best_path()
        words = self.network.entries["word"][path["entry"]]
        spoken = np.flatnonzero(words >= 0)
        return Recognised(
            tuple(self._spelled[word] for word in words[spoken]),
            self._words.lexicon_words[words[spoken]],
            np.column_stack([path["frame"][spoken - 1], path["frame"][spoken]]).astype(np.int64),
            float(path["score"][-1]),
        )
