import re
from dataclasses import replace

import numpy as np
import pytest
from reestimation_checks import assert_same_parameters

import senone
from senone.corpus.layouts import read_corpus
from senone.demo.synthesis import synthesise_corpus
from senone.model.acoustic import load_model
from senone.reestimation.adapt import adapt


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    """A speaker whom the models have not heard, with words that they do not know."""
    return synthesise_corpus(tmp_path_factory.mktemp("stranger"), speakers=1, utterances=16, seed=7)


def test_adapting_helps_on_the_speakers_other_utterances_in_both_passes(either, stranger):
    utterances = read_corpus(stranger.folder).utterances
    adapted = adapt(either, utterances[:10], lexicon=stranger.lexicon)
    assert adapted.after > adapted.before + 0.5

    def fit(model):
        aligned = senone.Model(model).with_lexicon(stranger.lexicon).align_corpus(utterances[10:])
        return np.mean([a.log_likelihood for a in aligned])

    def first_pass(model):
        return replace(model, mixtures=model.first_pass, unadapted=None)

    assert fit(adapted.model) > fit(either)
    assert fit(first_pass(adapted.model)) > fit(first_pass(either))


def test_the_command_reports_held_out_likelihoods(model_file, stranger, tmp_path, cli):
    arguments = "adapt", model_file, stranger.folder, "--lexicon", stranger.lexicon
    result = cli(*arguments, "-o", tmp_path / "m", "--jobs", 1)
    before, after = map(float, re.findall(r"-?\d+\.\d+", result.out))
    assert (result.status, after > before) == (0, True)
    cli(*arguments, "-o", tmp_path / "again", "--jobs", 3)
    assert (tmp_path / "m").read_bytes() == (tmp_path / "again").read_bytes()

    (tmp_path / "one").write_text("speaker1-01\n")
    result = cli(*arguments, "-o", tmp_path / "m", "--list", tmp_path / "one")
    assert (result.status, "stay as they were" in result.err) == (0, True)
    assert_same_parameters(load_model(tmp_path / "m"), load_model(model_file))


def test_fifty_digits_halve_the_errors_on_a_new_speaker(corpora):
    fsdd = corpora / "fsdd"
    everyone = read_corpus(fsdd / "train").utterances
    own = [u for u in everyone if u.speaker == "george"]
    model = senone.train([u for u in everyone if u.speaker != "george"], fsdd / "lexicon.txt")

    def errors(acoustic):
        words = acoustic.lexicon.spellings
        found = senone.Model(acoustic).decode_corpus(own[1::3], words, isolated=True)
        return sum(h.text.lower() != h.utterance.text.lower() for h in found)

    before = errors(model.acoustic)
    assert errors(adapt(model.acoustic, own[::9]).model) <= before / 2
    assert errors(adapt(model.acoustic, own[::90]).model) <= before


def test_speech_that_lacks_many_phones_moves_only_the_means(corpora):
    utterances = read_corpus(corpora / "fsdd" / "train").utterances
    others = [u for u in utterances if u.speaker != "nicolas"][::5]
    model = senone.train(others, corpora / "fsdd" / "lexicon.txt", until="tri").acoustic
    few = [u for u in utterances if u.speaker == "nicolas" and u.text in ("ONE", "TWO")][::3]
    adapted = adapt(model, few).model.mixtures
    assert np.abs(adapted.means - model.mixtures.means).max() > 0.1
    np.testing.assert_allclose(adapted.variances, model.mixtures.variances, rtol=0.02)
