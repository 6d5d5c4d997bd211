"""A Gaussian mixture with scikit-learn's estimator conventions."""

import warnings
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from senone.arrays import F32, F64, I64, Array
from senone.errors import SenoneError, UsageError
from senone.estimation.ranks import Ranks
from senone.estimation.workers import Workers
from senone.features.featureset import as_frames
from senone.features.settings import check_keys
from senone.gmm.dense import Selection, select_best, spans
from senone.gmm.device import Device
from senone.gmm.full import FullMixture, Mixture, mixture_from_precisions
from senone.gmm.full_statistics import FullScorer, full_posteriors
from senone.ubm.em import PRESELECT, Em, Settings
from senone.ubm.model import Ubm
from senone.ubm.training import FIXED_SIZE_GAIN, Stage, follow

_PAIRS_PER_TASK = 1 << 20


class _BadValueError(UsageError, ValueError):
    """What code written for scikit-learn expects to catch."""


class _Centred:
    """Float32 slices of any array, taken about an origin so that no digits are lost."""

    def __init__(self, samples: ArrayLike, origin: F64 | None = None) -> None:
        try:
            self._samples = array = np.asarray(samples)
        except ValueError:
            raise _BadValueError("X has rows of different lengths. Give one matrix.") from None
        if array.ndim != 2 or array.dtype.kind not in "fiub" or array.size == 0:
            raise _BadValueError(
                f"X is an array of {array.dtype} with shape {array.shape}. "
                "Give real numbers, with a row for each sample, and at least one."
            )
        if origin is None:
            origin = np.median(array[:: 1 + len(array) // 1024].astype(np.float64), axis=0)
            origin = np.nan_to_num(origin, posinf=0, neginf=0)
        elif len(origin) != array.shape[1]:
            raise _BadValueError(f"X has {array.shape[1]} columns; the mixture has {len(origin)}.")
        self.origin: F64 = origin

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, span: slice) -> F32:
        with np.errstate(over="ignore"):
            frames = as_frames(self._samples[span] - self.origin)
        if not np.isfinite(frames).all():
            row = (span.start or 0) + np.isfinite(frames).all(axis=1).argmin()
            raise _BadValueError(f"Row {row} of X holds NaN, infinity or a huge value. Remove it.")
        return frames


@dataclass(eq=False)
class GaussianMixture:
    """EM at a fixed size, started from random subsets of the data or from given parameters.

    Variances stay between `floor_cov` and `ceil_cov` times the data's. A full-covariance fit gives
    each sample to its `preselect` best components; the scoring methods always use them all.
    """

    n_components: int = 1
    covariance_type: Literal["diag", "full"] = "diag"
    tol: float = FIXED_SIZE_GAIN
    max_iter: int = Settings.iteration_max
    min_iter: int = Settings.iteration_min
    floor_cov: float = Settings.floor_cov
    ceil_cov: float = Settings.ceil_cov
    reg_covar: float = 0.0
    preselect: int = PRESELECT
    weights_init: ArrayLike | None = None
    means_init: ArrayLike | None = None
    precisions_init: ArrayLike | None = None
    warm_start: bool = False
    random_state: int | None = 0
    n_jobs: int | None = None
    device: str | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **values: Any) -> Self:
        vars(self).update(check_keys(values, self.get_params(), "GaussianMixture"))
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type="density_estimator", target_tags=TargetTags(required=False))

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """X is [samples, features]. A memory-mapped array is read a slice at a time."""
        count, is_full = self.n_components, self.covariance_type == "full"
        if self.covariance_type not in ("diag", "full"):
            raise _BadValueError(
                f"`covariance_type` is {self.covariance_type!r}. Use diag or full."
            )
        if not isinstance(count, int | np.integer) or count < 1:
            raise _BadValueError(f"`n_components` must be 1 or more, not {count!r}.")
        warm = self.warm_start and hasattr(self, "_mixture")
        frames = _Centred(X, self._origin if warm else None)
        try:
            settings = Settings(
                iteration_min=self.min_iter,
                iteration_max=self.max_iter,
                llk_gain=self.tol,
                floor_cov=self.floor_cov,
                ceil_cov=self.ceil_cov,
                reg_covar=self.reg_covar,
                preselect=self.preselect,
                seed=int(np.random.default_rng(self.random_state).integers(2**31)),
            )
            stage = Stage(int(count), is_full, self.max_iter, self.min_iter, self.tol)
            device = Device(self.device) if self.device else None
            with self._workers() as workers:
                em = Em(frames, stage.components, settings, workers, Ranks(), device)
                start = self._mixture if warm else self._initial(em, frames.origin)
                if start.gaussian_count != count or isinstance(start, FullMixture) > is_full:
                    raise UsageError("`warm_start` needs the size and type of the last fit.")
                ubm = follow(em, Ubm(start), [stage])
        except SenoneError as error:
            raise _BadValueError(str(error)) from None
        self._keep(ubm.mixture, frames.origin)
        self.lower_bounds_ = [made.log_likelihood for made in ubm.history]
        self.lower_bound_ = self.lower_bounds_[-1] if ubm.history else -np.inf
        self.n_iter_, self.converged_ = len(ubm.history), stage.converged(ubm)
        if ubm.history and ubm.history[-1].floored > self.means_.size / 4:
            warnings.warn("Many variances are at the floor. Lower `floor_cov`.", stacklevel=2)
        return self

    def _initial(self, em: Em, origin: F64) -> Mixture:
        count, dimension = self.n_components, len(origin)
        shape = (count, dimension, dimension)[: 3 if self.covariance_type == "full" else 2]
        given = {"weights": shape[:1], "means": shape[:2], "precisions": shape}
        arrays = {}
        for name, expected in given.items():
            if (value := getattr(self, f"{name}_init")) is not None:
                arrays[name] = np.asarray(value, np.float64)
                if arrays[name].shape != expected:
                    raise UsageError(f"`{name}_init` must have the shape {expected}.")
        if "means" in arrays:
            arrays["means"] = arrays["means"] - origin
            # The subsets' own weights and variances would belong to other means.
            rest = np.full(count, 1 / count), arrays["means"], np.tile(1 / em.variance, (count, 1))
        else:
            drawn = em.from_subsets(count)
            rest = drawn.weights, drawn.means.astype(float), 1 / drawn.variances.astype(float)
        try:
            return mixture_from_precisions(**dict(zip(given, rest, strict=True)) | arrays)
        except ValueError as error:
            raise UsageError(f"The initial parameters are not a mixture: {error}.") from None

    def _keep(self, mixture: Mixture, origin: F64) -> None:
        self._mixture: Mixture = mixture
        self._origin: F64 = origin
        self.n_features_in_ = mixture.dimension
        self.weights_, self.means_ = mixture.weights, mixture.means + origin
        if isinstance(mixture, FullMixture):
            self.covariances_, self.precisions_ = mixture.covariances, mixture.precisions
        else:
            self.covariances_ = mixture.variances.astype(np.float64)
            self.precisions_ = 1 / self.covariances_

    def score_samples(self, X: ArrayLike) -> F64:
        """[samples] log-likelihoods."""
        return self._each(X, 1, lambda found: found.log_likelihoods).astype(np.float64)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean log-likelihood."""
        return float(self.score_samples(X).mean())

    def predict_proba(self, X: ArrayLike) -> F64:
        """[samples, components] posteriors."""

        def spread(found: Selection) -> F64:
            posteriors = np.empty(found.posteriors.shape)
            np.put_along_axis(posteriors, found.gaussians, found.posteriors, axis=1)
            return posteriors / posteriors.sum(axis=1, keepdims=True)

        return self._each(X, self._fitted().gaussian_count, spread)

    def predict(self, X: ArrayLike) -> I64:
        """[samples], the likeliest component of each."""

        def best(found: Selection) -> Array:
            return found.gaussians[np.arange(len(found.gaussians)), found.posteriors.argmax(axis=1)]

        return self._each(X, 1, best).astype(np.int64)

    def fit_predict(self, X: ArrayLike, y: object = None) -> I64:
        return self.fit(X).predict(X)

    def sample(self, n_samples: int = 1) -> tuple[F64, I64]:
        """[n_samples, features] draws, and the component of each, in the order of components."""
        mixture, random = self._fitted(), np.random.default_rng(self.random_state)
        if n_samples < 1:
            raise _BadValueError(f"`n_samples` must be 1 or more, not {n_samples}.")
        counts = random.multinomial(n_samples, mixture.weights)
        parts = []
        for count, mean, covariance in zip(counts, self.means_, self.covariances_, strict=True):
            root = np.linalg.cholesky(covariance if covariance.ndim == 2 else np.diag(covariance))
            parts.append(mean + random.standard_normal((count, len(mean))) @ root.T)
        return np.concatenate(parts), np.repeat(np.arange(len(counts)), counts)

    def to_ubm(self) -> Ubm:
        """The fitted mixture, to save or to enrol speakers with."""
        return Ubm(replace(self._fitted(), means=self.means_.astype(np.float32)))

    def _each(self, X: ArrayLike, wanted: int, pick: Any) -> Array:
        """`pick` of each slice's `Selection`, which has at least the `wanted` best components."""
        mixture = self._fitted()
        frames, count = _Centred(X, self._origin), mixture.gaussian_count
        scorer = FullScorer.of(mixture) if isinstance(mixture, FullMixture) else None

        def work(span: slice) -> Array:
            if not isinstance(mixture, FullMixture):
                return pick(select_best(mixture, frames[span], wanted))
            assert scorer is not None
            return pick(full_posteriors(mixture, scorer, frames[span], count))

        with self._workers() as workers:
            tasks = spans(len(frames), max(min(_PAIRS_PER_TASK // count, 8192), 1))
            return np.concatenate(list(workers.map(work, tasks)))

    def _fitted(self) -> Mixture:
        if not hasattr(self, "_mixture"):
            raise _BadValueError("This GaussianMixture is not fitted yet. Call `fit` first.")
        return self._mixture

    def _workers(self) -> Workers:
        return Workers(None if self.n_jobs == -1 else self.n_jobs)
