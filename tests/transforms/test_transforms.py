import subprocess

import kaldiio
import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from senone.errors import SenoneError
from senone.estimation.workers import Workers
from senone.features.featureset import FeatureSet
from senone.features.stream import FeatureStream
from senone.gmm.mixtures import Mixtures
from senone.gmm.statistics import Labels
from senone.transforms.fmllr import (
    FmllrOptions,
    apply_transforms,
    estimate_transforms,
    identity_transforms,
)
from senone.transforms.lda import accumulate_scatter, estimate_lda
from senone.transforms.mllt import completed, deviation_statistics, estimate_rotation
from senone.transforms.rows import RowStatistics, weighted_scatters


def feature_set(*speakers):
    lengths = np.array([len(frames) for frames in speakers])
    frames, count = np.concatenate(speakers).astype(np.float32), len(speakers)
    offsets, numbers = np.append(0, lengths.cumsum()), np.arange(count, dtype=np.int32)
    return FeatureSet(frames, offsets, (None,) * count, numbers, lengths / 100, lengths / 100)


def labelled(random, count, dimension, classes):
    """Frames from diagonal Gaussians, with their classes and the Gaussians."""
    shape = classes, dimension
    means, variances = random.normal(0, 2, shape), random.uniform(0.2, 3, shape)
    chosen = random.integers(classes, size=count, dtype=np.int32)
    frames = random.normal(means[chosen], np.sqrt(variances[chosen]))
    return frames, chosen, Mixtures.single(means, variances, np.ones(classes))


def hard(classes):
    return Labels(
        np.arange(len(classes), dtype=np.int32), classes, np.ones(len(classes), np.float32)
    )


def lda_of(frames, classes):
    stream = FeatureStream.of(feature_set(*np.array_split(frames, 7)))
    statistics = accumulate_scatter(stream, classes, classes.max() + 1, Workers())
    return estimate_lda(statistics), statistics


def correlated(dimension=10, classes=30):
    random = np.random.default_rng(dimension)
    frames, chosen, _ = labelled(random, 6000, dimension, classes)
    return (frames @ random.normal(size=(dimension, dimension)) + 5).astype(np.float32), chosen


@pytest.mark.parametrize("dimension", [10, 143])
def test_lda_diagonalises_both_scatters_at_full_size(dimension):
    lda, statistics = lda_of(*correlated(dimension, classes=200))
    within, total = (lda.matrix @ s @ lda.matrix.T for s in (statistics.within, statistics.total))
    np.testing.assert_allclose(within, np.eye(dimension), atol=1e-6)
    np.testing.assert_allclose(total, np.diag(1 + lda.eigenvalues), atol=1e-6)
    assert (np.diff(lda.eigenvalues) <= 0).all()


def test_lda_finds_scikit_learns_subspace():
    frames, classes = correlated()
    theirs = LinearDiscriminantAnalysis(solver="eigen").fit(frames.astype(float), classes).scalings_
    assert subspace_angles(lda_of(frames, classes)[0].matrix[:4].T, theirs[:, :4]).max() < 1e-6


def test_lda_gives_kaldis_matrix(kaldi_bin, tmp_path):
    frames, classes = correlated()
    ours = lda_of(frames, classes)[0].matrix[:4]
    phones = " ".join(map(str, range(1, classes.max() + 2)))
    (tmp_path / "topo").write_text(
        f"<Topology> <TopologyEntry> <ForPhones> {phones} </ForPhones> <State> 0 <PdfClass> 0 "
        "<Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State> </TopologyEntry> "
        "</Topology>"
    )
    kaldiio.save_ark(str(tmp_path / "feats"), {"u": frames})
    (tmp_path / "post").write_text("u " + " ".join(f"[ {2 * c + 1} 1 ]" for c in classes) + "\n")
    for command in (
        "gmm-init-mono topo 10 model tree",
        "acc-lda model ark:feats ark:post statistics",
        "est-lda --dim=4 lda.mat statistics",
    ):
        program, *arguments = command.split()
        subprocess.run([kaldi_bin / program, *arguments], cwd=tmp_path, check=True)
    theirs = kaldiio.load_mat(str(tmp_path / "lda.mat"))
    np.testing.assert_allclose(
        ours * np.sign((ours * theirs).sum(axis=1))[:, None], theirs, atol=1e-3
    )


def test_lda_survives_constant_repeated_and_perfectly_separating_columns():
    frames, classes = correlated(4)
    extra = np.column_stack([np.full(len(frames), 7.1), frames[:, 0], classes])
    lda, _ = lda_of(np.hstack([frames, extra]), classes)
    assert (lda.rank, lda.matrix.shape, np.linalg.matrix_rank(lda.matrix)) == (5, (7, 7), 7)
    assert np.isfinite(lda.eigenvalues).all()
    assert np.abs(lda.matrix[0]).argmax() == 6
    with pytest.raises(SenoneError, match="two or more classes"):
        lda_of(frames, 0 * classes)


def test_weighted_scatters_are_sums_of_outer_products():
    random = np.random.default_rng(0)
    vectors, weights = random.random((700, 41), np.float32), random.random((700, 3), np.float32)
    expected = np.einsum("tm,ti,tj->mij", weights.astype(float), vectors, vectors)
    np.testing.assert_allclose(weighted_scatters(vectors, weights), expected, rtol=1e-5)


@pytest.mark.parametrize(("seed", "columns"), [(0, 6), (1, 6), (2, 7), (3, 7)])
def test_row_updates_never_fall_and_end_where_the_gradient_vanishes(seed, columns):
    random = np.random.default_rng(seed)
    roots = random.normal(size=(6, columns, 30))
    linear = random.normal(0, 10, (6, columns)) * (columns > 6)
    statistics = RowStatistics(30, linear, roots @ roots.transpose(0, 2, 1))
    matrices = [statistics.improve(np.eye(6, columns), sweeps) for sweeps in (*range(20), 2000)]
    assert np.diff(list(map(statistics.objective, matrices))).min() > -1e-9
    for step in 1e-5 * random.normal(size=(5, 6, columns)):
        slope = statistics.objective(matrices[-1] + step) - statistics.objective(
            matrices[-1] - step
        )
        assert abs(slope) < 1e-8


def class_gaussians(frames, classes):
    groups = [frames[classes == c] for c in range(classes.max() + 1)]
    return (np.float32([f(group, axis=0) for group in groups]) for f in (np.mean, np.var))


@pytest.mark.parametrize("noise_dimensions", [0, 3], ids=["mllt", "hlda"])
def test_rotation_never_lowers_the_likelihood_and_unmixes_the_sources(noise_dimensions):
    random = np.random.default_rng(5)
    sources, classes, _ = labelled(random, 20_000, 4, 25)
    sources = np.hstack([sources, random.normal(size=(len(sources), noise_dimensions))])
    size = sources.shape[1]
    mixing = np.eye(size) + 0.25 * random.normal(size=(size, size))
    inputs = sources @ mixing.T
    covariance, matrix, likelihoods = np.cov(inputs.T, bias=True), np.eye(4, size), []
    for _ in range(25):
        basis = completed(matrix, covariance, inputs.mean(axis=0))
        frames = np.float32(inputs @ basis.T)
        means, variances = class_gaussians(frames, classes)
        # The dropped rows are white, so they add only a constant.
        spread = np.log(variances[classes, :4].astype(float)).sum(axis=1).mean()
        likelihoods.append(np.linalg.slogdet(basis)[1] - spread / 2)
        statistics = deviation_statistics(frames, hard(classes), means, variances[:, :4], Workers())
        rotation = estimate_rotation(
            statistics, variances[:, :4], np.cov(frames.T) if noise_dimensions else None
        )
        assert rotation.objectives[1] >= rotation.objectives[0]
        matrix = rotation.matrix @ basis
    assert np.diff(likelihoods).min() > -1e-4
    leaks = np.sort(np.abs(matrix @ mixing), axis=1)
    assert (leaks[:, -2] < 0.1 * leaks[:, -1]).all()


def test_fmllr_undoes_each_speakers_distortion_and_barely_moves_on_little_speech():
    random = np.random.default_rng(2)
    clean, classes, mixtures = labelled(random, 40_005, 5, 40)
    speakers = [
        part @ (np.eye(5) + 0.2 * random.normal(size=(5, 5))) + random.normal(size=5)
        for part in np.split(clean, [20_000, 40_000])
    ]
    features = feature_set(*speakers, np.zeros((3, 5)))
    transforms = estimate_transforms(
        mixtures,
        features,
        hard(classes),
        Workers(),
        FmllrOptions(prior_frames=100),
        identity_transforms(features),
    )
    apply_transforms(features, transforms, Workers())
    errors = features.frames[:40_000] - clean[:40_000]
    assert np.abs(errors).mean() < 0.05
    assert np.abs(transforms[2] - np.eye(5, 6)).max() < 0.2
    np.testing.assert_array_equal(transforms[3], np.eye(5, 6))
