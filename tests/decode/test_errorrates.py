import json
import subprocess
import sys

import pytest

from senone.decode.errorcounts import ErrorCounts
from senone.decode.errorrates import Confusion, score

REFERENCE = "ann-1 the cat sat\nann-2 on the mat\nbob-1 hello there\nbob-2 so long\n"
HYPOTHESES = "bob-2 so long\nann-1 a cat sat down\nann-2 on a mat\nbob-1 hello\n"


@pytest.fixture
def files(tmp_path):
    def write(reference=REFERENCE, hypotheses=HYPOTHESES):
        (tmp_path / "ref").write_bytes(reference.encode())
        (tmp_path / "hyp").write_bytes(hypotheses.encode())
        return tmp_path / "ref", tmp_path / "hyp"

    return write


def test_figures_worked_by_hand(files):
    result = score(*files())
    assert result.totals.words == ErrorCounts(10, substitutions=2, deletions=1, insertions=1)
    assert result.totals.characters == ErrorCounts(33, substitutions=2, deletions=9, insertions=4)
    assert (result.wer, result.cer, result.ser) == (40, pytest.approx(1500 / 33), 75)
    assert result.wer_interval[0] < 40 < result.wer_interval[1]
    assert {name: each.words.rate for name, each in result.speakers.items()} == {
        "ann": 50,
        "bob": 25,
    }
    assert result.confusions == (
        Confusion("the", "a", 2),
        Confusion(None, "down", 1),
        Confusion("there", None, 1),
    )


def test_case_and_punctuation_are_not_errors():
    reference = {"u": "“Well,” — it’s a well-known Café."}
    hypotheses = {"u": ["WELL", "IT'S", "A", "WELL", "KNOWN", "CAFE\u0301"]}
    assert score(reference, hypotheses).totals.words == ErrorCounts(6)
    assert score({"u": "a A @ {"}, {"u": "a a @"}, exact=True).totals.words == ErrorCounts(4, 1, 1)


def test_tags_are_words_unless_ignored():
    pair = {"u": "yes [door-slam] no"}, {"u": "yes no <unk>"}
    assert score(*pair).totals.words == ErrorCounts(3, 0, 1, 1)
    assert score(*pair, ignore_tags=True).totals.words == ErrorCounts(2)


def test_a_missing_hypothesis_counts_as_deletions(cli, files):
    result = cli("score", *files(hypotheses="ann-1 the cat sat\nann-2\nbob-1 hello"), "--json")
    figures = json.loads(result.out)
    assert (result.status, figures["wer"], figures["deletions"]) == (0, 60, 6)
    assert figures["missing"] == ["bob-2"]
    assert "no hypothesis for 1 of 4 utterances (bob-2)" in result.err
    assert "line 3: has no line end" in result.err
    assert score(*files(hypotheses="")).wer == 100


def test_a_hypothesis_without_a_reference_is_reported(cli, files):
    result = cli("score", *files(hypotheses=HYPOTHESES + "eve-1 hi\n"))
    assert (result.status, result.out.split()[:2]) == (3, ["WER", "40.00%"])
    assert "hyp, line 5: the reference has no utterance 'eve-1'" in result.err


def test_a_list_selects_utterances(cli, files, tmp_path):
    (tmp_path / "list").write_text("bob-1\nbob-2\n")
    result = cli("score", *files(), "--list", tmp_path / "list", "--json")
    assert (result.status, json.loads(result.out)["wer"]) == (0, 25)


def test_a_speaker_with_no_reference_words(cli, files):
    paths = files("a-1 yes\nb-1\n", "a-1 yes\nb-1 um\n")
    figures = json.loads(cli("score", *paths, "--json").out)
    assert (figures["wer"], figures["speakers"]["b"]["wer"]) == (100, None)
    assert cli("score", *paths).out.count("  -  ") == 2


def test_speakers_come_from_the_corpus_or_from_utt2spk(files, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    (data / "text").write_text(REFERENCE)
    (data / "utt2spk").write_text("ann-1 x\nann-2 y\nbob-1 y\nbob-2 y\n")
    for reference in (data, data / "text"):
        speakers = score(reference, files()[1]).speakers
        assert {name: totals.words.length for name, totals in speakers.items()} == {"x": 3, "y": 7}


def test_files_as_windows_saves_them(files):
    def resaved(text):
        return "\ufeff" + text.replace(" ", "\t").replace("\n", " \r\n\r\n")

    assert score(*files(resaved(REFERENCE), resaved(HYPOTHESES))) == score(*files())


def test_paired_comparison(cli, files, tmp_path):
    def system(wrong):
        return "".join(f"u{i} one {'oops' if i in wrong else 'two'}\n" for i in range(50))

    paths, other = files(system([]), system([0, 49])), tmp_path / "other"
    other.write_text(system(range(21)))
    comparison = score(*paths, against=other).comparison
    assert (comparison.other_wer, comparison.difference) == (21, -19)
    assert (comparison.better, comparison.worse) == (20, 1)
    assert comparison.interval[0] < -19 < comparison.interval[1] < 0
    assert "This system is better" in cli("score", *paths, "--against", other).out
    assert "may be chance (p = 1.0000)" in cli("score", *paths, "--against", paths[1]).out


@pytest.mark.parametrize(
    ("reference", "hypotheses", "message"),
    [
        (REFERENCE, HYPOTHESES + "bob-2 again\n", "hyp, line 5: the id 'bob-2' is also on line 1"),
        (REFERENCE, "the cat sat\n", "hyp, line 1: neither 'the' nor any other id"),
        (REFERENCE, "the cat (ann-1)\nthe mat (ann-2)\n", "hyp, line 1: the id is at the end"),
        (REFERENCE, "ann-1 a\nann-2 \0\0\0", "hyp, line 2: not UTF-8"),
        ("", HYPOTHESES, "ref: is empty"),
        ("ann-1 ...\n", HYPOTHESES, "ref: holds no words"),
    ],
)
def test_unusable_files(cli, files, reference, hypotheses, message):
    result = cli("score", *files(reference, hypotheses))
    assert (result.status, result.out) == (1, "")
    assert message in result.err


def test_scoring_does_not_wait_for_numba():
    code = "import sys, senone.cli.score, senone.decode.errorreport; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_real_corpus_folder_matches_its_kaldi_text(corpora):
    result = score(corpora / "libri" / "test", corpora / "libri" / "kaldi" / "test" / "text")
    assert (result.totals.words, len(result.speakers)) == (ErrorCounts(5292), 10)
