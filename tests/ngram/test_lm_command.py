import json
import re
import shutil
import subprocess

import pytest

from senone.ngram.arpa import read_arpa
from senone.ngram.kneser_ney import train_lm
from senone.ngram.perplexity import perplexity


def test_perplexity_leaves_out_unknown_words(small_arpa):
    result = perplexity(small_arpa, ["ja nö", "ja what nö"])
    assert result.log10_prob == pytest.approx((-0.1 - 0.05 - 0.2) + (-0.1 - 0.7 - 0.2))
    assert result.perplexity == pytest.approx(10 ** (1.35 / 6))
    assert (result.sentences, result.words, result.unknown_words) == (2, 5, 1)
    assert result.commonest_unknown == (("what", 1),)
    assert result.perplexity_with_unknown is None


def test_unknown_words_are_context_where_the_model_has_unk(log10_scores):
    model = train_lm(["a <unk> b", "a b a"]).model
    scores = log10_scores(model, ["a", "<unk>", "b", "</s>"])
    result = perplexity(model, ["a what b"])
    assert result.log10_prob == pytest.approx(scores.sum() - scores[1])
    assert result.perplexity_with_unknown == pytest.approx(10 ** -scores.mean())


def test_train_prune_and_measure(cli, sample_text, tmp_path):
    text, full, pruned = tmp_path / "text", tmp_path / "lm.arpa.gz", tmp_path / "pruned.arpa"
    text.write_text("\n".join(sample_text(200)))
    assert cli("lm", "train", text, "-o", full, "--order", 4).status == 0
    assert cli("lm", "prune", full, "-o", pruned, "--size", 200).status == 0
    assert (read_arpa(full).order, sum(read_arpa(pruned).counts)) == (4, 200)
    figures = json.loads(cli("lm", "perplexity", full, text, "--json").out)
    expected = perplexity(train_lm(text, 4).model, text)
    assert figures["perplexity"] == pytest.approx(expected.perplexity, rel=1e-5)
    assert f"Perplexity {figures['perplexity']:.2f}\n" in cli("lm", "perplexity", full, text).out


def test_normalising_text_lexicon_and_model(cli, small_arpa, tmp_path):
    text, lexicon, out = tmp_path / "text", tmp_path / "lexicon", tmp_path / "lm.arpa"
    text.write_text("<s> “Ja, NÖ!” </s>\n", "utf-8")
    lexicon.write_text("JA j a\nJA(2) j o\nDOCH d o x\n")
    assert "--normalise removes it" in cli("lm", "train", text, "-o", out).err
    cli("lm", "train", text, "-o", out, "--normalise", "--vocabulary", lexicon)
    assert read_arpa(out).words == ("<unk>", "doch", "ja", "<s>", "</s>")
    small_arpa.write_text(small_arpa.read_text("utf-8").replace("ja", "JA"), "utf-8")
    assert "use --normalise" in cli("lm", "perplexity", small_arpa, text).err
    figures = json.loads(cli("lm", "perplexity", small_arpa, text, "--normalise", "--json").out)
    assert figures["log10_prob"] == pytest.approx(-0.35)


def test_training_on_a_corpus_and_on_counts(cli, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "text").write_text("u1 go\n")
    (tmp_path / "counts").write_text("<s> go </s> 1\n")
    assert cli("lm", "train", tmp_path / "data", "-o", tmp_path / "a").status == 0
    assert cli("lm", "train", "--counts", tmp_path / "counts", "-o", tmp_path / "b").status == 0
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_failures_write_nothing(cli, small_arpa, tmp_path):
    (tmp_path / "empty").write_text("\n<s> </s>\n")
    result = cli("lm", "train", tmp_path / "empty", "-o", tmp_path / "out")
    assert (result.status, "empty: holds no words" in result.err) == (1, True)
    assert cli("lm", "prune", small_arpa, "-o", tmp_path / "out").status == 2
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not shutil.which("irstlm"), reason="IRSTLM is not installed")
def test_irstlm_and_senone_read_each_other(cli, sample_text, tmp_path):
    def irstlm(*arguments):
        command = ["irstlm", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    text = tmp_path / "text"
    text.write_text("".join(f"<s> {line} </s>\n" for line in sample_text(300)))
    irstlm("tlm", "-tr=text", "-n=4", "-lm=wb", "-o=theirs.arpa")
    cli("lm", "train", text, "-o", tmp_path / "ours.arpa", "--order", 4)
    for name in ("theirs.arpa", "ours.arpa"):
        theirs = re.search(r"PP=(\S+)", irstlm("compile-lm", name, "--eval=text"))[1]
        assert perplexity(tmp_path / name, text).perplexity == pytest.approx(
            float(theirs), abs=0.01
        )
