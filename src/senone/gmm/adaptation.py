"""The maximum a posteriori update of mixtures: an estimate from old and new frames together."""

from collections.abc import Collection
from dataclasses import replace
from typing import Literal

import numpy as np

from senone.arrays import F64, Array
from senone.gmm.mixtures import Mixtures
from senone.gmm.statistics import means_and_variances
from senone.gmm.update import UpdateOptions, UpdateReport, maximum_likelihood

Parameter = Literal["mean", "variance", "weight"]
EVERY_PARAMETER: tuple[Parameter, ...] = ("mean", "variance", "weight")


def implied_moments(mixtures: Mixtures, counts: F64) -> F64:
    """The moments of `counts` [gaussians] frames whose estimates are exactly these Gaussians."""
    means = mixtures.means.astype(np.float64)
    ones = np.ones((len(means), 1))
    return counts[:, None] * np.hstack([ones, means, mixtures.variances + means * means])


def maximum_a_posteriori(
    prior: Mixtures,
    prior_counts: F64 | float,
    moments: F64,
    options: UpdateOptions,
    update: Collection[Parameter] = EVERY_PARAMETER,
) -> tuple[Mixtures, UpdateReport]:
    """Pool `moments` with those of `prior_counts` frames drawn from each Gaussian of the prior.

    One count for all is relevance MAP; the prior's occupancies give the estimate from all the data,
    and zero gives maximum likelihood. A senone's prior frames fall to its weights in the prior's
    own proportions. Parameters not in `update` stay bit for bit, and a variance is then taken
    about the retained mean. The occupancies are the pooled ones.
    """
    counts = np.broadcast_to(prior_counts, prior.weights.shape)
    pooled = implied_moments(prior, counts) + moments
    if "mean" not in update:
        means, variances = means_and_variances(pooled)
        spreads: Array = variances + (means - prior.means) ** 2
        about_prior = replace(prior, variances=spreads)
        pooled = implied_moments(about_prior, pooled[:, 0])
    estimate, report = maximum_likelihood(prior, pooled, options)
    weights = prior.weights
    if "weight" in update:
        shares = np.zeros_like(pooled)
        shares[:, 0] = moments[:, 0] + prior.per_senone(counts)[prior.owners] * prior.weights
        weights = maximum_likelihood(prior, shares, options)[0].weights
    if "variance" not in update:
        report = replace(report, floored_variances=0)
    adapted = replace(
        estimate,
        weights=weights,
        means=(estimate if "mean" in update else prior).means,
        variances=(estimate if "variance" in update else prior).variances,
    )
    return adapted, report
