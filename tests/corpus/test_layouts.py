"""Listing opens no audio, so empty files stand in for recordings."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from senone.corpus.layouts import as_corpus, read_corpus, read_transcripts
from senone.corpus.utterance import Recording, Samples, StoredFeatures, Utterance
from senone.errors import NothingUsableError, SenoneError, UsageError


@pytest.fixture
def make(tmp_path):
    def make(files):
        for name, content in files.items():
            path = tmp_path / "corpus" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "corpus"

    return make


def summary(corpus):
    return [(u.id, u.speaker, u.text, u.output) for u in corpus.utterances]


def spans(corpus):
    return [(u.id, u.speaker, u.text, u.source.start, u.source.end) for u in corpus.utterances]


def assert_problems(corpus, *expected):
    """Each problem matches one (part of its source, part of its reason)."""
    assert len(corpus.problems) == len(expected), corpus.problems
    for source, reason in expected:
        assert any(source in p.source and reason in p.reason for p in corpus.problems), source


class TestFolder:
    def test_speakers_ids_and_outputs(self, make):
        root = make(
            {
                "bo/one.wav": "",
                "bo/one.lab": "\ufeffone\r\n\r\n  two\t\r\n",
                "bo/._one.wav": "",
                "An Na/one.FLAC": "",
                "An Na/one.TXT": "b",
                "An Na/day 2/e\u0301 v1.2.mp3": "",
                "An Na/day 2/é v1.2.lab": "c",
                "top.wav": "",
                "top.lab": "d",
                "top.txt": "loses to the .lab",
                "README.txt": "not a transcript",
                ".git/x.wav": "",
            }
        )
        corpus = read_corpus(root)
        assert summary(corpus) == [
            ("An_Na-one", "An_Na", "b", "An Na/one"),
            ("é_v1.2", "An_Na/day_2", "c", "An Na/day 2/e\u0301 v1.2"),
            ("bo-one", "bo", "one two", "bo/one"),
            ("top", "top", "d", "top"),
        ]
        assert corpus.problems == ()

    def test_every_input_is_accounted_for(self, make):
        root = make(
            dict.fromkeys(["ok.wav", "ok.mp3", "bare.wav", "blank.wav", "old.wav", "a.m4a"], "")
            | {"ok.lab": "a", "blank.lab": " .\n", "lone.txt": "b", "old.lab": b"caf\xe9"}
        )
        corpus = read_corpus(root)
        assert [u.source.path.name for u in corpus.utterances] == ["ok.wav"]
        assert_problems(
            corpus,
            ("ok.mp3", "ok.wav has the same name"),
            ("bare.wav", "no transcript"),
            ("blank.wav", "empty"),
            ("lone.txt", "no audio"),
            ("old.lab, line 1", "not UTF-8"),
            ("a.m4a", "Convert"),
        )
        to_decode = {u.id: u.text for u in read_corpus(root, need_text=False).utterances}
        assert to_decode == {"ok": "a", "bare": None, "blank": ".", "old": None}
        reference = {u.id: u.text for u in read_corpus(root, need_audio=False).utterances}
        assert reference == {"ok": "a", "blank": ".", "lone": "b"}

    def test_features_stand_in_for_audio(self, make):
        root = make(dict.fromkeys(["a.npy", "b.mfc", "b.wav", "a.lab", "b.lab"], "x"))
        corpus = read_corpus(root, channel=1)
        assert [u.source for u in corpus.utterances] == [
            StoredFeatures(root / "a.npy", "numpy"),
            Recording(root / "b.wav", channel=1),
        ]
        assert corpus.problems == ()

    def test_one_file(self, make):
        root = make({"a.wav": "", "a.mp3": "", "a.lab": "x", "b.wav": ""})
        corpus = read_corpus(root / "a.mp3")
        assert corpus.utterances == (Utterance("a", "a", Recording(root / "a.mp3"), "x", "a"),)
        assert corpus.problems == ()
        with pytest.raises(NothingUsableError, match=r"b\.wav: no transcript"):
            read_corpus(root / "b.wav")

    def test_links_are_followed_but_not_in_circles(self, make, tmp_path):
        (tmp_path / "linked").mkdir()
        (tmp_path / "linked/s").symlink_to(make({"a.wav": "", "a.lab": "x"}))
        (tmp_path / "corpus/loop").symlink_to(tmp_path / "linked")
        assert summary(read_corpus(tmp_path / "linked")) == [("a", "s", "x", "s/a")]

    def test_ids_and_outputs_are_unique_whatever_the_names(self, make):
        rng = random.Random(0)
        parts = ["a", "a-a", "a a", "a_a", "a-a-a", "a-a~2"]
        stems = {"/".join(rng.choices(parts, k=rng.randint(1, 3))) for _ in range(120)}
        root = make({stem + suffix: stem for stem in stems for suffix in (".wav", ".lab")})
        utterances = read_corpus(root).utterances
        assert len({u.id for u in utterances}) == len(stems)
        assert all(u.output == u.text and u.id.split() == [u.id] for u in utterances)

    def test_a_list_picks_utterances_and_their_problems(self, make):
        root = make({"a.wav": "", "a.lab": "x", "b.wav": "", "c.wav": "", "ids": "a x\n\nb\nz\n"})
        corpus = read_corpus(root, utterance_list=root / "ids")
        assert [u.id for u in corpus.utterances] == ["a"]
        assert_problems(corpus, ("b.wav", "no transcript"), ("ids, line 4", "'z' is not in"))

    @pytest.mark.parametrize(
        ("name", "message"),
        [("", "no recordings found"), ("x.pdf", "no recordings found"), ("y", "cannot be read")],
    )
    def test_not_a_corpus(self, make, name, message):
        with pytest.raises(SenoneError, match=message):
            read_corpus(make({"x.pdf": ""}) / name)


def test_librispeech_from_any_level(make):
    chapter = "dev/19/198/19-198"
    root = make(
        dict.fromkeys([f"{chapter}-{n}.flac" for n in (0, 1, 3)], "")
        | {f"{chapter}.trans.txt": "19-198-0 A B\n19-198-1 C\n19-198-2 D\n", "BOOKS.TXT": "x"}
    )
    corpus = read_corpus(root)
    assert summary(corpus) == [
        ("19-198-0", "19", "A B", f"{chapter}-0"),
        ("19-198-1", "19", "C", f"{chapter}-1"),
    ]
    assert_problems(corpus, ("trans.txt, line 3", "no audio"), ("-3.flac", "no transcript"))
    assert summary(read_corpus(root / f"{chapter}-1.flac")) == [("19-198-1", "19", "C", "19-198-1")]


def textgrid(tiers):
    """The short text format, ten seconds long."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 10, "<exists>"]
    lines.append(len(tiers))
    for name, intervals in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, 10, len(intervals)]
        for start, end, text in intervals:
            lines += [start, end, f'"{text}"']
    return "".join(f"{line}\n" for line in lines)


class TestTextGrid:
    TALK = textgrid(
        {
            "Ann B": [(0, 3, "ça va"), (3, 6, " "), (6, 10, "bye")],
            "notes": [(0, 10, "noisy")],
            "Bo": [(0, 2, ""), (2, 10, "oui")],
        }
    )
    TURNS = (
        ("t-0001", "Ann_B", "ça va", 0, 3),
        ("t-0003", "Ann_B", "bye", 6, 10),
        ("t-0002", "Bo", "oui", 2, 10),
    )

    def read(self, make, content):
        return read_corpus(make({"s/t.wav": "", "s/t.TextGrid": content}))

    @pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
    @pytest.mark.parametrize("ending", ["\r\n", ""])
    def test_a_tier_is_a_speaker(self, make, encoding, ending):
        content = "\ufeff" + self.TALK.rstrip().replace("\n", "\r\n") + ending
        corpus = self.read(make, content.encode(encoding))
        assert tuple(spans(corpus)) == self.TURNS
        assert {u.output for u in corpus.utterances} == {"s/t"}
        assert corpus.utterances[0].origin.endswith("t.wav (t-0001)")

    def test_long_format(self, make):
        from praatio.textgrid import openTextgrid

        root = make({"t.wav": "", "t.TextGrid": self.TALK})
        path = str(root / "t.TextGrid")
        openTextgrid(path, False).save(path, "long_textgrid", includeBlankSpaces=True)
        assert tuple(spans(read_corpus(root))) == self.TURNS

    def test_a_tier_that_names_nobody_takes_the_folder(self, make):
        corpus = self.read(make, textgrid({"Utterances": [(1, 2, "a b")]}))
        assert spans(corpus) == [("t", "s", "a b", 1, 2)]

    def test_an_aligned_grid_is_one_utterance(self, make):
        words = [(0, 1, "sil"), (1, 2, "a"), (8, 9, "b")]
        grid = textgrid({"words": words, "phones": [(1, 2, "AH")], "tones": [(1, 2, "H")]})
        assert spans(self.read(make, grid)) == [("t", "s", "a b", 0, None)]

    def test_an_aligned_conversation_is_cut_at_pauses(self, make):
        tiers = {
            "A - words": [(0, 1, "a"), (1.5, 2, "b"), (9, 10, "c")],
            "A - phones": [(0, 1, "AH")],
            "B - words": [(4, 5, "d")],
        }
        assert spans(self.read(make, textgrid(tiers))) == [
            ("t-0001", "A", "a b", 0, 2.2),
            ("t-0003", "A", "c", 8.8, 10),
            ("t-0002", "B", "d", 3.8, 5.2),
        ]

    @pytest.mark.parametrize(
        ("content", "message"),
        [
            ("", "valid TextGrid"),
            ('just "words"\n', "valid TextGrid"),
            (TALK[:-4], "valid TextGrid"),
            (textgrid({"A": [(0, 5, "a"), (4, 6, "b")]}), "overlap"),
            (TALK.encode("cp1252"), "not UTF-8 or UTF-16"),
            (textgrid({"A": [(0, 10, "")]}), "transcript is empty"),
        ],
    )
    def test_bad_grids(self, make, content, message):
        with pytest.raises(NothingUsableError, match=message):
            self.read(make, content)


class TestKaldi:
    def test_segments_speakers_and_channels(self, make):
        root = make(
            {
                "wav.scp": "ra /d/my call.sph\nrb\t/d/my call.sph \r\n",
                "reco2file_and_channel": "ra call A\nrb call B\n",
                "segments": "u1 ra 0 1.5\nu2 rb 1 -1\nu3 ra 2 3 1\n",
                "text": "\ufeffu1 a  b\nu2\tc\n\nu3 d",
                "utt2spk": "u1 z\nu2 y\n",
            }
        )
        path = Path("/d/my call.sph")
        assert read_corpus(root).utterances == (
            Utterance("u3", "u3", Recording(path, 1, 2, 3), "d", "ra"),
            Utterance("u2", "y", Recording(path, 1, 1, None), "c", "rb"),
            Utterance("u1", "z", Recording(path, 0, 0, 1.5), "a b", "ra"),
        )
        assert {u.source.channel for u in read_corpus(root, channel=0).utterances} == {0}

    def test_sides_in_files_of_their_own_have_no_channel(self, make):
        root = make({"wav.scp": "a /1.wav\nb /2.wav", "reco2file_and_channel": "a c A\nb c B"})
        assert {u.source.channel for u in read_corpus(root, need_text=False).utterances} == {None}

    def test_a_command_is_never_run(self, make, tmp_path):
        root = make({"wav.scp": f"a touch {tmp_path}/ran |\nb /b.wav\n", "text": "a x\nb y\n"})
        assert_problems(read_corpus(root), ("wav.scp, line 1 (a)", "never run. Write the audio"))
        assert not (tmp_path / "ran").exists()

    def test_every_line_is_accounted_for(self, make):
        root = make(
            {
                "wav.scp": "r /r.wav\nidle /i.wav\nark /w.ark:12\n",
                "segments": "ok r 0 1\nmute r 1 2\nblank r 2 3\ntwice r 3 4\n"
                "back r 2 1\ncomma r 0,5 1\nlost q 0 1\npacked ark 0 1\n",
                "text": "ok a\nblank\ntwice a\ntwice b\nback a\ncomma a\nlost a\nlone a\n",
            }
        )
        corpus = read_corpus(root)
        assert [u.id for u in corpus.utterances] == ["ok"]
        assert_problems(
            corpus,
            ("(mute)", "no transcript"),
            ("(blank)", "empty"),
            ("text, line 4", "also on line 3"),
            ("segments, line 5", "start < end"),
            ("segments, line 6", "not a segment"),
            ("segments, line 7", "'q' is not in wav.scp"),
            ("wav.scp, line 3", "archive"),
            ("text, line 8", "no audio"),
            ("wav.scp, line 2", "no line in `segments`"),
        )

    def test_features_are_used_only_when_the_audio_is_not(self, make):
        root = make(
            {
                "data/train/wav.scp": "a sox a.sph -t wav - |\n",
                "data/train/feats.scp": "a mfcc/x.ark:17\nb /b.npy\nc /x.ark:5[0:9]\nd cat x |\n",
                "mfcc/x.ark": "",
            }
        )
        corpus = read_corpus(root / "data/train", need_text=False)
        assert [u.source for u in corpus.utterances] == [
            StoredFeatures(root / "mfcc/x.ark", "kaldi", 17),
            StoredFeatures(Path("/b.npy"), "numpy"),
        ]
        assert_problems(corpus, ("line 3", "range"), ("line 4", "never run"))
        make({"data/train/wav.scp": "a a.wav\n", "data/train/a.wav": ""})
        (utterance,) = read_corpus(root / "data/train", need_text=False).utterances
        assert utterance.source == Recording(root / "data/train/a.wav")

    def test_outputs_stay_inside_the_folder_and_apart(self, make):
        ids = ["..", "../../x", "/etc/x", "a/b", "a_b", "A_B", "c:\\x"]
        root = make({"wav.scp": "".join(f"{id} /x.wav\n" for id in ids)})
        outputs = {u.output.lower() for u in read_corpus(root, need_text=False).utterances}
        assert len(outputs) == len(ids)
        assert not any(name[0] == "." or set(name) & set("/\\:") for name in outputs)

    def test_a_reference_needs_only_text(self, make):
        root = make({"text": "a x\nb\n"})
        assert [u.text for u in read_corpus(root, need_audio=False).utterances] == ["x", ""]
        with pytest.raises(SenoneError, match=r"wav\.scp is missing"):
            read_corpus(root)

    def test_missing_text(self, make):
        with pytest.raises(SenoneError, match="no file named `text`"):
            read_corpus(make({"wav.scp": "a /a.wav\n"}))


def test_read_transcripts(make):
    root = make({"good": "\ufeffa one  two\r\n\r\nb\r\n\ufeffc\t3", "bad": "a x\nb y\na z\n"})
    assert read_transcripts(root / "good") == {"a": "one two", "b": "", "c": "3"}
    with pytest.raises(SenoneError, match="bad, line 3: the id 'a' is also on line 1"):
        read_transcripts(root / "bad")


def test_utterances_made_in_code_are_checked_and_sorted():
    def utterance(id, speaker="s", **changes):
        return replace(Utterance(id, speaker, Samples(np.zeros(9), 8000), "x", id), **changes)

    corpus = as_corpus(
        [
            utterance("a", "z"),
            utterance("b"),
            utterance("b", output="b2"),
            utterance("c d"),
            utterance("e", output="../e"),
            utterance("f", output="a"),
            utterance("g", text=None),
        ]
    )
    assert [u.id for u in corpus.utterances] == ["b", "a"]
    assert_problems(
        corpus,
        ("b", "used twice"),
        ("c d", "whitespace"),
        ("e", "inside a folder"),
        ("f", "another recording"),
        ("g", "no transcript"),
    )
    assert as_corpus(corpus) == corpus
    with pytest.raises(UsageError, match="holds a str"):
        as_corpus(["a.wav"])


def test_a_problem_names_its_file_once():
    utterance = Utterance("u", "s", Recording(Path("a.wav"), end=1), "x", "a")
    assert str(utterance.problem(SenoneError("a.wav: bad."))) == "a.wav (u): bad."


@pytest.mark.parametrize("name", ["an4", "emodb", "fsdd", "libri"])
def test_real_corpora_read_alike_in_both_layouts(corpora, name):
    folder, kaldi = (read_corpus(corpora / name / part) for part in ("train", "kaldi/train"))
    assert folder.problems == kaldi.problems == ()
    assert [row[:3] for row in summary(folder)] == [row[:3] for row in summary(kaldi)]
