import random

import numpy as np
import pytest

from senone.archive import MALFORMED, Format, fingerprint
from senone.corpus.lexicon import Lexicon, read_lexicon
from senone.errors import SenoneError


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "lexicon.txt").write_bytes(text.encode())
        return read_lexicon(tmp_path / "lexicon.txt")

    return read


def contents(lexicon):
    return {
        word: [(" ".join(phones), round(p, 4)) for phones, p in lexicon.pronunciations(word)]
        for word in lexicon.words
    }


def test_cmudict(read):
    lexicon = read(
        ";;; a comment\n# another\nREAD  R EH1 D\n'N'  AH0 N\n\"QUOTE  K W OW1 T\n"
        ";SEMI  S EH1 M\n#HASH  HH AE1 SH\nREAD(2)  R IY1 D # present tense\n"
    )
    assert lexicon.words == ("read", "'n'", '"quote', ";semi", "#hash")
    assert lexicon.spellings[0] == "READ"
    assert contents(lexicon)["read"] == [("R EH1 D", 1), ("R IY1 D", 1)]


def test_kaldi_special_words_are_ordinary_entries(read):
    assert contents(read("!SIL SIL\n<UNK> SPN\n[noise] [noise]\n<eps> sil\n")) == {
        "!sil": [("SIL", 1)],
        "<unk>": [("SPN", 1)],
        "[noise]": [("[noise]", 1)],
        "<eps>": [("sil", 1)],
    }


@pytest.mark.parametrize(
    "text",
    [
        "a 1.0 ə\na 0.25 e ɪ\n",
        "a 1 ə\na 2.5e-01 e ɪ\n",
        "a 1 0.2 1.1 0.9 ə\na 0.25 0.3 1 1 e ɪ\n",
        "a\tə\na\t0.25\t0.1\t1.0\t1.0\te ɪ\n",
        "a [A] ə sp\na [A] ə sil\na [] 0.25 e ɪ sp\n",
        "\ufeff\r\n  a \t1.0  ə \r\n \r\na\t0,25\te\tɪ",
    ],
)
def test_every_style_of_probability(read, text):
    assert contents(read(text)) == {"a": [("ə", 1), ("e ɪ", 0.25)]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a 1 2\nb 0 1 2 3 4\nc 1\n", [("1 2", 1), ("0 1 2 3 4", 1), ("1", 1)]),
        ("a 1 1 2\nb 0.5 0 1 2 3\nc 1 7\n", [("1 2", 1), ("0 1 2 3", 0.5), ("7", 1)]),
        ("a 1 x\nb 1 y z\n", [("x", 1), ("y z", 1)]),
    ],
)
def test_phones_may_be_digits(read, text, expected):
    assert [variants[0] for variants in contents(read(text)).values()] == expected


def test_htk_quoting(read):
    lexicon = read(
        "\\'EM ['em] ah m sp\n\"NEW YORK\" [New York] n uw sp\n'A' ey sp\n"
        "M\\303\\204R m r\\ sp\nSENT-END [] sil\n"
    )
    assert contents(lexicon) == {
        "'em": [("ah m", 1)],
        "new_york": [("n uw", 1)],
        "a": [("ey", 1)],
        "mär": [("m r\\", 1)],
        "sent-end": [("sil", 1)],
    }


def test_a_phrase_before_a_tab_is_not_a_word_and_a_phone(read):
    assert contents(read("new\tn u\nnew york\tn u j\n")) == {
        "new": [("n u", 1)],
        "new_york": [("n u j", 1)],
    }


def test_repeats_merge_across_case_and_composition(read):
    lexicon = read("Été 0.5 e\u0301 t\nb 1.0 b\ne\u0301te\u0301 0.75 é  t\n")
    assert contents(lexicon) == {"été": [("é t", 0.75)], "b": [("b", 1)]}
    assert lexicon.spellings == ("Été", "b")
    assert lexicon.phones == ("b", "t", "é")
    assert lexicon.pronunciations("unknown") == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (";;; note\n\na x\nb\n", "line 4: 'b' has no phones"),
        ("a 0.5 x\nb 0.5\n", "line 2: 'b' has no phones"),
        ("a [] \n", "line 1: 'a' has no phones"),
        ("a 0.5 x\nb 1.5 y\n", "line 2: 'b' has the probability 1.5"),
        ("a -0.5 x\n", "line 1: 'a' has the probability -0.5"),
        ("a 0.5 0.5 x\n", "line 1: 'a' has an unusual count of numbers"),
        ("a x\n\u200b y\n", "line 2: .* invisible"),
        ("\n;;; nothing\n", "no entries"),
    ],
)
def test_errors_name_the_line(read, text, message):
    with pytest.raises(SenoneError, match=rf"lexicon\.txt.*{message}"):
        read(text)


@pytest.mark.parametrize(
    "entry", [("a b", ["x"], 1), ("a", [], 1), ("a", ["x y"], 1), ("a", "x", 1), ("a", ["x"], 0)]
)
def test_bad_entries_from_code(entry):
    with pytest.raises(SenoneError, match="Lexicon word"):
        Lexicon.from_entries([entry])


def test_spelling():
    lexicon = Lexicon.from_spelling(["Don't", "Да", "ẹ̀kọ́", "किताब", "한", "[noise]", "&", "Да"])
    assert lexicon.graphemic
    assert [variants[0][0].split() for variants in contents(lexicon).values()] == [
        ["d", "o", "n", "t"],
        ["д", "а"],
        ["\u1eb9\u0300", "k", "\u1ecd\u0301"],
        ["कि", "ता", "ब"],
        ["\u1112", "\u1161", "\u11ab"],
    ]


def random_lexicon(rng, phones):
    entries = [
        (rng.choice("abcdefg"), rng.choices(phones, k=rng.randint(1, 2)), rng.choice([0.5, 1]))
        for _ in range(rng.randrange(12))
    ]
    expected = {}
    for word, sequence, probability in entries:
        variants, key = expected.setdefault(word, {}), " ".join(sequence)
        variants[key] = max(probability, variants.get(key, 0))
    return Lexicon.from_entries(entries), {word: list(v.items()) for word, v in expected.items()}


def test_building_and_extending_agree_with_dictionaries():
    rng = random.Random(0)
    for _ in range(100):
        (first, ours), (second, theirs) = random_lexicon(rng, "zyx"), random_lexicon(rng, "xwv")
        both, expected = first.extended(second), ours | theirs
        assert contents(first) == ours
        assert list(contents(both).items()) == list(expected.items())
        used = {p for variants in expected.values() for text, _ in variants for p in text.split()}
        assert both.phones == tuple(sorted(used))
        assert contents(Lexicon.from_state(both.to_state())) == expected


def test_round_trip_through_a_file(tmp_path):
    lexicon, stored = Lexicon.from_spelling(["Über", "b"]), Format("lexicon", 1)
    stored.save(tmp_path / "file", lexicon.to_state())
    loaded = Lexicon.from_state(stored.load(tmp_path / "file"))
    assert fingerprint(loaded.to_state()) == fingerprint(lexicon.to_state())
    assert (loaded.spellings, loaded.graphemic) == (("Über", "b"), True)
    assert loaded.phone_ids.dtype == loaded.word_starts.dtype == np.int32


@pytest.mark.parametrize(
    "damage",
    [
        {"words": "a"},
        {"phones": ["a"]},
        {"word_starts": np.array([0, 0, 2])},
        {"pronunciation_starts": np.array([0, 1, 9])},
        {"probabilities": np.zeros(2)},
    ],
)
def test_a_damaged_state_is_refused(damage):
    with pytest.raises(MALFORMED):
        Lexicon.from_state(Lexicon.from_spelling(["a", "b"]).to_state() | damage)


def test_real_htk_dictionary(formats):
    lexicon = read_lexicon(formats / "htk_voxforge" / "dict")
    assert contents(lexicon)["about"] == [("ah b aw t", 1)]
    assert "sp" not in lexicon.phones


def test_real_cmu_dictionary(corpora):
    lexicon = read_lexicon(corpora / "libri" / "lexicon.txt")
    assert len(lexicon.phones) == 39
    assert len(lexicon.pronunciations("READ")) == 2


def test_any_text_gives_a_sound_lexicon_or_a_clear_error(read):
    rng = random.Random(0)
    pieces = [*"a1é'\"\\[]#.,-  \t\n\u00a0\u200b", "0.5", "(2)", " sp", "\\040", "1e9", ";;;"]
    for _ in range(1500):
        try:
            lexicon = read("".join(rng.choices(pieces, k=rng.randrange(16))))
        except SenoneError:
            continue
        assert contents(Lexicon.from_state(lexicon.to_state())) == contents(lexicon)
        assert all(contents(lexicon).values())
