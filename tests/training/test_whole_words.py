from dataclasses import replace

import numpy as np
import pytest

import senone
from senone.features.frontend import FrontEnd
from senone.features.pipeline import Pipeline
from senone.training.recipe import Recipe, Shape, Stage, load_recipe

LEVELS = {"up": [1, 5, 9], "down": [9, 5, 1, -3]}
UNITS = {"default": Shape(3), "down": Shape(4)}


def segments(seed, count=30, lengths=(3, 9)):
    """Each word is a row of levels. Three more dimensions are all 4 or all -4, at random."""
    random, found = np.random.default_rng(seed), []
    for i, word in enumerate([*LEVELS] * count):
        levels = np.repeat(LEVELS[word], random.integers(*lengths, len(LEVELS[word])))
        modes = random.choice([-4, 4], len(levels))
        frames = random.normal(np.column_stack([levels, modes, modes, modes]), 0.5)
        source = senone.FeatureArray(np.float32(frames))
        found.append(senone.Utterance(f"u{i:02}", "s", source, word, f"u{i}"))
    return found


def trained(utterances, *stages):
    recipe = Recipe(Pipeline(FrontEnd()), stages, UNITS, whole_words=True)
    return senone.train(utterances, recipe=recipe).acoustic


def test_segments_start_from_an_even_division():
    utterances = segments(0, lengths=(4, 5))
    model = trained(utterances, Stage("first", "segments", []))
    frames = np.array([u.source.frames for u in utterances if u.text == "down"])
    own = model.mixtures.starts[model.hmms.senones_of(model.hmms.index["down"])]
    expected = frames.reshape(-1, 4, 4, 4).mean(axis=(0, 2))
    np.testing.assert_allclose(model.mixtures.means[own], expected, atol=1e-5)


def test_kmeans_and_single_model_training_recover_the_words():
    passes = ["viterbi*4", "baum-welch*4"]
    model = trained(
        segments(0),
        Stage("first", "segments", ["viterbi*4"], pauses=False, gaussians=1),
        Stage("second", "previous", passes, pauses=False, initialise="kmeans", gaussians=18),
    )
    hmms, mixtures = model.hmms, model.mixtures
    assert not mixtures.senone_occupancies[hmms.senones_of(hmms.index["sil"])].any()
    for word, levels in LEVELS.items():
        for level, state in zip(levels, hmms.senones_of(hmms.index[word]), strict=True):
            means = mixtures.means[mixtures.owners == state]
            expected = [[level, -4, -4, -4], [level, 4, 4, 4]]
            np.testing.assert_allclose(means[np.argsort(means[:, 1])], expected, atol=0.3)


@pytest.mark.parametrize("name", ["words", "segments"])
def test_the_shipped_recipes_tell_words_apart(name):
    recipe = replace(load_recipe(name), features=Pipeline(FrontEnd()))
    model = senone.train(segments(0), recipe=replace(recipe, units=recipe.units | UNITS))
    assert model.info()["phones"] == ["sil", "spn", "down", "up"]
    found = model.decode_corpus(segments(1), list(LEVELS), isolated=True)
    assert [h.text for h in found] == [*LEVELS] * 30


def test_whole_words_recognise_digits(corpora):
    model = senone.train(corpora / "fsdd" / "train", recipe="words")
    words = model.acoustic.lexicon.spellings
    found = model.decode_corpus(corpora / "fsdd" / "test", words, isolated=True)
    assert len(found) == 300
    assert sum(h.text.lower() != h.utterance.text.lower() for h in found) <= 3
