from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from senone.arrays import offsets_of
from senone.estimation.workers import Workers
from senone.gmm.growth import kmeans, pooled, share_out, split, without_starved
from senone.gmm.mixtures import Mixtures
from senone.gmm.scoring import score_all
from senone.gmm.statistics import Labels, accumulate, gaussian_posteriors, group_by_class
from senone.gmm.update import UpdateOptions, maximum_likelihood


def random_mixtures(random, sizes, dimension):
    shape = sum(sizes), dimension
    means, variances = random.normal(size=shape), random.uniform(0.5, 2, shape)
    weights = random.uniform(0.1, 1, shape[0])
    single = replace(Mixtures.single(means, variances, 100 * weights), weights=weights)
    return single.take(np.arange(shape[0]), offsets_of(sizes))


def gaussian_scores(mixtures, frames):
    deviations = np.sqrt(mixtures.variances.astype(float))
    densities = norm.logpdf(frames.astype(float)[:, None], mixtures.means, deviations)
    return densities.sum(axis=2) + np.log(mixtures.weights)


def random_labels(random, count, frames, classes):
    rows, chosen = (random.integers(n, size=count, dtype=np.int32) for n in (frames, classes))
    return Labels(rows, chosen, random.random(count, np.float32))


def all_in_one(frames):
    rows = np.arange(len(frames), dtype=np.int32)
    return group_by_class([Labels(rows, 0 * rows, np.ones(len(rows), np.float32))], 1)


@pytest.mark.parametrize(("dimension", "centre"), [(1, 0), (13, 0), (40, 0), (143, 0), (13, 3000)])
def test_scores_match_scipy_even_far_from_zero(dimension, centre):
    random = np.random.default_rng(dimension)
    mixtures = random_mixtures(random, [1, 2, 3, 4, 5, 9, 33], dimension)
    mixtures = replace(mixtures, means=mixtures.means + np.float32(centre))
    frames = random.normal(centre, 3, (37, dimension)).astype(np.float32)
    parts = np.split(gaussian_scores(mixtures, frames), mixtures.starts[1:-1], axis=1)
    expected = np.column_stack([logsumexp(part, axis=1) for part in parts])
    tolerance = 0.02 if centre else 1e-4
    np.testing.assert_allclose(score_all(mixtures.scorer, frames), expected, 2e-6, tolerance)


@pytest.mark.parametrize("dimension", [1, 7, 39])
def test_statistics_match_plain_sums_and_add_up(dimension):
    random = np.random.default_rng(dimension)
    mixtures = random_mixtures(random, [1, 5, 2, 8, 3], dimension)
    frames = random.normal(size=(300, dimension)).astype(np.float32)
    labels = random_labels(random, 500, len(frames), classes=4)
    own = labels.classes[:, None] == mixtures.owners
    scores = np.where(own, gaussian_scores(mixtures, frames[labels.rows]), -np.inf)
    posteriors = softmax(scores, axis=1) * labels.weights[:, None]
    x = frames[labels.rows].astype(float)

    def gathered(part):
        return accumulate(mixtures, frames, group_by_class([part], 5), Workers())

    whole = gathered(labels)
    expected = posteriors.T @ np.column_stack([np.ones(len(x)), x, x * x])
    np.testing.assert_allclose(whole.moments, expected, atol=1e-3)
    assert whole.log_likelihood == pytest.approx(logsumexp(scores, axis=1) @ labels.weights)
    halves = gathered(labels.take(slice(123))) + gathered(labels.take(slice(123, None)))
    np.testing.assert_allclose(halves.moments, whole.moments, atol=1e-10)

    shares = gaussian_posteriors(mixtures, frames, group_by_class([labels], 5))
    large = np.where(posteriors > 0.01 * labels.weights[:, None], posteriors, 0).sum(axis=0)
    np.testing.assert_allclose(np.bincount(shares.classes, shares.weights, 19), large, atol=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_update_is_scikit_learns():
    random = np.random.default_rng(0)
    start = random_mixtures(random, [6], 5)
    frames = random.normal(size=(2000, 5)).astype(np.float32)
    moments = accumulate(start, frames, all_in_one(frames), Workers()).moments
    ours, report = maximum_likelihood(start, moments, UpdateOptions(np.full(5, 1e-9)))
    initial = {"weights_init": start.weights, "means_init": start.means}
    theirs = GaussianMixture(
        6,
        covariance_type="diag",
        max_iter=1,
        reg_covar=0,
        precisions_init=1 / start.variances,
        **initial,
    ).fit(frames.astype(float))
    np.testing.assert_allclose(ours.weights, theirs.weights_, atol=1e-6)
    np.testing.assert_allclose(ours.means, theirs.means_, atol=1e-5)
    np.testing.assert_allclose(ours.variances, theirs.covariances_, atol=1e-5)
    assert (report.floored_variances, report.starved_gaussians) == (0, 0)


def test_an_update_floors_variances_and_leaves_starved_gaussians():
    start = random_mixtures(np.random.default_rng(0), [2, 1], 1)
    moments = np.array([[10, 20, 40.0], [1, 5, 25], [0, 0, 0]])
    updated, report = maximum_likelihood(start, moments, UpdateOptions(np.array([0.25])))
    assert (updated.means[0], updated.variances[0]) == (2, 0.25)
    np.testing.assert_array_equal(updated.means[1:], start.means[1:])
    np.testing.assert_allclose(updated.weights, [10 / 11, 1 / 11, 1])
    assert (report.floored_variances, report.starved_gaussians) == (1, 2)


@pytest.mark.parametrize("method", ["split", "kmeans"])
def test_em_never_falls_and_recovers_the_mixture_that_made_the_data(method):
    random = np.random.default_rng(3)
    centres = np.array([[-6.0, 0], [0, 5], [7, -1]])
    chosen = random.choice(3, 6000, p=[0.5, 0.3, 0.2])
    frames = (centres[chosen] + random.normal(size=(6000, 2))).astype(np.float32)
    grouped, options, sizes = all_in_one(frames), UpdateOptions(np.full(2, 0.01)), np.array([3])
    mixtures = Mixtures.single(frames.mean(axis=0)[None], frames.var(axis=0)[None])
    if method == "kmeans":
        mixtures = kmeans(mixtures, sizes, frames, grouped, options, Workers())
    mixtures, history = split(mixtures, sizes), []
    for _ in range(150):
        statistics = accumulate(mixtures, frames, grouped, Workers())
        mixtures, _ = maximum_likelihood(mixtures, statistics.moments, options)
        history.append(statistics.log_likelihood / len(frames))
    assert np.diff(history).min() > -1e-6
    order = mixtures.means[:, 0].argsort()
    np.testing.assert_allclose(mixtures.means[order], centres, atol=0.1)
    np.testing.assert_allclose(mixtures.variances, 1, atol=0.15)
    np.testing.assert_allclose(mixtures.weights[order], [0.5, 0.3, 0.2], atol=0.02)


def test_splitting_takes_the_heaviest_and_keeps_each_senones_mean():
    mixtures = random_mixtures(np.random.default_rng(1), [3, 1, 4], 6)
    grown = split(mixtures, np.array([4, 7, 2]))
    assert np.diff(grown.starts).tolist() == [4, 7, 4]
    assert sorted(grown.weights[:4]) == pytest.approx(
        sorted([*np.sort(mixtures.weights[:3])[:2], *[mixtures.weights[:3].max() / 2] * 2])
    )
    np.testing.assert_allclose(pooled(grown).means, pooled(mixtures).means, atol=1e-5)
    assert np.diff(without_starved(grown, 1e9).starts).min() == 1


def test_gaussians_are_shared_out_by_occupancy():
    assert share_out(np.array([0, 30, 1e4, 16e4]), 32, 0.25, 20).tolist() == [1, 1, 10, 20]
    assert share_out(np.array([100.0, 45]), 1000, 0.25, 20).tolist() == [5, 2]
    assert share_out(np.zeros(3), 2, 0.25, 20).tolist() == [1, 1, 1]
