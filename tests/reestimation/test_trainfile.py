from dataclasses import replace

import pytest
from reestimation_checks import assert_same_parameters

import senone
from senone.corpus.htk_text import htk_strings
from senone.errors import SenoneError
from senone.reestimation.run import reestimate


@pytest.fixture
def untold(utterances):
    return [replace(u, text=None) for u in utterances[:10]]


def as_mlf(rows):
    entries = (f'"*/{id}.lab"\n' + "".join(f"{x}\n" for x in row) + ".\n" for id, row in rows)
    return "#!MLF!#\n" + "".join(entries)


def as_text(rows):
    return "".join(f"{id}\t{' '.join(row)}\n" for id, row in rows)


@pytest.mark.parametrize("write", [as_text, as_mlf])
def test_words_in_a_file_give_the_same_model_as_words_beside_the_audio(
    tri, utterances, untold, tmp_path, write
):
    text = write((u.id, u.text.upper().strip(".").split()) for u in utterances[:10])
    (tmp_path / "t").write_text(text.replace("\n", " \n\n"), "utf-8-sig", newline="\r\n")
    result = reestimate(tri, untold, trainfile=tmp_path / "t")
    assert not result.problems
    assert_same_parameters(result.model, reestimate(tri, utterances[:10]).model)


def test_our_own_alignments_serve_as_model_names_with_their_word_boundaries(
    tri, utterances, untold, tmp_path
):
    senone.Model(tri).align_corpus(utterances[:10], output=tmp_path, format="mlf")
    [path] = tmp_path.rglob("*.mlf")
    expected = reestimate(tri, utterances[:10])
    by_words = reestimate(tri, untold, trainfile=path, labels="words")
    assert_same_parameters(by_words.model, expected.model)
    by_models = reestimate(tri, untold, trainfile=path).accumulators.models
    usual = expected.accumulators.models
    assert list(by_models.keys) == list(usual.keys[usual.counts > 0.5])


@pytest.mark.parametrize("form", ["{}", "a-{}+e", "{}_I"])
def test_model_names_are_followed_exactly(synthetic, mono, untold, tmp_path, form):
    rows = [
        (u.id, ["SIL", *(form.format(p.label) for p in synthetic.phones[u.id])]) for u in untold
    ]
    (tmp_path / "t").write_text(as_text(rows), "utf-8")
    reestimate(mono, untold, trainfile=tmp_path / "t", dumpcount=tmp_path / "counts")
    counts = dict(line.split()[:3:2] for line in (tmp_path / "counts").read_text().splitlines())
    assert float(counts["sil"]) == 10  # None is added between the words or at the end.
    assert float(counts["a"]) == sum(row.count(form.format("a")) for _, row in rows)


def test_every_utterance_and_entry_is_used_or_listed(synthetic, tri_file, tmp_path, cli):
    rows = {id: [p.label for p in phones] for id, phones in synthetic.phones.items()}
    rows["stranger"] = rows.pop("speaker1-01")
    rows["speaker1-02"] += ["zz"]
    rows["speaker1-03"] *= 30
    (tmp_path / "t").write_text(as_mlf(rows.items()), "utf-8")
    options = "-o", tmp_path / "m", "--trainfile", tmp_path / "t"
    result = cli("reestimate", tri_file, synthetic.folder, *options)
    assert (result.status, "4 left out" in result.err) == (3, True)
    for cause in ("no transcript in", "no unit for 'zz'", "too short", "'stranger' is not in"):
        assert cause in result.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('#!MLF!#\n"*/a.lab"\nx\n', "line 2: this entry has no closing"),
        ('#!MLF!#\n"*/a.lab"\n.\n"*/a.rec"\n.\n', "line 4: a second entry"),
        ('#!MLF!#\n"*" -> folder\n', "line 2: not a label file's name"),
        ("a x\na y\n", "line 2"),
        ("", "fits no utterance"),
    ],
)
def test_a_faulty_file_names_the_line(tri, untold, tmp_path, text, cause):
    (tmp_path / "t").write_text(text)
    with pytest.raises(SenoneError, match=cause):
        reestimate(tri, untold, trainfile=tmp_path / "t")


def test_htk_strings_are_unquoted():
    line = r""""a b" \'em it's \312\203 "\"x" """
    assert htk_strings(line) == ["a b", "'em", "it's", "ʃ", '"x']
