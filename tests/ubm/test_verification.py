import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from ubm.ubm_builders import blobs

from senone import SenoneError, enroll, train_ubm, ubm_statistics, verify
from senone.ubm.detection import ErrorCurve

RECORDINGS = [part + 0.2 * n for n, part in enumerate(np.split(blobs(1200), 6))]
IDS = [f"array{n:06d}" for n in range(6)]


def joint(mixture, means, x):
    densities = norm.logpdf(x[:, None], means, np.sqrt(mixture.variances)).sum(axis=2)
    return densities + np.log(mixture.weights)


def test_statistics_enrolment_and_scores_equal_their_formulas():
    ubm = train_ubm(RECORDINGS, 6)
    mixture, x = ubm.mixture, RECORDINGS[0]
    posteriors = softmax(joint(mixture, mixture.means, x), axis=1)
    counts, sums = posteriors.sum(axis=0)[:, None], posteriors.T @ x
    assert_allclose(ubm_statistics(ubm, x)[0][IDS[0]], np.hstack([counts, sums]), atol=2e-3)
    speakers = enroll(ubm, RECORDINGS, relevance=10)
    assert_allclose(speakers.means[0], (sums + 10 * mixture.means) / (counts + 10), atol=1e-3)

    def likelihood(means, x):
        return logsumexp(joint(mixture, means, x), axis=1).mean()

    raw = np.array([[likelihood(m, x) for x in RECORDINGS] for m in speakers.means])
    raw -= [likelihood(mixture.means, x) for x in RECORDINGS]
    z = (raw - raw.mean(axis=1, keepdims=True)) / raw.std(axis=1, keepdims=True)
    t = (raw - raw.mean(axis=0)) / raw.std(axis=0)
    trials = [(speaker, recording) for speaker in IDS for recording in IDS]
    for name, expected in {"none": raw, "z": z, "t": t, "s": (z + t) / 2}.items():
        cohort = None if name == "none" else RECORDINGS
        result = verify(ubm, speakers, RECORDINGS, trials, norm=name, cohort=cohort, relevance=10)
        assert_allclose(result.scores, expected.ravel(), atol=2e-3)
    with pytest.raises(SenoneError, match="another UBM"):
        verify(train_ubm(x, 6), speakers, RECORDINGS, trials)


def test_error_rates():
    quantiles = norm.ppf(np.linspace(0, 1, 20_001)[1:-1])
    curve = ErrorCurve.of(quantiles + 2, quantiles)
    assert curve.equal_error_rate == pytest.approx(norm.cdf(-1), abs=1e-3)
    assert curve.min_dcf(0.5) == pytest.approx(2 * norm.cdf(-1), abs=1e-3)
    assert ErrorCurve.of([1, 1], [1]).equal_error_rate == 0.5
    assert ErrorCurve.of([2, 3], [0, 1]).equal_error_rate == 0


def test_commands_verify_real_speakers(cli, corpora, tmp_path):
    files = sorted((corpora / "fsdd/test").glob("*/*.wav"))
    known, tests = files[::2], files[1::2]
    (tmp_path / "list").write_text("\n".join(file.stem for file in known))
    names = sorted({file.parent.name for file in files})
    lines = [f"{n}\t{f.stem} {'non' * (n != f.parent.name)}target" for f in tests for n in names]
    (tmp_path / "trials").write_bytes("\r\n".join(["\ufeff", *lines, "nobody x"]).encode())
    ubm, speakers, data = tmp_path / "ubm", tmp_path / "speakers", corpora / "fsdd/test"
    chosen = data, "--list", tmp_path / "list"
    assert cli("ubm", "train", *chosen, "-o", ubm, "--components", 32).status == 0
    assert cli("ubm", "enroll", ubm, *chosen, "-o", speakers).status == 0
    assert cli("ubm", "stats", ubm, *chosen, "-o", tmp_path / "s.npz").status == 0
    assert np.load(tmp_path / "s.npz")[known[0].stem].shape == (32, 61)
    outputs = "-o", tmp_path / "scores", "--det", tmp_path / "det.png"
    result = cli("ubm", "verify", ubm, speakers, data, "--trials", tmp_path / "trials", *outputs)
    assert (result.status, "nobody: not enrolled" in result.err) == (3, True)
    assert float(result.out.split()[1].rstrip("%")) < 10
    assert len((tmp_path / "scores").read_text().splitlines()) == len(lines)
    assert (tmp_path / "det.png").read_bytes().startswith(b"\x89PNG")
