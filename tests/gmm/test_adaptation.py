import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from senone.gmm.adaptation import maximum_a_posteriori
from senone.gmm.mixtures import Mixtures
from senone.gmm.update import UpdateOptions


def test_map_equals_the_estimate_from_old_and_new_frames():
    random = np.random.default_rng(0)
    old = [random.normal(size=(count, 3)) for count in (30, 10)]
    new = [random.normal(2, size=(count, 3)) for count in (5, 55)]
    means, variances = (np.float32([f(x, axis=0) for x in old]) for f in (np.mean, np.var))
    prior = Mixtures(np.array([0, 2]), np.array([0.75, 0.25]), means, variances, np.array([30, 10]))
    moments = np.array([[len(x), *x.sum(axis=0), *(x * x).sum(axis=0)] for x in new])
    both = [np.vstack(pair) for pair in zip(old, new, strict=True)]
    arguments = prior, prior.occupancies, moments, UpdateOptions(np.zeros(3))

    adapted, _ = maximum_a_posteriori(*arguments)
    assert_allclose(adapted.weights, [0.35, 0.65])
    assert_allclose(adapted.means, [x.mean(axis=0) for x in both], atol=1e-5)
    assert_allclose(adapted.variances, [x.var(axis=0) for x in both], atol=1e-5)

    adapted, _ = maximum_a_posteriori(*arguments, update=["variance"])
    assert_array_equal(adapted.means, means)
    assert_array_equal(adapted.weights, prior.weights)
    about = [((x - mean) ** 2).mean(axis=0) for x, mean in zip(both, means, strict=True)]
    assert_allclose(adapted.variances, about, atol=1e-5)
