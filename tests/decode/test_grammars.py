import gzip
import itertools
import math

import pytest
from decode.toy_models import (
    UNPRUNED,
    exact_scores,
    language_score,
    random_frames,
    random_lm,
    random_model,
    scorer_of,
)

from senone.decode import automaton
from senone.decode.language import as_language
from senone.decode.lookahead import IMPOSSIBLE
from senone.decode.recogniser import Recogniser
from senone.errors import SenoneError, UsageError
from senone.ngram.arpa import write_arpa

HEADER = "#JSGF V1.0 UTF-8 en;\ngrammar com.toy;\n"


@pytest.fixture
def load(tmp_path):
    def loaded(text, name="input.txt", **options):
        (tmp_path / name).write_bytes(text.encode())
        return as_language(tmp_path / name, **options)

    return loaded


def sentences(lm, longest=3):
    strings = (s for n in range(longest + 1) for s in itertools.product(lm.words[1:], repeat=n))
    scores = {" ".join(string): language_score(lm, string) for string in strings}
    return {text: math.exp(score) for text, score in scores.items() if score > IMPOSSIBLE}


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("public <s> = a [b] c;", {"a c", "a b c"}),
        ("public <s> = (a | b) c | d;", {"a c", "b c", "d"}),
        ("public <s> = a+ b;", {"a b", "a a b"}),
        ("public <s> = a* | b*;", {"", "a", "a a", "a a a", "b", "b b", "b b b"}),
        ("public <s> = ([a]*)+ b;", {"b", "a b", "a a b"}),
        ("public <s> = a <s> | b;", {"b", "a b", "a a b"}),
        ("public <s> = <t> c; <t> = a [<u>]; <u> = <t>;", {"a c", "a a c"}),
        ("public <s> = <toy.t> <com.toy.t>; <t> = a | <NULL>;", {"", "a", "a a"}),
        ("public <s> = a <VOID> | b; public <t> = c; <u> = d;", {"b", "c"}),
        ('public <s> = "a b" {tag; \\} } /* c; \n */ "|" // d\n;', {"a b |"}),
        ("public <s> = /0/ a | /2.5/ b;", {"b"}),
        ("public <s> = (a | b)+ x | (a | b | c)+ y;", None),
    ],
)
def test_the_sentences_of_a_grammar(load, rules, expected):
    if expected is None:  # Its weights have no finite deterministic form.
        assert sentences(load(HEADER + rules), 2).keys() == {"a x", "b x", "a y", "b y", "c y"}
    else:
        assert sentences(load(HEADER + rules)).keys() == expected


def test_weights_become_probabilities(load):
    found = sentences(load(HEADER + "public <s> = /6/ a b | /3/ a c | /1/ (a | d);"))
    assert found == pytest.approx({"a b": 0.6, "a c": 0.3, "a": 0.05, "d": 0.05}, rel=1e-4)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("public <s> = a", "line 3: the file ends where `;` is due"),
        ("public <s> = a\n<t> = b;", "line 4: `=` stands .* End the rule before"),
        ("public <s> = (a\n| b;", "line 4: .* the `\\)` for the `\\(` of line 3"),
        ("public <s> = a | ;", "line 3: `;` stands where a word or a rule"),
        ("public <s> = a;\n\n<t> = <u>;", "line 5: <u> is not defined"),
        ("public <s> = a;\n<s> = b;", "line 4: <s> is already defined"),
        ("<s> = a;", "no rule is public"),
        ("public <s> = <s> a | b;", "line 3: <s> leads back to itself"),
        ("public <s> = /2/ a | b;", "line 3: weigh all alternatives or none"),
        ("public <s> = /x/ a;", "line 3: `/x/` is no weight"),
        ("public <s> = a; /* b", "line 3: `/\\*` has no closing"),
        ('public <s> = "a;', 'line 3: `"` has no closing'),
        ("import <other.*>;", "line 3: imports are not read"),
        ("public <s> = a <s>;", "allows no sentence"),
        ("public <s> = " + "(" * 5000 + "a" + ")" * 5000 + ";", "line 3: brackets nest"),
        ("public <s> = a" + "+" * 5000 + ";", "nest too deeply"),
    ],
    ids=lambda value: value[:25],
)
def test_a_faulty_grammar_is_explained(load, rules, message):
    with pytest.raises(SenoneError, match=f"input.txt.*{message}"):
        load(HEADER + rules)


@pytest.mark.parametrize(
    "rules",
    [
        "public <0> = a;" + "".join(f"public <{n + 1}> = <{n}> <{n}>;" for n in range(40)),
        "public <s> = (a | b)* a" + " (a | b)" * 40 + ";",
    ],
    ids=["long", "ambiguous"],
)
def test_a_grammar_that_explodes_is_refused(load, monkeypatch, rules):
    monkeypatch.setattr(automaton, "MOST_STEPS", 20_000)
    with pytest.raises(SenoneError, match="too large or too ambiguous"):
        load(HEADER + rules)


@pytest.mark.parametrize("clean", [HEADER + "public <s> = a [b];\n", "a\nb c\n"])
def test_files_as_users_save_them(load, clean):
    messy = "\ufeff\n" + clean.replace(" ", " \t").replace("\n", " \r\n\r\n").rstrip()
    assert sentences(load(messy)) == sentences(load(clean))


def test_a_word_list_is_a_loop_unless_isolated(load):
    loop = sentences(load("a\nb\na\n</s>\n"), 2)
    assert loop.keys() == {"", "a", "b", "a a", "a b", "b a", "b b"}
    assert loop["a b"] == pytest.approx(1 / 4)
    assert sentences(load("a\na b\n", isolated=True)) == pytest.approx({"a": 0.5, "a b": 0.5})


def test_the_kind_of_file_is_told_by_content(load, tmp_path):
    write_arpa(random_lm(0, 3), tmp_path / "model")
    (tmp_path / "packed").write_bytes(gzip.compress((tmp_path / "model").read_bytes()))
    assert as_language(tmp_path / "model").order == as_language(tmp_path / "packed").order == 3
    assert sentences(load("public <s> = a;")).keys() == {"a"}
    with pytest.raises(SenoneError, match="holds no words"):
        load("\n")
    with pytest.raises(SenoneError, match="line 1: looks like an n-gram"):
        load("-1.5 a -0.3\n")
    with pytest.raises(SenoneError, match="cannot be read"):
        as_language(tmp_path / "absent")
    with pytest.raises(UsageError, match="is no word list"):
        as_language(tmp_path / "model", isolated=True)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_and_its_lattice_keep_to_the_grammar(load, seed):
    lm = load(HEADER + "public <s> = a ab a | ab (a | cab) [abc] | /* none */ kab a+ ab;")
    model = random_model(seed)
    frames, allowed = random_frames(model, seed, 24), [s.split() for s in sentences(lm, 5)]
    exact = exact_scores(model, lm, frames, UNPRUNED, allowed)
    recognise = Recogniser(model, lm).recognise_frames
    for lattice in (False, True):
        found = recognise(frames, scorer_of(model), UNPRUNED, lattice=lattice)
        assert found.words == max(exact, key=exact.get)
    assert {entry.words for entry in found.lattice.nbest(50, UNPRUNED)} <= exact.keys()
