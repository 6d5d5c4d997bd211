"""Utterances' text as words that a model can search through."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from senone.arrays import F64, I64, Array, Bool, offsets_of, owners_of
from senone.corpus.lexicon import Lexicon
from senone.corpus.text import Token, is_tag, tokenize
from senone.errors import Problem
from senone.features.featureset import FeatureSet
from senone.hmm.graph import Slots
from senone.hmm.topology import fewest_frames
from senone.model.acoustic import AcousticModel
from senone.model.vocabulary import Vocabulary, phone_units, vocabulary_of

_EDGE_SILENCE_PROBABILITY = 0.5


@dataclass(frozen=True, eq=False)
class Transcripts:
    tokens: list[list[Token]]
    offsets: I64
    """[utterances + 1], into `words`"""
    words: I64
    """Each token's word in `vocabulary`; spoken noise if it is unknown"""
    vocabulary: Vocabulary
    unknown_words: Counter[str]
    pauses: bool = True
    """Whether silence may stand around the words."""

    def slots(self) -> Slots:
        """Silence, word, silence, ... word, silence: token i of an utterance has slot 2i + 1."""
        if not self.pauses:
            certain = np.zeros(len(self.words))
            return Slots(self.offsets, self.words, certain, certain - np.inf)
        counts, vocabulary = np.diff(self.offsets), self.vocabulary
        offsets = offsets_of(2 * counts + 1)
        spoken = 2 * np.arange(len(self.words)) + owners_of(self.offsets) + 1
        words = np.full(offsets[-1], vocabulary.silence_word)
        words[spoken] = self.words
        taken = np.ones(offsets[-1])
        taken[spoken + 1] = vocabulary.pause_probabilities[self.words]
        taken[offsets[:-1]] = taken[offsets[1:] - 1] = _EDGE_SILENCE_PROBABILITY
        taken[offsets[:-1][counts == 0]] = 1
        with np.errstate(divide="ignore"):
            return Slots(offsets, words, np.log(taken), np.log1p(-taken))


def tokens_for(lexicon: Lexicon | None, features: FeatureSet) -> list[list[Token]]:
    known = None if lexicon is None or lexicon.graphemic else lexicon.index
    return [tokenize(utterance.text or "", known) for utterance in features.utterances]


def spelling_out(model: AcousticModel, tokens: list[list[Token]]) -> AcousticModel:
    """A model of letters also knows every new word that is written with those letters."""
    if not model.lexicon.graphemic:
        return model
    new = Lexicon.from_spelling(
        t.word for row in tokens for t in row if t.word not in model.lexicon
    )
    entries = [
        (word, letters, 1.0)
        for word in new.words
        for letters, _ in new.pronunciations(word)
        if all(letter in model.hmms.index for letter in letters)
    ]
    if not entries:
        return model
    return replace(model, lexicon=model.lexicon.extended(Lexicon.from_entries(entries)))


def transcribe(model: AcousticModel, tokens: list[list[Token]]) -> Transcripts:
    index = model.lexicon.index
    flat = [token.word for row in tokens for token in row]
    places = np.fromiter((index.get(word, -1) for word in flat), np.int64, len(flat))
    used = np.flatnonzero(np.bincount(places + 1)[1:])
    vocabulary = vocabulary_of(model, used)
    words = np.where(places < 0, vocabulary.noise_word, np.searchsorted(used, places))
    unknown = Counter(flat[i] for i in np.flatnonzero(places < 0) if not is_tag(flat[i]))
    return Transcripts(tokens, offsets_of(list(map(len, tokens))), words, vocabulary, unknown)


def check_alignable(
    model: AcousticModel, transcripts: Transcripts, features: FeatureSet
) -> tuple[Bool, list[Problem]]:
    """Which utterances have a path through their words, and why the others have none."""
    needs = _fewest_frames(model, transcripts.vocabulary)[transcripts.words]
    needed = np.bincount(owners_of(transcripts.offsets), needs, len(features))
    silence = _unit_frames(model)[model.hmms.index[model.silence]]
    needed = np.where(np.diff(transcripts.offsets) > 0, needed, silence)
    alignable = needed <= np.diff(features.offsets)
    problems = []
    for u in np.flatnonzero(~alignable).tolist():
        tokens = transcripts.tokens[u]
        if needed[u] == np.inf:
            token = tokens[needs[transcripts.offsets[u] : transcripts.offsets[u + 1]].argmax()]
            reason = _lacking_phone(model, token)
        else:
            reason = (
                f"too short for its transcript: {features.durations[u]:.2f} s give "
                f"{len(features[u])} frames, and its {len(tokens)} word(s) need {needed[u]:.0f}. "
                "Check that the transcript is this recording's, and that no speech was cut off."
            )
        problems.append(features.utterances[u].problem(reason))
    return alignable, problems


def _unit_frames(model: AcousticModel) -> Array:
    return np.array([fewest_frames(matrix) for matrix in model.hmms.topologies()], np.float64)


def _fewest_frames(model: AcousticModel, vocabulary: Vocabulary) -> F64:
    """[words]; infinite for a word with no pronunciation."""
    table = vocabulary.table
    unit_frames = np.where(model.hmms.tee_probabilities > 0, 0, _unit_frames(model))
    fewest = np.full(len(table.word_starts) - 1, np.inf)
    lengths = np.add.reduceat(unit_frames[table.units], table.unit_starts[:-1])
    np.minimum.at(fewest, owners_of(table.word_starts), lengths)
    return fewest


def _lacking_phone(model: AcousticModel, token: Token) -> str:
    units = dict(zip(model.lexicon.phones, phone_units(model), strict=True))
    phones, _ = model.lexicon.pronunciations(token.word)[0]
    lacking = next(phone for phone in phones if units[phone] < 0)
    return (
        f"the lexicon gives the word {token.typed!r} the phone {lacking!r}, which the model lacks. "
        "Write the word with the model's phones (`senone info` lists them), or train a new model."
    )


def unknown_words_note(counts: Counter[str]) -> str:
    commonest = ", ".join(f"{word} ({count})" for word, count in counts.most_common(10))
    return (
        f"{len(counts):,} word(s), spoken {counts.total():,} time(s), are not in the lexicon and "
        f"count as spoken noise: {commonest}{', ...' if len(counts) > 10 else ''}"
    )
