import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from decode.toy_models import (
    SHAPES,
    UNPRUNED,
    WORDS,
    all_sentences,
    exact_scores,
    language_score,
    random_frames,
    random_lm,
    random_model,
    scorer_of,
    spoken,
)

from senone.decode import search
from senone.decode.language import as_language
from senone.decode.recogniser import Recogniser
from senone.decode.settings import Settings
from senone.decode.words import ids_in
from senone.errors import UsageError

CLOSE = {"abs": 0.01}


def recognise(model, lms, frames, settings=UNPRUNED, **options):
    return Recogniser(model, *lms).recognise_frames(frames, scorer_of(model), settings, **options)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", SHAPES)
def test_finds_what_an_exhaustive_search_finds(shape, seed):
    model = random_model(seed, **SHAPES[shape])
    lm = random_lm(seed, 2) if seed % 2 else as_language(WORDS)
    frames = random_frames(model, seed, 14)  # Too few for a fifth word in most shapes.
    found = recognise(model, [lm], frames)
    exact = exact_scores(model, lm, frames, UNPRUNED, [*all_sentences(4), found.words])
    assert found.score == pytest.approx(max(exact.values()), **CLOSE)
    assert found.score == pytest.approx(exact[found.words], **CLOSE)
    assert [model.lexicon.words[i] for i in found.lexicon_words] == list(found.words)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_long_path_has_the_score_of_its_alignment(shape):
    model, lm = random_model(5, **SHAPES[shape]), random_lm(5, 4)
    frames = random_frames(model, 5, 150)
    found = recognise(model, [lm], frames)
    assert len(found.words) > 4
    exact = exact_scores(model, lm, frames, UNPRUNED, [found.words])
    assert found.score == pytest.approx(exact[found.words], **CLOSE)
    assert (np.diff(found.spans.ravel()) >= 0).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_lattice_paths_are_real_and_their_scores_are_apart(shape):
    model, lm = random_model(6, **SHAPES[shape]), random_lm(6, 3)
    frames = random_frames(model, 6, 40)
    found = recognise(model, [lm], frames, lattice=True)
    listed = found.lattice.nbest(8, UNPRUNED)
    exact = exact_scores(model, lm, frames, UNPRUNED, [entry.words for entry in listed])
    assert len(exact) == len(listed) > 2
    assert listed[0].score == pytest.approx(found.score, **CLOSE)
    assert found.score >= recognise(model, [lm], frames).score - 0.01
    assert [entry.score for entry in listed] == sorted((e.score for e in listed), reverse=True)
    for entry in listed:
        assert entry.score <= exact[entry.words] + 0.01
        assert entry.language == pytest.approx(language_score(lm, entry.words), **CLOSE)
    assert np.median([exact[entry.words] - entry.score for entry in listed]) < 0.01


def test_posteriors_sum_to_one_in_every_frame():
    model = random_model(7)
    found = recognise(model, [random_lm(7, 3)], random_frames(model, 7, 60), lattice=True)
    lattice = found.lattice
    posteriors = lattice.posteriors(UNPRUNED)
    starts, stops = (lattice.frames[lattice.links[side]] for side in ("source", "target"))
    covers = (starts <= np.arange(60)[:, None]) & (np.arange(60)[:, None] < stops)
    assert covers @ posteriors == pytest.approx(1)
    for word, span, confidence in zip(found.words, found.spans, found.confidences, strict=True):
        same = lattice.links["word"] == lattice.words.index(word)
        assert confidence == pytest.approx((covers[slice(*span)] @ (posteriors * same)).max())


@pytest.mark.parametrize("seed", range(3))
def test_a_second_model_gives_the_scores(seed):
    model, small, big = random_model(seed), random_lm(seed, 2), random_lm(seed + 10, 3)
    frames = random_frames(model, seed, 14)
    best = max(exact_scores(model, big, frames, UNPRUNED, all_sentences(4)).values())
    wide = replace(UNPRUNED, lattice_beam=40)
    assert recognise(model, [small, big], frames, wide).score == pytest.approx(best, **CLOSE)
    assert recognise(model, [small, None, big], frames, wide).score == pytest.approx(best, **CLOSE)
    lattice = recognise(model, [small], frames, wide, lattice=True).lattice
    rescored = lattice.rescored(big, ids_in(big, lattice.words), wide)
    assert rescored.nbest(1, wide)[0].score == pytest.approx(best, **CLOSE)


def test_a_second_model_cannot_join_a_grammar():
    with pytest.raises(UsageError, match="grammar or a word list"):
        Recogniser(random_model(0), as_language(WORDS), random_lm(0, 2))


@pytest.mark.parametrize("lattice", [False, True])
def test_collecting_and_growing_do_not_change_the_result(monkeypatch, lattice):
    model, lm = random_model(8), random_lm(8, 3)
    frames, settings = random_frames(model, 8, 600), replace(UNPRUNED, beam=60, max_active=10**5)
    roomy = recognise(model, [lm], frames, settings, lattice=lattice)
    monkeypatch.setattr(search, "_MOST_FIRST_ROOM", 16)
    cramped = recognise(model, [lm], frames, settings, lattice=lattice)
    assert (cramped.words, cramped.score) == (roomy.words, roomy.score)
    assert np.array_equal(cramped.spans, roomy.spans)
    assert not lattice or np.array_equal(cramped.lattice.links, roomy.lattice.links)


def test_memory_does_not_grow_with_length():
    model = random_model(9, depth=1)
    recogniser, settings = Recogniser(model, random_lm(9, 3)), replace(UNPRUNED, max_active=200)
    frames, peaks = random_frames(model, 9, 50_000), []
    for length in (100, 5_000, 50_000):
        tracemalloc.start()
        found = recogniser.recognise_frames(frames[:length], scorer_of(model), settings)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 600 * len(found.words)


@pytest.mark.parametrize("shape", SHAPES)
def test_tight_pruning_keeps_a_clear_sentence(shape):
    model, sentence = random_model(3, **SHAPES[shape]), ("abc", "a", "ab", "abc") * 3
    frames = 4 * spoken(model, sentence)
    tight = replace(UNPRUNED, beam=60, max_active=10)
    wanted = recognise(model, [random_lm(3, 3)], frames)
    found = recognise(model, [random_lm(3, 3)], frames, tight)
    assert (found.words, found.score) == (wanted.words, pytest.approx(wanted.score, **CLOSE))


def test_a_word_of_tee_models_alone_does_not_loop():
    model = random_model(0, a=SHAPES["tees"]["b"], **SHAPES["tees"])
    eager = replace(UNPRUNED, word_penalty=-100)
    found = recognise(model, [as_language(WORDS)], random_frames(model, 0, 10), eager)
    assert 0 < len(found.words) <= 10


def test_no_path_is_none():
    model = random_model(0)
    assert recognise(model, [random_lm(0, 2)], random_frames(model, 0, 2)) is None
    impossible = np.full_like(random_frames(model, 0, 30), -np.inf)
    assert recognise(model, [random_lm(0, 2)], impossible) is None


@pytest.mark.parametrize("wrong", [{"beam": 0}, {"lm_weight": np.nan}, {"max_active": -1}])
def test_senseless_settings_are_refused(wrong):
    with pytest.raises(UsageError, match="Give a number from"):
        Settings(**wrong)
