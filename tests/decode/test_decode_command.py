from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from decode.toy_models import WORDS, random_lm, random_model, spoken

import senone
from senone.align.times import Clock
from senone.corpus.utterance import FeatureArray, Utterance
from senone.decode.decoder import decode
from senone.decode.errorrates import score
from senone.decode.language import as_language
from senone.decode.lattice import LINK, Lattice
from senone.decode.recogniser import Recogniser
from senone.decode.settings import Settings
from senone.decode.tuning import tune_on_lattices
from senone.decode.writers import write_slf
from senone.gmm.scoring import ready_scores
from senone.model.acoustic import save_model
from senone.ngram.arpa import write_arpa

SAID = {"u1": "abc a ab", "u2": "ab ab abc a", "u3": "abc abc"}
LIGHT = "--lm-weight", 2, "--word-penalty", 2


@pytest.fixture
def toy(tmp_path, cli):
    """A model, a corpus of its features with no transcripts, and a way to decode it."""
    model, corpus, output = random_model(1), tmp_path / "corpus", tmp_path / "hyp.txt"
    save_model(model, tmp_path / "model")
    write_arpa(random_lm(1, 3), tmp_path / "lm.arpa")
    corpus.mkdir()
    for id, text in SAID.items():
        np.save(corpus / f"{id}.npy", spoken(model, text.split()))

    def run(*options, lm=tmp_path / "lm.arpa"):
        result = cli("decode", tmp_path / "model", corpus, "--lm", lm, "-o", output, *options)
        lines = output.read_text().splitlines() if output.exists() else []
        result.heard = {line.split()[0]: " ".join(line.split()[1:]) for line in lines}
        return result

    return SimpleNamespace(model=model, corpus=corpus, run=run)


@pytest.mark.parametrize("jobs", [1, 3])
def test_decodes_recordings_without_transcripts(toy, jobs):
    result = toy.run(*LIGHT, "--jobs", jobs)
    assert (result.status, result.out, result.heard) == (0, "", SAID)


def test_every_input_is_decoded_or_listed(toy):
    (toy.corpus / "broken.npy").write_text("no array")
    np.save(toy.corpus / "short.npy", spoken(toy.model, ["a"])[:2])
    result = toy.run(*LIGHT)
    assert (result.status, result.heard) == (3, SAID)
    assert "broken.npy" in result.err
    assert "short.npy: nothing that the language model allows fits it" in result.err


def test_nothing_usable_writes_nothing(toy, tmp_path):
    (tmp_path / "long.txt").write_text("abc " * 20)
    result = toy.run("--isolated", lm=tmp_path / "long.txt")
    assert result.status == 1
    assert result.err.count("fits it") == len(SAID)
    assert not (tmp_path / "hyp.txt").exists()


def test_missing_words_are_reported_and_a_lexicon_adds_them(toy, tmp_path):
    (tmp_path / "words").write_text("A\nAb\nNEW\n")
    (tmp_path / "lexicon").write_text("new a b c\nnew a c p\n")
    (tmp_path / "ids").write_text("u1\n")
    assert "lacks their phones: NEW" in toy.run(lm=tmp_path / "words").err
    options = "--lexicon", tmp_path / "lexicon", "--list", tmp_path / "ids"
    assert toy.run(*LIGHT, *options, lm=tmp_path / "words").heard == {"u1": "NEW A Ab"}
    (tmp_path / "words").write_text("other\n")
    assert "No word of the language model" in toy.run(lm=tmp_path / "words").err


def test_a_model_of_letters_spells_out_new_words():
    model = random_model(1)
    letters = replace(model, lexicon=replace(model.lexicon, graphemic=True))
    recogniser = Recogniser(letters, as_language(["Bac", "xyz"]))
    assert (recogniser.words, recogniser.missing_words) == (("Bac",), ("xyz",))
    assert recogniser.model.lexicon.words[recogniser.lexicon_words[0]] == "bac"


def test_ctm_nbest_and_lattices_agree_with_the_hypotheses(toy, tmp_path):
    ctm, nbest, folder = tmp_path / "ctm", tmp_path / "nbest", tmp_path / "lattices"
    files = "--ctm", ctm, "--nbest", nbest, "--nbest-size", 3, "--lattices", folder
    assert toy.run(*LIGHT, *files).heard == SAID
    header, *rows = (line.split("\t") for line in nbest.read_text().splitlines())
    assert header == ["utterance", "rank", "score", "acoustic", "language", "words"]
    assert {row[0]: row[5] for row in rows if row[1] == "1"} == SAID
    assert max(int(row[1]) for row in rows) == 3

    words = [line.split() for line in ctm.read_text().splitlines() if line.startswith("u1 1 ")]
    assert [word[4] for word in words] == SAID["u1"].split()
    assert all(float(word[5]) > 0.9 for word in words)
    bounds = [(float(word[2]), float(word[2]) + float(word[3])) for word in words]
    assert (np.diff(np.ravel(bounds).round(4)) >= 0).all()

    lines = (folder / "u1.slf").read_text().splitlines()
    fields = [dict(field.split("=") for field in line.split()) for line in lines]
    links = [f for f in fields if "J" in f]
    assert (sum("I" in f for f in fields), len(links)) == (int(fields[3]["N"]), int(fields[3]["L"]))
    best = {"0": 0.0}
    for link in links:
        total = best[link["S"]] + float(link["a"]) + 2 * (float(link["l"]) + float(link["r"]))
        total += float(fields[2]["wdpenalty"]) * (link["W"] != "!NULL")
        best[link["E"]] = max(best.get(link["E"], -np.inf), total)
    assert best[links[-1]["E"]] == pytest.approx(float(rows[0][2]), abs=0.02)


def test_a_lattice_file_stays_in_its_folder_and_escapes_quotes(toy, tmp_path):
    frames, model = spoken(toy.model, ["a"]), toy.model
    recogniser, scorer = Recogniser(model, as_language(["a"])), ready_scores(frames.shape[1])
    lattice = recogniser.recognise_frames(9 * frames, scorer, Settings(), lattice=True).lattice
    clock = Clock(model.pipeline.front_end, len(frames), 0, len(frames) / 100)
    write_slf(replace(lattice, words=["'em"]), tmp_path / "out", "../x", clock, Settings())
    assert " W=\\'em " in (tmp_path / "out" / "..%2Fx.slf").read_text()


def test_tuning_takes_the_smallest_change_with_fewest_errors():
    # "a a" beats "ab" until each word costs over 8.
    links = [(0, 1, 0, 0, 0, -1), (0, 2, 1, 0, 0, -10), (1, 2, 0, 0, 0, -1), (2, 3, -1, 0, 0, 0)]
    lattice = Lattice(np.arange(4), np.array(links, LINK), ["a", "ab"])
    tuning = tune_on_lattices([("AB.", lattice)], Settings(10, 0))
    assert (tuning.settings, tuning.wer, tuning.untuned_wer) == (Settings(10, 10), 0, 200)


def test_tuning_needs_transcripts(toy):
    assert toy.run("--tune", toy.corpus).status == 1
    for id, text in SAID.items():
        (toy.corpus / f"{id}.lab").write_text(text)
    result = toy.run(*LIGHT, "--tune", toy.corpus)
    assert "Tuned: --lm-weight 2 --word-penalty 2 give 0.00%" in result.err
    assert result.heard == SAID


def test_utterances_made_in_code(toy):
    frames = spoken(toy.model, SAID["u2"].split())
    corpus = [Utterance("u2", "speaker", FeatureArray(frames), None, "u2")]
    (hypothesis,) = decode(toy.model, corpus, WORDS, settings=Settings(2, 2), nbest=2)
    assert hypothesis.text == SAID["u2"] == " ".join(hypothesis.alternatives[0].words)
    assert 0 <= hypothesis.words[0].start < hypothesis.words[-1].end <= len(frames) / 100


def test_bad_options_fail_before_the_search(toy, tmp_path):
    assert toy.run("--beam", "nan").status == 2
    assert toy.run("--nbest-size", 3).status == 2
    assert toy.run("--ctm", tmp_path / "hyp.txt").status == 2
    assert "cannot be written" in toy.run("--lattices", tmp_path / "model").err


def test_real_digits(corpora, tmp_path):
    digits = "ZERO ONE TWO THREE FOUR FIVE SIX SEVEN EIGHT NINE"
    model = senone.train(corpora / "fsdd/train", corpora / "fsdd/lexicon.txt", until="tri")
    for jobs in (1, 2):
        output = tmp_path / str(jobs)
        decode(model.acoustic, corpora / "fsdd/test", digits.split(), output=output, jobs=jobs)
    assert (tmp_path / "1").read_text() == (tmp_path / "2").read_text()
    assert score(corpora / "fsdd/test", tmp_path / "1").wer <= 1
