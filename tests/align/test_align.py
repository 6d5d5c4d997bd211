import csv
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import soundfile
import soxr
from praatio import textgrid

import senone
from senone.align.states_file import read_states
from senone.corpus.layouts import read_corpus
from senone.demo.run import boundary_errors
from senone.errors import SenoneError

FIRST = "speaker1/speaker1-01"


@pytest.fixture(scope="module")
def clip(synthetic):
    samples, rate = soundfile.read(synthetic.folder / f"{FIRST}.wav")
    return samples, rate, (synthetic.folder / f"{FIRST}.lab").read_text("utf-8").strip(".\n")


@pytest.fixture(scope="module")
def first(synthetic, model):
    return model.align_corpus(synthetic.folder).alignments[0]


def spoken(intervals):
    return [tuple(interval) for interval in intervals if interval[2]]


def tiers(path):
    grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=True)
    return {tier.name: tier.entries for tier in grid.tiers}


def assert_tiles(entries, duration):
    assert (entries[0].start, entries[-1].end) == (0, duration)
    assert all(a.start < a.end == b.start for a, b in pairwise(entries))


def test_textgrids_mirror_the_corpus_and_tile_each_recording(synthetic, model_file, tmp_path, cli):
    assert cli("align", model_file, synthetic.folder, "-o", tmp_path).status == 0
    for audio in synthetic.folder.rglob("*.wav"):
        found = tiers(tmp_path / audio.relative_to(synthetic.folder).with_suffix(".TextGrid"))
        assert list(found) == ["words", "phones"]
        for entries in found.values():
            assert_tiles(entries, soundfile.info(audio).duration)
        typed = audio.with_suffix(".lab").read_text("utf-8").strip(".\n").split()
        assert [label for *_, label in spoken(found["words"])] == typed
        assert {word.start for word in found["words"]} <= {p.start for p in found["phones"]}


def test_every_format_holds_the_same_alignment(synthetic, model, first, tmp_path):
    for format in ("json", "csv", "ctm", "mlf", "states"):
        model.align_corpus(synthetic.folder, output=tmp_path, format=format)

    def lines(name):
        return (tmp_path / name).read_text("utf-8").splitlines()

    (document,) = json.loads(lines(f"{FIRST}.json")[0])["utterances"]
    rows = list(csv.DictReader(lines(f"{FIRST}.csv")))
    for tier, suffix in (("words", "ctm"), ("phones", "phones.ctm")):
        expected = getattr(first, tier)
        assert [tuple(entry.values()) for entry in document[tier]] == expected
        assert [
            (float(r["start"]), float(r["end"]), r["label"]) for r in rows if r["tier"] == tier
        ] == expected
        for line, (start, end, label) in zip(
            lines(f"{FIRST}.{suffix}"), spoken(expected), strict=True
        ):
            assert line == f"speaker1-01 1 {start:.4f} {end - start:.4f} {label}"
    header, name, *body = lines("alignment.mlf")
    entry = [line.split() for line in body[: body.index(".")]]
    assert (header, name) == ("#!MLF!#", f'"*/{FIRST}.lab"')
    assert [(int(e[0]) / 1e7, e[2]) for e in entry] == [
        (p.start, p.label or "sil") for p in first.phones
    ]
    assert [e[3] for e in entry if e[3:]] == [label for *_, label in spoken(first.words)]
    assert read_states(tmp_path)["speaker1-01"] == first.states


def test_states_are_named_for_every_frame(first):
    assert len(first.states) == 1 + (round(first.duration * 16_000) - 400) // 160
    phones = [phone.label or "sil" for phone in first.phones]
    for frame, state in enumerate(first.states):
        i = sum(phone.end < 0.0125 + frame / 100 for phone in first.phones)
        assert (state.left, state.phone, state.right) == tuple(["", *phones, ""][i : i + 3])


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_a_clip_in_memory_aligns_at_any_rate_and_from_threads(model, clip, first, rate):
    samples = np.tile(soxr.resample(clip[0], clip[1], rate)[:, None], 2)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: model.align(samples, rate, clip[2]).words, range(6)))
    assert all(words == results[0] for words in results)
    assert results[0][-1].end == len(samples) / rate
    starts = [[start for start, *_ in spoken(words)] for words in (results[0], first.words)]
    np.testing.assert_allclose(*starts, atol=0.03)


def test_speakers_of_one_clip_each_are_aligned_well(synthetic, model):
    utterances = [replace(u, speaker=u.id) for u in read_corpus(synthetic.folder).utterances]
    assert boundary_errors(synthetic, model.align_corpus(utterances)).mean() < 0.012


def test_an_unknown_word_becomes_spoken_noise_in_its_place(synthetic, model):
    utterances = read_corpus(synthetic.folder).utterances
    masked = [
        replace(u, text=" ".join([(w := u.text.split())[0], "Qq,", *w[2:]])) for u in utterances
    ]
    result = model.align_corpus(masked)
    assert result.unknown_words == {"qq": len(utterances)}
    errors = []
    for found, known in zip(result, model.align_corpus(utterances), strict=True):
        start, end, label = spoken(found.words)[1]
        assert (label, (start, end, "spn") in found.phones) == ("Qq", True)
        errors.append(np.subtract((start, end), spoken(known.words)[1][:2]))
    assert np.abs(errors).mean() < 0.03


def test_a_model_of_letters_spells_out_new_words(synthetic, clip):
    model = senone.train(synthetic.folder, until="mono")
    phones = model.align(clip[0], clip[1], "salumafi qq").phones
    assert [phone.label for phone in phones if phone.label] == [*"salumafi", "spn"]


def test_a_phone_that_the_model_lacks_fails_only_its_utterance(
    synthetic, model_file, tmp_path, cli
):
    corpus = shutil.copytree(synthetic.folder / "speaker1", tmp_path / "in")
    (corpus / "speaker1-01.lab").write_text("zap")
    (corpus / "speaker1-02.lab").write_text("Sam")
    (tmp_path / "more.txt").write_text("zap z a\nsam s a m\nsam z a m\n")
    result = cli("align", model_file, corpus, "--lexicon", tmp_path / "more.txt", "-o", tmp_path)
    assert result.status == 3
    assert "speaker1-01.wav: the lexicon gives the word 'zap' the phone 'z'" in result.err
    assert len(list(tmp_path.glob("*.TextGrid"))) == 9


def test_a_clip_that_cannot_be_aligned_says_why(model, clip):
    samples, rate, text = clip
    for arguments, cause in [
        ((samples[:1600], rate, text), "too short for its transcript"),
        ((samples[:10], rate, text), "less than one frame"),
        ((samples * np.nan, rate, text), "NaN"),
        ((samples, rate, ""), "transcript"),
    ]:
        with pytest.raises(SenoneError, match=cause):
            model.align(*arguments)


def test_segments_share_their_recordings_textgrid_with_tiers_by_speaker(model, clip, tmp_path):
    samples, rate, text = clip
    length = len(samples) / rate
    soundfile.write(tmp_path / "talk.wav", np.tile(samples, 3), rate)
    turns = [("anna", 0), ("ben", 1), ("anna", 2), ("anna", 2)]
    utterances = [
        senone.Utterance(
            f"u{i}",
            speaker,
            senone.Recording(tmp_path / "talk.wav", None, k * length, (k + 1) * length),
            text,
            "talk",
        )
        for i, (speaker, k) in enumerate(turns)
    ]
    model.align_corpus(utterances, output=tmp_path)
    found = tiers(tmp_path / "talk.TextGrid")
    assert list(found)[::2] == ["anna - words", "ben - words", "anna (2) - words"]
    for entries in found.values():
        assert_tiles(entries, 3 * len(samples) / rate)
    anna, ben = spoken(found["anna - words"]), spoken(found["ben - words"])
    assert len(anna) == 2 * len(ben)
    assert ben[0][0] == pytest.approx(anna[0][0] + length, abs=0.03)


def test_users_text_stays_text(model, clip, tmp_path):
    text = '=cmd|x 1984 a"b\\c'
    utterance = senone.Utterance("u", "@anna", senone.Samples(*clip[:2]), text, "u")
    typed = [word.label for word in model.align(*clip[:2], text).words if word.label]
    for format in ("csv", "mlf", "textgrid"):
        model.align_corpus([utterance], output=tmp_path, format=format)
    cells = [
        cell for row in csv.reader((tmp_path / "u.csv").read_text().splitlines()) for cell in row
    ]
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]
    assert ' "1984"\n' in (tmp_path / "alignment.mlf").read_text()
    assert [label for *_, label in spoken(tiers(tmp_path / "u.TextGrid")["words"])] == typed


def test_a_file_beside_its_recording_is_never_replaced(synthetic, model_file, tmp_path, cli):
    corpus = shutil.copytree(synthetic.folder / "speaker1", tmp_path / "in")
    assert cli("align", model_file, corpus, "-o", corpus).status == 0
    (corpus / "speaker1-01.TextGrid").write_text("my corrections")
    result = cli("align", model_file, corpus, "-o", corpus)
    assert (result.status, "would be lost" in result.err) == (2, True)
    assert (corpus / "speaker1-01.TextGrid").read_text() == "my corrections"
