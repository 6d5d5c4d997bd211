"""A plain dictionary model and a plain ARPA writer, to check the arrays against."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

from senone.ngram.arpa import write_arpa

SMALL_ARPA = """\
\\data\\
ngram 1=4
ngram 2=3
ngram 3=1

\\1-grams:
-99\t<s>\t-0.5
-0.6\t</s>
-0.3\tja\t-0.25
-0.7\tnö\t0

\\2-grams:
-0.1\t<s> ja\t-0.125
-0.4\tja nö
-0.2\tnö </s>

\\3-grams:
-0.05\t<s> ja nö

\\end\\
"""


@dataclass
class PlainModel:
    """Maps a tuple of words to its log10 probability and back-off weight."""

    ngrams: dict

    @classmethod
    def read(cls, path):
        rows = [line.split("\t") for line in path.read_text("utf-8").splitlines() if "\t" in line]
        return cls({tuple(r[1].split()): (float(r[0]), float((*r, 0)[2])) for r in rows})

    @property
    def order(self):
        return max(map(len, self.ngrams))

    @property
    def predicted(self):
        return [ngram[0] for ngram in self.ngrams if len(ngram) == 1 and ngram != ("<s>",)]

    def log10(self, history, word):
        history = tuple(history)[max(len(history) - self.order + 1, 0) :]
        if (*history, word) in self.ngrams:
            return self.ngrams[*history, word][0]
        return self.ngrams.get(history, (0, 0))[1] + self.log10(history[1:], word)

    def write(self, path):
        orders = range(1, self.order + 1)
        lines = ["\\data\\"]
        lines += [f"ngram {n}={sum(len(ngram) == n for ngram in self.ngrams)}" for n in orders]
        for n in orders:
            lines.append(f"\\{n}-grams:")
            lines += [
                f"{prob}\t{' '.join(ngram)}\t{weight}"
                for ngram, (prob, weight) in self.ngrams.items()
                if len(ngram) == n
            ]
        path.write_text("\n".join([*lines, "\\end\\\n"]), "utf-8")
        return path


@pytest.fixture
def plain():
    return PlainModel


@pytest.fixture
def as_plain(tmp_path):
    def convert(model):
        write_arpa(model, tmp_path / "plain.arpa")
        return PlainModel.read(tmp_path / "plain.arpa")

    return convert


@pytest.fixture
def small_arpa(tmp_path):
    path = tmp_path / "small.arpa"
    path.write_text(SMALL_ARPA, "utf-8")
    return path


@pytest.fixture
def log10_scores():
    """The score of each word of a sentence, after `<s>`."""

    def score(model, words):
        ids = np.array([model.words.index(word) for word in words])
        return model.score_sequences(ids, np.array([0, len(ids)])) / math.log(10)

    return score


@pytest.fixture
def assert_normalised():
    def check(model):
        states, size = len(model.arrays.backoff), len(model.words)
        scores = model.score_sequences(
            np.tile(np.arange(size), states),
            np.arange(states * size + 1),
            np.repeat(np.arange(states), size),
        )
        np.testing.assert_allclose(np.exp(scores).reshape(states, size).sum(1), 1, atol=1e-4)

    return check


@pytest.fixture
def sample_text():
    """Sentences from a Markov chain over words of very different frequency."""

    def sample(sentences, words=40, seed=0):
        chain = np.random.default_rng(0).dirichlet(2 / np.arange(1, words + 1), words).cumsum(1)
        random = np.random.default_rng(seed)
        lines = []
        for _ in range(sentences):
            sentence = [0]
            for draw in random.random(random.integers(1, 12)):
                sentence.append(int(np.searchsorted(chain[sentence[-1]], draw)))
            lines.append(" ".join(f"w{word}" for word in sentence[1:]))
        return lines

    return sample
