import bz2
import gzip
import lzma
import math
import random
import re

import numpy as np
import pytest

from senone.errors import SenoneError
from senone.ngram import streams
from senone.ngram.arpa import read_arpa, write_arpa
from senone.ngram.kneser_ney import train_lm, train_lm_from_ids
from senone.ngram.model import LOG_ZERO
from senone.ngram.perplexity import perplexity
from senone.ngram.pruning import prune_lm


def assert_same(model, other):
    assert (model.words, model.start_state) == (other.words, other.start_state)
    for array, expected in zip(model.arrays, other.arrays, strict=True):
        np.testing.assert_allclose(array, expected, atol=2e-6)


def edited(path, edit):
    changed = path.with_name("changed.arpa")
    changed.write_bytes(edit(path.read_bytes()))
    return changed


SAME_MODEL = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "byte-order mark": lambda text: b"\xef\xbb\xbf" + text,
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "CR": lambda text: text.replace(b"\n", b"\r"),
    "padding": lambda text: text.replace(b"\t", b"   ").replace(b"\n", b" \n\n "),
    "no blank lines": lambda text: text.replace(b"\n\n", b"\n").rstrip(),
    "padded counts": lambda text: text.replace(b"=", b"=     ").replace(b"ngram", b"ngram "),
    "commentary": lambda text: b"Data mark: \\data\\\nngram 1=nr\n\\1-grams:\n" + text + b"bye\n",
    "exponents": lambda text: text.replace(b"-0.05", b"-5E-02").replace(b"-0.25", b"-.025e+1"),
    "infinity": lambda text: text.replace(b"-99", b"-inf"),
    "weight on the top order": lambda text: text.replace(b"\n\n\\end", b" -1\n\\end"),
    "empty order": lambda text: text.replace(b"3=1", b"3=1\nngram 4=0"),
}


@pytest.mark.parametrize("name", SAME_MODEL)
def test_other_ways_to_write_the_same_model(small_arpa, name):
    assert_same(read_arpa(edited(small_arpa, SAME_MODEL[name])), read_arpa(small_arpa))


def test_sentence_markers_in_capitals(small_arpa):
    model = read_arpa(edited(small_arpa, lambda text: text.replace(b"s>", b"S>")))
    assert (model.start_state, model.words[model.end_word]) == (1, "</S>")


@pytest.mark.parametrize("size", [1, 7, 40])
def test_blocks_may_end_anywhere(small_arpa, monkeypatch, size):
    whole = read_arpa(small_arpa)
    monkeypatch.setattr(streams, "_BLOCK_CHARACTERS", size)
    assert_same(read_arpa(small_arpa), whole)
    with pytest.raises(SenoneError, match="line 15: 'x'"):
        read_arpa(edited(small_arpa, lambda text: text.replace(b"-0.2\t", b"x\t")))


def test_numbers_are_read_as_python_reads_them(plain, tmp_path):
    rng = random.Random(0)
    numbers = [
        format(-(10 ** rng.uniform(-12, 1.9)), rng.choice([".4f", ".7g", ".3E", ".30f", ""]))
        for _ in range(500)
    ]
    ngrams = {(f"w{i}",): (number, 0) for i, number in enumerate(numbers)}
    model = read_arpa(plain({**ngrams, ("</s>",): ("-1e999", 0)}).write(tmp_path / "lm.arpa"))
    expected = [float(number) * math.log(10) for number in numbers]
    np.testing.assert_allclose(model.arrays.log_prob, [*expected, LOG_ZERO], rtol=2e-7)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "", "line 20: the file ends without a \\data\\ line"),
        ("\\data\\", "iARPA\n\\data\\", "line 1: this is IRSTLM's own iARPA format"),
        ("ngram 2=3", "ngram 2=many", "line 3: expected `ngram 2=COUNT`"),
        ("2=3", "2=999999999999999", "line 17: the header promises 999999999999999 2-grams"),
        ("1=4", "1=3", "line 12: the header promises 3 1-grams, but there are 4"),
        ("ngram 3=1\n", "", "line 16: \\3-grams: is out of order"),
        ("-0.4\t", "nan\t", "line 14: 'nan' is not a log probability"),
        ("-0.4\t", "-0,4\t", "line 14: '-0,4' is not a log probability"),
        ("-0.4\t", "-4e-\t", "line 14: '-4e-' is not a log probability"),
        ("-0.4\t", "0.4\t", "line 14: the log probability 0.4 is above zero"),
        ("-0.125", "inf", "line 13: 'inf' follows the 2 word(s)"),
        ("\tja nö", "\tja", "line 14: a 2-gram needs"),
        ("\tja nö", "\tja nö -1 -1", "line 14: a 2-gram needs"),
        ("\tja nö", "\tja nee", "line 14: the word 'nee' is not among the 1-grams"),
        ("nö </s>", "ja nö", "line 15: 'ja nö' is already on line 14"),
        ("nö\t0", "ja", "line 10: 'ja' is already on line 9"),
        ("</s>", "end", "line 12: the 1-grams lack </s>"),
        ("\n\\end\\\n", "", "line 18: the file ends before \\end\\"),
        ("-0.7", "\0", "line 10: not UTF-8"),
    ],
)
def test_faults_get_their_line_and_cause(small_arpa, old, new, message):
    path = edited(small_arpa, lambda text: text.replace(old.encode(), new.encode()))
    with pytest.raises(SenoneError, match=re.escape(f"{path}, {message}")):
        read_arpa(path)


def test_unreadable_files(small_arpa, tmp_path):
    with pytest.raises(SenoneError, match="line 10: not UTF-8"):
        read_arpa(edited(small_arpa, lambda text: text.decode().encode("latin-1")))
    with pytest.raises(SenoneError, match="damaged or cut short"):
        read_arpa(edited(small_arpa, lambda text: gzip.compress(text)[:-20]))
    with pytest.raises(SenoneError, match="cannot be read"):
        read_arpa(tmp_path)


def test_every_truncation_is_noticed(small_arpa):
    for size in range(len(small_arpa.read_bytes().rstrip())):
        with pytest.raises(SenoneError, match=r"line \d+"):
            read_arpa(edited(small_arpa, lambda text, size=size: text[:size]))


@pytest.mark.filterwarnings("error")
def test_random_damage_gives_a_usable_model_or_a_message(small_arpa):
    rng = random.Random(0)

    def damage(text):
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(text))
            text = text[:at] + bytes([rng.choice(b"\n\t -.e019\\j\xff")]) + text[at + 1 :]
        return rng.choice([bytes, bytes, bytes, lambda t: gzip.compress(t)[:-1] + b"?"])(text)

    accepted = 0
    for _ in range(1500):
        try:
            model = read_arpa(edited(small_arpa, damage))
        except SenoneError:
            continue
        accepted += 1
        assert math.isfinite(perplexity(prune_lm(model, size=6), ["ja nö ja"]).perplexity)
    assert accepted > 10


@pytest.mark.parametrize("name", ["lm.arpa", "lm.arpa.gz"])
def test_round_trip(sample_text, tmp_path, name):
    model = train_lm(sample_text(200), 4).model
    write_arpa(model, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(b"\x1f\x8b") == name.endswith(".gz")
    assert_same(read_arpa(tmp_path / name), model)


def test_what_arpa_cannot_hold_is_not_written(small_arpa, tmp_path):
    model = read_arpa(small_arpa)
    model.arrays.log_prob[2] = np.nan
    with pytest.raises(SenoneError, match="not a number"):
        write_arpa(model, tmp_path / "out")
    spaced = train_lm_from_ids(np.array([0]), np.array([0, 1]), ["a b"], 2).model
    with pytest.raises(SenoneError, match="'a b'"):
        write_arpa(spaced, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_real_models(corpora, log10_scores):
    assert read_arpa(corpora / "libri" / "small.arpa").counts == (72547, 263326, 166031)
    written_by_cmu = read_arpa(corpora / "an4" / "lm.arpa")
    np.testing.assert_allclose(log10_scores(written_by_cmu, ["YES", "</s>"]), -2.0253, rtol=1e-6)
