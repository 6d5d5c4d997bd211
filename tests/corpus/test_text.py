import random
import unicodedata

import pytest

from senone.corpus.text import Token, is_tag, normalise, tokenize

KNOWN = {
    *["hello", "world", "well", "known", "mother-in-law", "'em", "a.m.", "don't", "and", "or"],
    *["[noise]", "!sil", "café", "l'", "homme", "ann", "'s", "straße", "ılık", "iki", "u", "s"],
}


def words(text, known=KNOWN):
    return [token.word for token in tokenize(text, known)]


@pytest.mark.parametrize(
    ("typed", "key"),
    [
        ("Hello", "hello"),
        ("DON’T", "don't"),
        ("Cafe\u0301", "café"),
        ("Maße", "maße"),
        ("ΟΔΟΣ", "οδος"),
        ("İki", "iki"),
        ("hy\u00adphen", "hyphen"),
    ],
)
def test_normalise(typed, key):
    assert normalise(typed) == key
    assert normalise(key) == key
    assert normalise(f"{typed}\n{typed}") == f"{key}\n{key}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("“Hello, WORLD!”", "hello world"),
        ("hello,world...well—known", "hello world well known"),
        ("‘hello’ - ... *", "hello"),
        ("well-known and/or", "well known and or"),
        ("Mother-in-law--hello", "mother-in-law hello"),
        ("(’em), A.M., don’t.", "'em a.m. don't"),
        ("[NOISE], <unk> hello[laugh] ++UM++ !SIL", "[noise] <unk> hello [laugh] ++um++ !sil"),
        ("[door slams] hello", "[door_slams] hello"),
        ("[hello world and well]", "hello world and well"),
        ("l'homme Ann's o'clock", "l' homme ann 's o'clock"),
        ("STRASSE ILIK İKİ", "straße ılık iki"),
        ("U.S. hello_world", "u s hello world"),
        ("Zork! zork-mid well-zork", "zork zork-mid well zork"),
        ("1,000 3.5, 12:30 & 5%", "1,000 3.5 12:30 & 5%"),
        ("\ufeffhello \u200b world\x1a", "hello world"),
    ],
)
def test_case_and_punctuation_never_hide_a_word(text, expected):
    assert words(text) == expected.split()


def test_tokens_keep_the_word_as_typed():
    assert tokenize("“Don’t, Well-Known”", KNOWN) == [
        Token("Don’t", "don't"),
        Token("Well", "well"),
        Token("Known", "known"),
    ]


def test_without_a_lexicon_only_outer_punctuation_goes():
    text = "¿Qué? Well-known—l'homme, [noise] 你好，世界。"
    assert words(text, None) == ["qué", "well-known", "l'homme", "[noise]", "你好", "世界"]


def test_tags():
    assert all(map(is_tag, ["[noise]", "<unk>", "{LG}", "++COUGH++"]))
    assert not any(map(is_tag, ["noise", "[]", "[a", "a[b]", ""]))


def test_decorated_words_come_back():
    rng = random.Random(0)
    plain = sorted(word for word in KNOWN if word.isalpha())
    for _ in range(300):
        spoken = rng.choices(plain, k=5)
        text = " ".join(
            rng.choice(["", "“", "(", "¿", "—", '"('])
            + unicodedata.normalize(rng.choice(["NFC", "NFD"]), rng.choice([word, word.upper()]))
            + rng.choice(["", ",", ".", "?!”", "…", "),", " -"])
            for word in spoken
        )
        assert words(text) == spoken


def test_no_letter_is_lost_from_any_text():
    rng = random.Random(1)
    for _ in range(2000):
        text = "".join(rng.choices("usU1é'’-/.,:_[]<>+ —", k=rng.randrange(14)))
        for known in (KNOWN, None):
            tokens = tokenize(text, known)
            assert all(token.word and token.typed.split() == [token.typed] for token in tokens)
            typed = "".join(token.typed for token in tokens)
            assert list(filter(str.isalnum, typed)) == list(filter(str.isalnum, text))
