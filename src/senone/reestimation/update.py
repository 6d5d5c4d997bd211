"""From a model and accumulators to a new model, by maximum likelihood or MAP."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from senone.archive import State
from senone.arrays import F64, Array, Bool
from senone.errors import SenoneError, UsageError
from senone.features.settings import check_types, require, require_ranges, suggestion
from senone.gmm.adaptation import EVERY_PARAMETER, maximum_a_posteriori
from senone.gmm.mixtures import Mixtures
from senone.gmm.statistics import means_and_variances
from senone.gmm.update import UpdateOptions, UpdateReport, variance_floor
from senone.hmm.hmmset import HmmSet
from senone.model.acoustic import AcousticModel
from senone.reestimation.accumulators import Accumulators

_GROUPS = {name: (name,) for name in (*EVERY_PARAMETER, "transp")} | {
    "state": EVERY_PARAMETER,
    "all": (*EVERY_PARAMETER, "transp"),
}
_OWN_COUNT, _SCALED_OWN_COUNT, _SCALED_NEW_COUNT, _CONSTANT, _INTERPOLATION = range(5)
_COUNT_DECIMALS = 3
"""Counts are sums of posteriors; rounding keeps an exact 3 from passing for more than 3."""


@dataclass(frozen=True)
class UpdateRule:
    """docs/adaptation.md describes each field."""

    type: Literal["normal", "map"] = "normal"
    method: int = _SCALED_OWN_COUNT
    beta: float | None = None
    update: Any = "all"
    """Names, or one text of them with commas or spaces between"""
    mincount: float = 3.0
    variance_floor: float = 0.01
    absolute_floor: bool = False

    def __post_init__(self) -> None:
        what = "Options"
        check_types(self, what)
        require_ranges(
            self, what, method=(0, 4), beta=(0, 1e12), mincount=(0, 1e12), variance_floor=(0, 1e6)
        )
        if self.interpolates:
            valid = self.beta is not None and self.beta <= 1
            require(self, what, "beta", valid, "the prior's share, from 0 to 1, for method 4")
        object.__setattr__(self, "update", _parameters(self.update))

    @property
    def interpolates(self) -> bool:
        return self.type == "map" and self.method == _INTERPOLATION

    @property
    def needs_occupancies(self) -> bool:
        return self.type == "map" and self.method in (_OWN_COUNT, _SCALED_OWN_COUNT)

    def prior_counts(self, own: F64, new: F64) -> F64:
        """The prior's weight, given the counts that it was estimated from and the new ones."""
        if self.type == "normal" or self.interpolates:
            return np.zeros_like(new)
        if self.method == _OWN_COUNT:
            return own
        unit = {_SCALED_OWN_COUNT: own, _SCALED_NEW_COUNT: new, _CONSTANT: np.ones_like(new)}
        return unit[self.method] * (1.0 if self.beta is None else self.beta)

    def blended(self, prior: Array, estimate: Array) -> Array:
        """Method 4's interpolation. The other methods have taken in the prior already."""
        if not self.interpolates or estimate is prior:
            return estimate
        share = self.beta or 0.0
        return (share * prior.astype(np.float64) + (1 - share) * estimate).astype(prior.dtype)


def _parameters(given: object) -> frozenset[str]:
    texts = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    names = " ".join(map(str, texts)).replace(",", " ").split() or [""]
    for name in names:
        if name not in _GROUPS:
            raise UsageError(f"Options: cannot update `{name}`. {suggestion(name, _GROUPS)}")
    return frozenset(parameter for name in names for parameter in _GROUPS[name])


def check_prior(prior: AcousticModel, rule: UpdateRule) -> None:
    if rule.needs_occupancies and not prior.mixtures.occupancies.any():
        raise SenoneError(
            f"The model holds no occupancies, so method {rule.method} would give it no weight. "
            "Give --statfile, or choose method 2, 3 or 4."
        )


def updated(
    prior: AcousticModel, accumulators: Accumulators, rule: UpdateRule
) -> tuple[AcousticModel, State]:
    """The new model and figures for a report. What is not updated is the prior's, bit for bit."""
    hmms = prior.hmms
    leaves, senones = accumulators.models.by_leaf_and_senone(hmms)
    entries = accumulators.transitions[: len(hmms.units)].sum(axis=1)
    seen = senones.round(_COUNT_DECIMALS) > rule.mincount
    if "transp" in rule.update:
        rows = np.append(entries, leaves).round(_COUNT_DECIMALS) > rule.mincount
        hmms = _transitions(hmms, accumulators.transitions, rows, rule)
    mixtures, report = _mixtures(prior.mixtures, accumulators.moments, seen, rule)
    unadapted = prior.unadapted
    if unadapted and accumulators.unadapted is not None:
        unadapted, _ = _mixtures(unadapted, accumulators.unadapted, seen, rule)
    figures = vars(report) | {
        "acoustic_log_likelihood": accumulators.log_likelihood / max(accumulators.frames, 1),
        "gaussians": mixtures.gaussian_count,
        "rare_states": int((~seen).sum()),
    }
    return replace(prior, hmms=hmms, mixtures=mixtures, unadapted=unadapted), figures


def _mixtures(
    prior: Mixtures, moments: F64, seen: Bool, rule: UpdateRule
) -> tuple[Mixtures, UpdateReport]:
    chosen = [name for name in EVERY_PARAMETER if name in rule.update]
    if not chosen:
        return prior, UpdateReport(0, 0)
    _, spread = means_and_variances(moments.sum(axis=0, keepdims=True))
    floor = variance_floor(spread[0], rule.variance_floor, rule.absolute_floor)
    if rule.type == "map":  # A little new data must not inflate what the prior knows well.
        floor = np.minimum(floor, prior.variances)
    counts = rule.prior_counts(prior.occupancies, moments[:, 0])
    estimate, report = maximum_a_posteriori(prior, counts, moments, UpdateOptions(floor), chosen)
    kept = ~seen[prior.owners]
    arrays = {}
    for name in ("weights", "means", "variances", "occupancies"):
        old = getattr(prior, name)
        arrays[name] = rule.blended(old, getattr(estimate, name)).copy()
        arrays[name][kept] = old[kept]
    return replace(prior, **arrays), report


def _transitions(prior: HmmSet, counts: F64, seen: Bool, rule: UpdateRule) -> HmmSet:
    weights = rule.prior_counts(prior.transition_counts.sum(axis=1), counts.sum(axis=1))
    pooled = counts + weights[:, None] * prior.transitions
    estimate = prior.reestimated(pooled, fewest=10.0**-_COUNT_DECIMALS)

    def where_seen(old: F64, new: F64) -> F64:
        return np.where(seen[:, None], rule.blended(old, new), old)

    return replace(
        prior,
        transitions=where_seen(prior.transitions, estimate.transitions),
        transition_counts=where_seen(prior.transition_counts, pooled),
    )
