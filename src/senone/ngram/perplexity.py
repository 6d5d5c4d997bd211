"""How well a model predicts a text."""

from dataclasses import dataclass

import numpy as np

from senone.files import PathLike
from senone.ngram.cache import as_model
from senone.ngram.model import LN_10, UNKNOWN, BackoffModel, find_marker
from senone.ngram.text import Splitter, Text, read_sentences, with_boundaries

_UNKNOWN_LISTED = 20
_LARGEST_EXPONENT = 700


@dataclass(frozen=True)
class Perplexity:
    perplexity: float
    """Over the known words and the ends of sentences."""
    perplexity_with_unknown: float | None
    """With unknown words scored as `<unk>`; None if the model has no such word."""
    log10_prob: float
    """Of the known words and the ends of sentences."""
    sentences: int
    words: int
    unknown_words: int
    commonest_unknown: tuple[tuple[str, int], ...]
    """Words and their counts."""


def perplexity(
    model: BackoffModel | PathLike, text: Text, *, split: Splitter | None = None
) -> Perplexity:
    """Score each sentence between `<s>` and `</s>`.

    Args:
        text: a file with a sentence a line, or an iterable of sentences (`str`) and files (`Path`).
        split: cuts a line into words. If it respells them, the model's are respelled to match.
    """
    model = as_model(model)
    sentences = read_sentences(text, split)
    ids = _word_ids(model, split)
    unknown_id = find_marker(model.words, UNKNOWN)
    stand_in = -1 if unknown_id is None else unknown_id
    known = np.array([ids.get(word, stand_in) for word in sentences.words], np.int32)
    tokens, offsets = with_boundaries(
        known[sentences.tokens], sentences.offsets, start=None, end=model.end_word
    )
    scores = model.score_sequences(tokens, offsets).astype(float)
    known_scores = scores[tokens != stand_in]
    unknown = np.bincount(sentences.tokens) * (known == stand_in)
    commonest = np.argsort(-unknown, kind="stable")[:_UNKNOWN_LISTED]
    return Perplexity(
        perplexity=_of_mean(known_scores.mean()),
        perplexity_with_unknown=None if unknown_id is None else _of_mean(scores.mean()),
        log10_prob=float(known_scores.sum()) / LN_10,
        sentences=len(offsets) - 1,
        words=len(sentences.tokens),
        unknown_words=int(unknown.sum()),
        commonest_unknown=tuple(
            (sentences.words[word], int(unknown[word])) for word in commonest if unknown[word]
        ),
    )


def _of_mean(log_prob: float) -> float:
    return float(np.exp(min(-log_prob, _LARGEST_EXPONENT)))


def _word_ids(model: BackoffModel, split: Splitter | None) -> dict[str, int]:
    """Where several words are respelled alike, the likeliest has the spelling."""
    if split is None:
        return {word: id for id, word in enumerate(model.words)}
    rising = np.argsort(model.arrays.log_prob[: len(model.words)], kind="stable").tolist()
    return {parts[0]: id for id in rising if len(parts := split(model.words[id])) == 1}
