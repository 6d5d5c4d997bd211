import random

import numpy as np
import pytest

from senone.ngram.arpa import read_arpa


def test_scores_worked_by_hand(small_arpa, log10_scores):
    scores = log10_scores(read_arpa(small_arpa), ["ja", "nö", "ja", "ja", "</s>"])
    np.testing.assert_allclose(scores, [-0.1, -0.05, -0.3, -0.25 - 0.3, -0.25 - 0.6], rtol=1e-6)


def test_only_histories_that_matter_are_states(small_arpa):
    model = read_arpa(small_arpa)
    arrays = model.arrays
    # The empty history, `<s>`, `ja`, `nö` and `<s> ja`.
    assert arrays.first_arc.tolist() == [0, 4, 5, 6, 7, 8]
    assert arrays.backoff_state.tolist() == [0, 0, 0, 0, 2]
    assert arrays.word.tolist() == [0, 1, 2, 3, 2, 3, 1, 3]
    assert arrays.next_state.tolist() == [1, 0, 2, 3, 4, 3, 0, 3]
    assert (model.order, model.start_state, model.end_word) == (3, 1, 1)


@pytest.mark.parametrize("seed", range(30))
def test_unsorted_ngrams_without_their_prefixes_or_suffixes(seed, plain, log10_scores, tmp_path):
    rng = random.Random(seed)
    words = ["a", "b", "c"]
    ngrams = [(word,) for word in rng.sample([*words, "<s>", "</s>"], 5)]
    for order in range(2, 2 + seed % 6):
        ngrams += [
            (rng.choice([*words, "<s>"]), *rng.choices(words, k=order - 1))
            for _ in range(rng.randrange(3 * order))
        ]
    expected = plain({n: (-3 * rng.random(), rng.choice([0, rng.uniform(-2, 1)])) for n in ngrams})
    model = read_arpa(expected.write(tmp_path / "lm.arpa"))
    for _ in range(30):
        sentence = [*rng.choices(words, k=12), "</s>"]
        wanted = [expected.log10(["<s>", *sentence[:i]], word) for i, word in enumerate(sentence)]
        np.testing.assert_allclose(log10_scores(model, sentence), wanted, atol=1e-5)


def test_a_word_id_out_of_range_is_refused(small_arpa):
    with pytest.raises(ValueError, match="word id 4"):
        read_arpa(small_arpa).score_sequences(np.array([4]), np.array([0, 1]))
