import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import base, mixture
from ubm.ubm_builders import blobs

from senone import GaussianMixture, SenoneError
from senone.gmm.dense import select_best


@pytest.mark.filterwarnings("ignore:Best performing")
@pytest.mark.parametrize(("kind", "count"), [("diag", 5), ("diag", 37), ("full", 5)])
def test_em_equals_scikit_learns(kind, count):
    x = blobs(9001)
    options = {"n_components": count, "covariance_type": kind, "max_iter": 4, "tol": 0}
    options |= {"weights_init": np.full(count, 1 / count), "means_init": x[:count], "reg_covar": 0}
    options["precisions_init"] = np.array([np.eye(7) if kind == "full" else np.ones(7)] * count)
    ours = GaussianMixture(**options, floor_cov=1e-8).fit(x)
    theirs = mixture.GaussianMixture(**options).fit(x.astype(float))
    for name in "weights_", "means_", "covariances_", "lower_bound_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-3)
    assert_allclose(ours.score_samples(x), theirs.score_samples(x), atol=5e-3)
    assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=2e-3)
    assert (ours.predict(x) == theirs.predict(x)).mean() > 0.999
    assert (np.diff(ours.lower_bounds_) > 0).all()


def test_preselection_finds_the_best_gaussians():
    x = blobs()
    model = GaussianMixture(150, max_iter=2).fit(x)
    scores = -0.5 * ((x[:, None] - model.means_) ** 2 * model.precisions_).sum(axis=2)
    scores += np.log(model.weights_) + 0.5 * np.log(model.precisions_).sum(axis=1)
    chosen = select_best(model.to_ubm().mixture, x, 6).gaussians
    found = np.sort(np.take_along_axis(scores, chosen, axis=1))
    assert_allclose(found, np.sort(scores)[:, -6:], atol=1e-3)


def test_recovers_the_mixture_that_it_sampled_from():
    model = GaussianMixture(5, "full", max_iter=30, tol=1e-4).fit(blobs())
    again = base.clone(model).fit(model.sample(30_000)[0])
    order, other = np.argsort(model.means_[:, 0]), np.argsort(again.means_[:, 0])
    assert_allclose(model.means_[order], again.means_[other], atol=0.1)
    assert_allclose(model.covariances_[order], again.covariances_[other], atol=0.2)
    assert again.converged_


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_data_far_from_zero_and_constant_columns(kind):
    x = blobs().astype(float)
    near, far = (GaussianMixture(5, kind).fit(x + shift) for shift in (0, 1e9))
    assert far.score(x + 1e9) == pytest.approx(near.score(x), abs=1e-3)
    wider = np.column_stack([x, np.full(len(x), 7), x[:, 0]])
    model = GaussianMixture(5, kind).fit(wider)
    assert_allclose(model.means_[:, 7], 7, atol=1e-4)
    assert np.isfinite(model.score(wider))


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_an_empty_component_is_reseeded(kind):
    x = blobs()
    model = GaussianMixture(3, kind, means_init=[x[0] + 500, x[1], x[2]]).fit(x)
    assert model.weights_.min() > 0.05
    assert np.abs(model.means_).max() < 10


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([[0, 1], [np.nan, 2], [1, 1]], "Row 1 of X holds NaN"),
        (np.empty((0, 3)), "at least one"),
        ([[0, 1], [2]], "different lengths"),
        ([[0, 1], [1, 2]], "2 frames are too few for 3"),
        (np.ones((9, 2)), "All frames are the same"),
    ],
)
def test_bad_data(x, message):
    with pytest.raises(ValueError, match=message) as error:
        GaussianMixture(3).fit(x)
    assert isinstance(error.value, SenoneError)
