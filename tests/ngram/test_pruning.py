import math

import numpy as np
import pytest

from senone.errors import UsageError
from senone.ngram.arpa import read_arpa
from senone.ngram.kneser_ney import train_lm
from senone.ngram.perplexity import perplexity
from senone.ngram.pruning import prune_lm


def relative_entropy_of_removing(model, ngram):
    """By its definition: a sum over the whole vocabulary."""
    history, words = ngram[:-1], model.predicted
    before = {word: 10 ** model.log10(history, word) for word in words}
    lower = {word: 10 ** model.log10(history[1:], word) for word in words}
    backed_off = [w for w in words if w == ngram[-1] or (*history, w) not in model.ngrams]
    weight = sum(before[w] for w in backed_off) / sum(lower[w] for w in backed_off)
    log_history = sum(
        model.log10(history[:i], "</s>" if word == "<s>" else word)
        for i, word in enumerate(history)
    )
    return 10**log_history * sum(
        before[w] * math.log(before[w] / (weight * lower[w])) for w in backed_off
    )


@pytest.mark.parametrize("threshold", [1e-4, 1e-3])
def test_removes_what_the_definition_says(sample_text, as_plain, threshold):
    model = train_lm(sample_text(60, words=12), 3).model
    full = as_plain(model)
    needed = [
        ngram
        for ngram in full.ngrams
        if len(ngram) == 1 or math.expm1(relative_entropy_of_removing(full, ngram)) >= threshold
    ]
    kept = as_plain(prune_lm(model, threshold=threshold)).ngrams
    assert len(model.words) < len(kept) < len(full.ngrams)
    assert set(kept) == {ngram[:n] for ngram in needed for n in range(1, len(ngram) + 1)}
    assert all(kept[ngram][0] == full.ngrams[ngram][0] for ngram in kept)


def test_sizes_are_exact_and_smaller_models_predict_worse(sample_text, assert_normalised):
    lines = sample_text(300)
    model = train_lm(lines, 5).model
    perplexities = []
    for size in (len(model.words), 100, 500, 2000):
        pruned = prune_lm(model, size=size)
        assert sum(pruned.counts) == size
        assert min(pruned.counts) > 0
        assert_normalised(pruned)
        perplexities.append(perplexity(pruned, lines).perplexity)
    assert perplexities == sorted(perplexities, reverse=True)


def test_removing_nothing_changes_nothing(small_arpa):
    pruned = prune_lm(small_arpa, threshold=0)
    for array, expected in zip(pruned.arrays, read_arpa(small_arpa).arrays, strict=True):
        np.testing.assert_allclose(array, expected, atol=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"size": 5, "threshold": 1}, {"size": 3}, {"threshold": math.nan}]
)
def test_impossible_requests(small_arpa, options):
    with pytest.raises(UsageError):
        prune_lm(small_arpa, **options)
