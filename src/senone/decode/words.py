"""The words of a language model, matched with their pronunciations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from senone.arrays import I32, I64, Array, Bool
from senone.corpus.text import Token, normalise
from senone.model.acoustic import AcousticModel
from senone.model.transcripts import spelling_out
from senone.model.vocabulary import Vocabulary, vocabulary_of
from senone.ngram.model import END, START, UNKNOWN, BackoffModel, find_marker

_MARKERS = (START, END, UNKNOWN)
_WORDS_SHOWN = 10
_TIE_BREAK = 0.01


@dataclass(frozen=True, eq=False)
class Words:
    """What can be recognised. Word i of `vocabulary` is word `ids[i]` of the language model."""

    model: AcousticModel
    """With the words that it has spelled out, if it is a model of letters"""
    vocabulary: Vocabulary
    ids: I64
    lexicon_words: I64
    """[words], into `model.lexicon`"""
    unpronounced: tuple[str, ...]
    """Words that the lexicon lacks, or writes with phones that the model lacks; likeliest first"""


def match_words(model: AcousticModel, language: BackoffModel, allowed: Bool) -> Words:
    """`allowed` marks the language model's words that are to be considered."""
    keys = _keys(language.words)
    wanted = allowed & np.array([key not in _MARKERS for key in keys])
    if model.lexicon.graphemic:
        model = spelling_out(model, [[Token(keys[i], keys[i]) for i in np.flatnonzero(wanted)]])
    index = model.lexicon.index
    places = np.fromiter((index.get(key, -1) for key in keys), np.int64, len(keys))
    ids = np.flatnonzero(wanted & (places >= 0))
    vocabulary = vocabulary_of(model, places[ids])
    uses = np.append(model.word_uses, 0)[places[ids].clip(max=len(model.word_uses))]
    _settle_homophones(vocabulary, uses, language.arrays.log_prob[ids])
    wanted[ids[np.diff(vocabulary.table.word_starts)[: len(ids)] > 0]] = False
    lacking = np.flatnonzero(wanted)
    lacking = lacking[np.argsort(-language.arrays.log_prob[lacking], kind="stable")]
    return Words(
        model, vocabulary, ids, places[ids], tuple(language.words[i] for i in lacking.tolist())
    )


def _settle_homophones(vocabulary: Vocabulary, uses: Array, unigrams: Array) -> None:
    """Of words that sound alike and that the language model rates alike, favour the commonest.

    Otherwise their chances of a pause would decide, which may always pick the rarest.
    """
    table, pauses = vocabulary.table, vocabulary.pause_probabilities
    rivals = np.flatnonzero(np.isin(unigrams, unigrams[uses > 0]))
    rivals = rivals[np.argsort(-uses[rivals], kind="stable")]
    bounds = table.unit_starts[table.word_starts].tolist()
    commonest: dict[tuple[float, bytes], int] = {}
    for word, unigram in zip(rivals.tolist(), unigrams[rivals].tolist(), strict=True):
        sound = table.units[bounds[word] : bounds[word + 1]].tobytes()
        if (winner := commonest.setdefault((unigram, sound), word)) != word:
            pauses[word] = pauses[winner]
            table.log_weights[table.word_starts[word] : table.word_starts[word + 1]] -= _TIE_BREAK


def is_marker(word: str) -> bool:
    return normalise(word) in _MARKERS


def ids_in(language: BackoffModel, words: Sequence[str]) -> I32:
    """Each word's id: as spelled, else in another case, else that of `<unk>`, else -1."""
    if words == language.words:
        return np.arange(len(words), dtype=np.int32)
    exact = {word: id for id, word in enumerate(language.words)}
    loose = {key: id for id, key in enumerate(_keys(language.words))}
    unknown = find_marker(language.words, UNKNOWN)
    otherwise = -1 if unknown is None else unknown
    pairs = zip(words, _keys(words), strict=True)
    return np.array([exact.get(word, loose.get(key, otherwise)) for word, key in pairs], np.int32)


def words_beyond(language: BackoffModel, other: BackoffModel) -> list[str]:
    """The words of `language` that `other` lacks."""
    if language.words == other.words:
        return []
    known = {*_keys(other.words), *_MARKERS}
    pairs = zip(language.words, _keys(language.words), strict=True)
    return [word for word, key in pairs if key not in known]


def some_of(words: Sequence[str]) -> str:
    return ", ".join(words[:_WORDS_SHOWN]) + (", ..." if len(words) > _WORDS_SHOWN else "")


def _keys(words: Sequence[str]) -> list[str]:
    return normalise("\n".join(words)).split("\n")
