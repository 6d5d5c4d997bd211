import kaldiio
import numpy as np
import pytest

import senone
from senone.errors import SenoneError


@pytest.fixture(scope="module")
def saved(synthetic, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("states")
    model.align_corpus(synthetic.folder, output=folder, format="states")
    return folder


def test_the_command_saves_matrices_counts_checks_and_a_plot(synthetic, model_file, tmp_path, cli):
    arguments = "--model", model_file, "--splice", 5, "--plot", "-o", tmp_path
    result = cli("lda", synthetic.folder, *arguments)
    assert result.status == 0
    assert "ok      Largest off-diagonal residue" in result.out
    matrix, total, within, values = (
        np.load(tmp_path / f"{name}.npy")
        for name in ("lda", "total_scatter", "within_scatter", "eigenvalues")
    )
    np.testing.assert_allclose(matrix @ within @ matrix.T, np.eye(143), atol=1e-6)
    np.testing.assert_allclose(matrix @ total @ matrix.T, np.diag(1 + values), atol=1e-6)
    np.testing.assert_allclose(kaldiio.load_mat(str(tmp_path / "lda.mat")), matrix, atol=1e-6)
    counts = [
        int(line.split()[1]) for line in (tmp_path / "counts.txt").read_text("utf-8").splitlines()
    ]
    assert sum(counts) == pytest.approx(100 * synthetic.seconds, rel=0.01)
    assert (tmp_path / "lda.png").read_bytes().startswith(b"\x89PNG")


def test_saved_alignments_serve_their_own_model_and_one_with_another_tree(synthetic, model, saved):
    direct = senone.lda(synthetic.folder, model, dimension=20)
    again = senone.lda(synthetic.folder, model, alignments=saved, dimension=20)
    np.testing.assert_array_equal(direct.matrix, again.matrix)

    other = senone.train(synthetic.folder, until="tri", states=50)
    mapped = senone.lda(synthetic.folder, other, alignments=saved).statistics.counts
    assert np.corrcoef(mapped, other.acoustic.mixtures.senone_occupancies)[0, 1] > 0.8


def test_classes_can_be_states_phones_or_a_map(synthetic, model, saved, tmp_path):
    (tmp_path / "map").write_text("a vowel\r\ne\tvowel\r\n\r\ns.1 hiss\r\nx lost\r\n")
    states, phones, mapped = (
        senone.lda(synthetic.folder, alignments=saved, classes=classes, dimension=5)
        for classes in ("states", "phones", tmp_path / "map")
    )
    count = {
        n: c
        for a in (states, phones, mapped)
        for n, c in zip(a.class_names, a.statistics.counts, strict=True)
    }
    assert count["a"] == count["a.0"] + count["a.1"] + count["a.2"]
    assert (count["vowel"], count["hiss"]) == (count["a"] + count["e"], count["s.1"])
    warnings = [check.finding for check in mapped.checks if not check.passed]
    assert warnings[0].startswith("Classes seen: 2")
    assert warnings[1] == "Classes never seen: 1 (lost)"


def test_faulty_input_is_named(synthetic, model, saved, tmp_path):
    lines = (saved / "speaker1" / "speaker1-01.states").read_text("utf-8").splitlines()
    path = tmp_path / "one.states"
    for changed, cause in [
        (lines[:5] + lines[6:], "line 6"),
        (lines[:-1], "its saved alignment"),
        ([line.replace("\tsil\t", "\tzz\t") for line in lines], "phone `zz`"),
    ]:
        path.write_text("\n".join(changed), "utf-8")
        with pytest.raises(SenoneError, match=cause):
            senone.lda(synthetic.folder, model, alignments=path)
    with pytest.raises(SenoneError, match="Give a model, alignments or both"):
        senone.lda(synthetic.folder)
    with pytest.raises(SenoneError, match="Cannot keep 92 of 91"):
        senone.lda(synthetic.folder, model, dimension=92)
