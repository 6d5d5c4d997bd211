import math
from collections import Counter, defaultdict

import numpy as np
import pytest

from senone.errors import SenoneError, UsageError
from senone.ngram.kneser_ney import train_lm, train_lm_from_counts, train_lm_from_ids


def count(lines, order):
    sentences = [("<s>", *line.split(), "</s>") for line in lines]
    return Counter(
        words[start : start + n]
        for words in sentences
        for n in range(1, order + 1)
        for start in range(len(words) - n + 1)
    )


def textbook(lines, order):
    """Chen and Goodman's formulas, on dictionaries."""
    plain = count(lines, order)
    counts = Counter(ngram[1:] for ngram in plain if len(ngram) > 1)
    counts.update({g: c for g, c in plain.items() if len(g) == order or g[0] == "<s>"})
    del counts["<s>",]
    followers, discounts = defaultdict(dict), {}
    for ngram, c in counts.items():
        followers[ngram[:-1]][ngram[-1]] = c
    for length in range(1, order + 1):
        n = Counter(c for ngram, c in counts.items() if len(ngram) == length)
        y = n[1] / (n[1] + 2 * n[2])
        discounts[length] = [
            0,
            1 - 2 * y * n[2] / n[1],
            2 - 3 * y * n[3] / n[2],
            3 - 4 * y * n[4] / n[3],
        ]

    def probability(history, word):
        lower = probability(history[1:], word) if history else 1 / (len(followers[()]) + 1)
        seen, d = followers[history], discounts[len(history) + 1]
        freed, c = sum(d[min(c, 3)] for c in seen.values()), seen.get(word, 0)
        return (c - d[min(c, 3)] + freed * lower) / sum(seen.values())

    return probability


def write_counts(path, counts):
    path.write_text("".join(f"{' '.join(ngram)}\t{c}\n" for ngram, c in counts.items()))
    return path


@pytest.mark.parametrize("order", [1, 2, 4])
def test_agrees_with_the_formulas(sample_text, as_plain, order):
    lines = sample_text(600, words=400)
    trained = train_lm(lines, order)
    assert all(discounts.estimated for discounts in trained.discounts)
    probability, model = textbook(lines, order), as_plain(trained.model)
    assert set(model.ngrams) == {*count(lines, order), ("<unk>",)}
    for ngram, (log_prob, _) in model.ngrams.items():
        if ngram != ("<s>",):
            assert log_prob == pytest.approx(
                math.log10(probability(ngram[:-1], ngram[-1])), abs=2e-6
            )


@pytest.mark.parametrize("order", [1, 2, 3, 8])
@pytest.mark.parametrize("sentences", [1, 3, 150])
def test_every_history_sums_to_one(sample_text, assert_normalised, order, sentences):
    assert_normalised(train_lm(sample_text(sentences), order).model)


def test_one_word_repeated(assert_normalised):
    trained = train_lm(["yes"] * 100, 6)
    assert trained.model.counts == (4, 2, 1)
    assert not any(discounts.estimated for discounts in trained.discounts)
    assert (trained.sentences, trained.words) == (100, 100)
    assert_normalised(trained.model)


def test_a_fixed_vocabulary(assert_normalised, as_plain):
    trained = train_lm(["a b c", "a <UNK>"], 2, vocabulary=["a", "b", "unseen", "</s>"])
    assert trained.model.words == ("<unk>", "a", "b", "unseen", "<s>", "</s>")
    assert trained.unknown_words == 2
    assert ("b", "<unk>") in as_plain(trained.model).ngrams
    assert_normalised(trained.model)


def test_markers_and_blank_lines_change_nothing(tmp_path):
    (tmp_path / "text").write_bytes(b"\xef\xbb\xbf<s> a\tb </s>\r\n\r\n <S> b </S> <s> b  a")
    np.testing.assert_equal(
        vars(train_lm(tmp_path / "text").model), vars(train_lm(["a b", "b", "b a"]).model)
    )


def test_ids_keep_their_meaning(assert_normalised, as_plain):
    tokens, offsets = np.array([2, 0, 2, 2, 0], np.uint8), np.array([0, 3, 3, 5])
    model = train_lm_from_ids(tokens, offsets, ["z", "y", "x"], 7).model
    assert model.words == ("z", "y", "x", "<s>", "</s>")
    assert set(as_plain(model).ngrams) == {*count(["x z x", "", "x z"], 7), ("y",)}
    assert_normalised(model)
    with pytest.raises(UsageError, match="from 0 to 1"):
        train_lm_from_ids(tokens, offsets, ["z", "y"], 2)
    with pytest.raises(UsageError, match="Offsets"):
        train_lm_from_ids(tokens, offsets[:-1], ["z", "y", "x"], 2)


@pytest.mark.parametrize("listed", [(1, 2, 3), (3,), (1, 2, 3, 4)])
def test_count_files_give_the_model_of_their_text(sample_text, tmp_path, listed):
    lines = sample_text(300)
    paths = [
        write_counts(tmp_path / name, {g: c for g, c in count(half, 4).items() if len(g) in listed})
        for name, half in [("first", lines[:100]), ("second", lines[100:])]
    ]
    from_counts, from_text = train_lm_from_counts(paths, 3), train_lm(lines, 3)
    np.testing.assert_equal(vars(from_counts.model), vars(from_text.model))
    assert (from_counts.sentences, from_counts.words) == (300, from_text.words)


@pytest.mark.parametrize("seed", range(5))
def test_count_files_with_gaps_still_sum_to_one(sample_text, assert_normalised, tmp_path, seed):
    random = np.random.default_rng(seed)
    counts = {g: c for g, c in count(sample_text(50), 4).items() if random.random() < 0.3}
    assert_normalised(train_lm_from_counts(write_counts(tmp_path / "counts", counts), 4).model)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1\n\na b\n", "line 3: not an n-gram count"),
        ("a -1\n", "line 1: not an n-gram count"),
        ("7\n", "line 1: not an n-gram count"),
        ("</s> <s> 4\n", "line 1: the n-gram crosses a sentence boundary"),
        ("a 1 " * 100, "line 1: an n-gram of 199 words"),
        ("\n", "holds no counts"),
    ],
)
def test_bad_count_files(tmp_path, text, message):
    (tmp_path / "counts").write_text(text)
    with pytest.raises(SenoneError, match=message):
        train_lm_from_counts(tmp_path / "counts")
