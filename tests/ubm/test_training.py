import numpy as np
import pytest
from mpi_launcher import mpiexec
from numpy.testing import assert_allclose, assert_array_equal
from ubm.ubm_builders import blobs

from senone import load_ubm, train_ubm
from senone.progress import Progress

X = blobs(40_000)


def test_schedule_and_bounds():
    ubm = train_ubm(X, 6, floor_cov=0.3, ceil_cov=0.5)
    assert [made.components for made in ubm.history] == [1, 2, 2, 4, 4, 6, 6, 6, 6]
    ratios = ubm.mixture.variances / X.var(axis=0)
    assert (ratios.min(), ratios.max()) == pytest.approx((0.3, 0.5), rel=1e-3)
    assert len(train_ubm(X, 4, iterations=(1, 9), llk_gain=99).history) == 5
    assert len(train_ubm(X, 4, init="subsets", llk_gain=99).history) == 3


def test_threads_and_streaming_leave_the_file_the_same(tmp_path):
    train_ubm(X, 24, output=tmp_path / "a", full=True, jobs=1)
    train_ubm(X, 24, output=tmp_path / "b", full=True, jobs=3, memory_gb=0)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_full_covariances_stay_positive_definite_on_few_frames():
    mixture = train_ubm(X[:40], 16, full=True).mixture
    assert np.linalg.eigvalsh(mixture.covariances).min() > 1e-4


def test_a_killed_run_resumes_but_not_on_other_data(tmp_path):
    class Log(Progress):
        def __init__(self, fatal="never"):
            self.lines, self.fatal = [], fatal

        def note(self, message):
            self.lines.append(message)
            if message.startswith(self.fatal):
                raise KeyboardInterrupt

    for data, expected in (X, "Resuming"), (X + 1, "Starting afresh"):
        with pytest.raises(KeyboardInterrupt):
            train_ubm(X, 8, output=tmp_path / "u", progress=Log("Pass 4"))
        assert load_ubm(tmp_path / "u.partial").mixture.gaussian_count == 4
        resumed = train_ubm(data, 8, output=tmp_path / "u", progress=(log := Log()))
        assert expected in log.lines[1]
        assert_array_equal(resumed.mixture.means, train_ubm(data, 8).mixture.means)
        assert not (tmp_path / "u.partial").exists()


def test_pytorch_gives_the_same_model():
    pytest.importorskip("torch")
    ours, theirs = (
        train_ubm(X + 1000, 8, full=True, preselect=3, device=device) for device in (None, "cpu")
    )
    assert_allclose([p[2] for p in ours.history], [p[2] for p in theirs.history], atol=1e-3)
    assert_allclose(ours.mixture.covariances, theirs.mixture.covariances, atol=0.02)


def test_two_ranks_give_the_model_of_one(tmp_path):
    for number, part in enumerate([*np.split(X, 8), np.full((5, 7), np.nan)]):
        np.save(tmp_path / f"{number}.npy", part)
    options = ["--components", 8, "--full", "--init", "subsets", "-o", tmp_path / "two"]
    one = train_ubm(tmp_path, 8, full=True, init="subsets")
    result = mpiexec(2, "-m", "senone", "ubm", "train", tmp_path, *options)
    assert result.returncode == 3
    assert result.stderr.count("Wrote") == result.stderr.count("8.npy: frame 0 holds NaN") == 1
    assert_allclose(
        load_ubm(tmp_path / "two").mixture.covariances, one.mixture.covariances, 0, 1e-4
    )


def test_bad_inputs_are_listed(cli, tmp_path):
    for name, part in {"a": X[:90], "b": X[90:200], "narrow": X[:9, :3], "empty": X[:0]}.items():
        np.save(tmp_path / f"{name}.npy", part)
    result = cli("ubm", "train", tmp_path, "-o", tmp_path / "u", "--components", 2)
    assert result.status == 3
    assert "narrow.npy: features of 3 dimensions" in result.err
    assert "empty.npy: the features are empty" in result.err
    result = cli("ubm", "train", tmp_path, "-o", tmp_path / "u", "--components", 256)
    assert (result.status, "200 frames are too few" in result.err) == (1, True)


def test_joined_streams_train_like_whole_frames():
    joined = train_ubm([X[:900, :3], X[900:2000, :3]], 4, join=([X[:900, 3:], X[900:2000, 3:]],))
    assert_array_equal(joined.mixture.means, train_ubm(X[:2000], 4).mixture.means)
