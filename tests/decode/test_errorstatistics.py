import numpy as np
import pytest
from scipy import stats

from senone.decode.errorstatistics import bootstrap_interval, paired_p_value


def test_interval_agrees_with_scipy():
    random = np.random.default_rng(0)
    lengths = random.integers(1, 30, 200)
    errors = random.binomial(lengths, 0.2)
    expected = stats.bootstrap(
        (errors, lengths),
        lambda errors, lengths, axis: 100 * errors.sum(axis) / lengths.sum(axis),
        paired=True,
        method="percentile",
        random_state=random,
    ).confidence_interval
    assert bootstrap_interval(errors, lengths) == pytest.approx(tuple(expected), abs=0.1)


def test_p_value_agrees_with_trying_every_sign():
    differences = np.array([2, -1, 3, 0, 1, 1, -2, 4, 1, 0, 2])
    expected = stats.permutation_test((differences,), np.sum, permutation_type="samples").pvalue
    assert paired_p_value(differences) == pytest.approx(expected, abs=0.01)


def test_equal_systems_do_not_differ():
    assert paired_p_value(np.zeros(5, np.int64)) == 1
    assert bootstrap_interval(np.zeros(2, np.int64), np.array([0, 3])) == (0, 0)
