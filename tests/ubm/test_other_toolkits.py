import kaldiio
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from ubm.ubm_builders import blobs, kaldi

from senone import GaussianMixture, SenoneError, load_ubm, train_ubm, ubm_statistics
from senone.features.pipeline import apply_to_batch
from senone.features.sidekit_files import list_shows, read_show
from senone.features.steps import SlidingNormalise
from senone.features.voice import EnergyDetector

X = blobs(600)


@pytest.fixture
def archive(tmp_path):
    kaldiio.save_ark(str(tmp_path / "x.ark"), {"a": X[:550], "b": X[550:]})
    return f"ark:{tmp_path}/x.ark"


def test_kaldi_reads_our_ubms_and_we_read_its(archive, tmp_path):
    model, ours, theirs = GaussianMixture(4).fit(X), tmp_path / "ours", tmp_path / "theirs"
    model.to_ubm().save(ours, "kaldi")
    kaldi("gmm-global-get-frame-likes", ours, archive, f"ark:{theirs}")
    likes = np.concatenate([values for _, values in kaldiio.load_ark(str(theirs))])
    assert_allclose(likes, model.score_samples(X), atol=1e-3)
    for binary in "--binary=true", "--binary=false":
        kaldi("gmm-global-copy", binary, ours, theirs)
        assert_allclose(load_ubm(theirs).mixture.means, model.means_, atol=1e-4)
        kaldi("gmm-global-to-fgmm", binary, ours, theirs)
        assert_allclose(load_ubm(theirs).mixture.diagonal.variances, model.covariances_, 1e-4)
    train_ubm(X, 4, full=True).save(ours, "kaldi")
    kaldi("ivector-extractor-init", "--ivector-dim=2", ours, theirs)
    ours.write_bytes(ours.read_bytes()[:-30])
    with pytest.raises(SenoneError, match="not a Kaldi UBM"):
        load_ubm(ours)


@pytest.mark.parametrize("format", ["senone", "kaldi", "sidekit"])
def test_full_ubms_survive_each_format(format, tmp_path):
    ubm = train_ubm(X, 4, full=True)
    ubm.save(tmp_path / "u", format)
    assert_allclose(load_ubm(tmp_path / "u").mixture.covariances, ubm.mixture.covariances, 0, 1e-4)


def test_we_write_what_sidekit_wrote(formats, tmp_path):
    h5py = pytest.importorskip("h5py")
    load_ubm(formats / "sidekit/ubm.h5").save(tmp_path / "u.h5", "sidekit")
    with h5py.File(formats / "sidekit/ubm.h5") as theirs, h5py.File(tmp_path / "u.h5") as ours:
        assert set(ours) == set(theirs)
        for name in set(theirs) - {"cov_var_ctl"}:
            assert_allclose(ours[name][()], theirs[name][()], rtol=1e-4, atol=1e-30)


def test_sidekit_features_in_each_compression(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file["s/plain/cep"], file["s/plain/energy"] = X[:, 1:], X[:, 0]
        file["s/plain/vad"] = (np.arange(600) < 100).astype("int8")
        file["s/htk/cep"], file["s/htk/cep_comp"] = np.int16([[0, 10]]), [2.0, 4.0]
        file["s/eight/cep"] = np.uint8([[0], [32], [64], [192], [255]])
        file["s/eight/cep_header"] = [[0, 13107, 26214, 65535]]
        file["s/eight/cep_min_range"] = [-1.0, 5.0]
    eight, htk, plain = map(read_show, list_shows(tmp_path / "f.h5"))
    assert_allclose(eight.ravel(), [-1, -0.5, 0, 1, 4], atol=1e-9)
    assert_array_equal(htk, [[2, 7]])
    assert_array_equal(plain, X)
    sums, problems = ubm_statistics(train_ubm(X, 2), tmp_path / "f.h5")
    assert (sums["s/plain"][:, 0].sum(), len(problems)) == (pytest.approx(100), 2)


@pytest.mark.parametrize(
    ("method", "mode"), [(None, "ark"), (None, "ark,t"), (2, "ark"), (3, "ark"), (5, "ark")]
)
def test_archives_are_listed_whole(archive, tmp_path, method, mode):
    options = ["--compress", f"--compression-method={method}"] if method else []
    kaldi("copy-feats", *options, archive, f"{mode},scp:{tmp_path}/y.ark,{tmp_path}/y.scp")
    for name in "y.ark", "y.scp":
        ubm = train_ubm(tmp_path / name, 1)
        assert_allclose(ubm.mixture.means[0], X.mean(axis=0), atol=0.01)
        assert (ubm.mixture.occupancies[0], ubm.problems) == (pytest.approx(600), ())
    (tmp_path / "y.ark").write_bytes((tmp_path / "y.ark").read_bytes()[:-20])
    assert "after 'a'" in train_ubm(tmp_path / "y.ark", 1).problems[0].reason


def test_sliding_normalisation_and_voice_detection_equal_kaldis(archive, tmp_path):
    out = tmp_path / "out.ark"
    options = "--center", "--norm-vars", "--cmn-window=101"
    kaldi("apply-cmvn-sliding", *options, archive, f"ark:{out}")
    theirs = np.concatenate([matrix for _, matrix in kaldiio.load_ark(str(out))])
    assert_allclose(
        apply_to_batch(X, [0, 550, 600], [SlidingNormalise(101, True)]), theirs, 0, 1e-4
    )
    kaldi(
        "compute-vad",
        "--vad-energy-threshold=-0.5",
        "--vad-frames-context=2",
        archive,
        f"ark:{out}",
    )
    labels = dict(kaldiio.load_ark(str(out)))["a"]
    assert 0.1 < labels.mean() < 0.9
    assert_array_equal(EnergyDetector(-0.5, context=2).speech(X[:550]), labels)
