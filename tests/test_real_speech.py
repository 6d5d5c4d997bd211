"""The default recipe on real corpora, against references that other people made."""

import numpy as np
import pytest

import senone


def trained(corpora, name, **options):
    model = senone.train(corpora / name / "train", corpora / name / "lexicon.txt", **options)
    assert not model.problems
    return model


def word_error(model, corpus, lm):
    hypotheses = {h.utterance.id: h.text for h in model.decode_corpus(corpus, lm)}
    return senone.score(corpus, hypotheses).wer


@pytest.mark.parametrize("stage", ["tri", "sat"])
def test_syllable_onsets_in_emodb_are_near_the_corpus_authors(corpora, stage):
    lines = map(str.split, (corpora / "emodb" / "onsets.tsv").read_text().splitlines())
    onsets = {name: np.array(times, float) for name, *times in lines}
    aligned = trained(corpora, "emodb", until=stage).align_corpus(corpora / "emodb" / "train")
    errors = [[w.start for w in a.words if w.label] - onsets[a.utterance.id] for a in aligned]
    assert len(errors) == len(onsets)
    assert np.abs(np.concatenate(errors)).mean() < 0.025


def test_digits_are_recognised(corpora):
    model = trained(corpora, "fsdd")
    assert word_error(model, corpora / "fsdd" / "test", model.acoustic.lexicon.spellings) <= 2


def test_spelled_words_are_recognised(corpora):
    an4 = corpora / "an4"
    assert word_error(trained(corpora, "an4"), an4 / "test", an4 / "lm.arpa") < 8


def test_read_english_is_aligned_and_recognised(corpora):
    libri, model = corpora / "libri", trained(corpora, "libri")
    assert not model.align_corpus(libri / "dev").problems
    assert word_error(model, libri / "dev", libri / "small.arpa") < 27
