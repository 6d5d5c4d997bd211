"""The statistics of one large mixture, gathered by PyTorch on a GPU or any other device.

Both halves are matrix products with the powers of the frames: `powers @ coefficients` scores
them, and `posteriors.T @ powers` adds them up. The expanded square cancels in float32 unless the
frames are near zero and of like size in every direction, so they are standardised first.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from senone.arrays import F64, Array
from senone.errors import SenoneError, UsageError
from senone.gmm.dense import Frames, spans
from senone.gmm.full import FullMixture, Mixture, diagonal_of
from senone.gmm.mixtures import Mixtures
from senone.gmm.statistics import MixtureStatistics, split_moments
from senone.progress import Progress

Tensor = Any

_VALUES_PER_CHUNK = 1 << 26
"""Bounds a chunk's scores and its powers, to 256 MiB each."""
_MOST_FRAMES_PER_CHUNK = 1 << 16
"""Longer float32 sums would lose digits."""


class Device:
    """`name` is PyTorch's, such as `cuda` or `cuda:1`. Bare `cuda` deals GPUs out to ranks."""

    def __init__(self, name: str, local_rank: int = 0) -> None:
        try:
            import torch
        except ImportError:
            raise UsageError(
                f'The device {name!r} needs PyTorch. Install the extra: `pip install ".[gpu]"`.'
            ) from None
        self._torch = torch
        if name == "cuda" and torch.cuda.is_available():
            name = f"cuda:{local_rank % torch.cuda.device_count()}"
        try:
            self._device = torch.device(name)
            torch.zeros(1, device=self._device).cpu()
        except (RuntimeError, AssertionError, ImportError) as error:
            raise UsageError(
                f"The device {name!r} cannot be used ({str(error).splitlines()[0]}). "
                "Check the name, the driver and PyTorch's build, or leave the device out."
            ) from None

    def accumulate(
        self, mixture: Mixture, frames: Frames, preselect: int, progress: Progress, label: str
    ) -> MixtureStatistics:
        """What `accumulate_dense` or `accumulate_full` gives, within float32's rounding."""
        torch, diagonal = self._torch, diagonal_of(mixture)
        selector = _DiagonalForm(diagonal, torch, self._put)
        is_full = isinstance(mixture, FullMixture)
        form = (
            _FullForm(mixture, torch, self._put) if isinstance(mixture, FullMixture) else selector
        )
        size = _VALUES_PER_CHUNK // max(form.coefficients.shape)
        sums = torch.zeros(form.coefficients.shape, dtype=torch.float64, device=self._device)
        total = torch.zeros((), dtype=torch.float64, device=self._device)
        precision = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("highest")  # TF32 keeps three digits.
        try:
            with progress.task(label, len(frames)) as advance:
                for span in spans(len(frames), min(max(size, 1), _MOST_FRAMES_PER_CHUNK)):
                    chunk = self._put(frames[span])
                    powers = form.powers(chunk)
                    scores = powers @ form.coefficients.T
                    if is_full and preselect < mixture.gaussian_count:
                        rough = selector.powers(chunk) @ selector.coefficients.T
                        best = rough.topk(preselect, dim=1, sorted=False).indices
                        scores = rough.fill_(-np.inf).scatter_(1, best, scores.gather(1, best))
                    posteriors = scores.softmax(dim=1)
                    # The best Gaussian's score and posterior give the sum, with no second `exp`.
                    likelihoods = scores.amax(dim=1) - posteriors.amax(dim=1).log()
                    total += likelihoods.sum(dtype=torch.float64)
                    sums += posteriors.T @ powers
                    advance(span.stop - span.start)
            return MixtureStatistics(form.moments(sums), float(total))
        except torch.cuda.OutOfMemoryError:
            raise SenoneError(
                f"The device {self._device} is out of memory. Free 2 GB on it, or use another."
            ) from None
        finally:
            torch.set_float32_matmul_precision(precision)

    def _put(self, array: Array) -> Tensor:
        return self._torch.from_numpy(np.ascontiguousarray(array)).to(self._device)


class _DiagonalForm:
    """The powers are [1, z, z squared], for z = (x - centre) / scale."""

    def __init__(self, mixture: Mixtures, torch: Any, put: Callable[[Array], Tensor]) -> None:
        centre = (mixture.weights @ mixture.means).astype(np.float32)
        offsets = mixture.means - centre.astype(np.float64)
        scale = np.sqrt(mixture.weights @ (mixture.variances + offsets**2)).astype(np.float32)
        self._centre, self._scale = centre.astype(np.float64), scale.astype(np.float64)
        means, precisions = offsets / scale, self._scale**2 / mixture.variances
        constants = mixture.scorer.coefficients[:, -1] - 0.5 * (means**2 * precisions).sum(axis=1)
        coefficients = np.column_stack([constants, means * precisions, -0.5 * precisions])
        self.coefficients = put(coefficients.astype(np.float32))
        self._torch, self._on_device = torch, (put(centre), put(scale))

    def powers(self, frames: Tensor) -> Tensor:
        z = (frames - self._on_device[0]) / self._on_device[1]
        return self._torch.cat([z.new_ones(len(z), 1), z, z * z], dim=1)

    def moments(self, sums: Tensor) -> F64:
        counts, firsts, seconds = split_moments(sums.cpu().numpy())
        firsts, centre = firsts * self._scale, self._centre
        seconds = seconds * self._scale**2 + centre * (2 * firsts + counts * centre)
        return np.hstack([counts, firsts + counts * centre, seconds])


class _FullForm:
    """The powers are the lower triangle of `outer([1, z], [1, z])`, for x = centre + root @ z."""

    def __init__(self, mixture: FullMixture, torch: Any, put: Callable[[Array], Tensor]) -> None:
        centre = (mixture.weights @ mixture.means).astype(np.float32)
        offsets = mixture.means - centre.astype(np.float64)
        within = np.tensordot(mixture.weights, mixture.covariances, 1)
        root = np.linalg.cholesky(within + (offsets.T * mixture.weights) @ offsets)
        size = 1 + mixture.dimension
        to_frames = np.eye(size)
        to_frames[1:, 0], to_frames[1:, 1:] = centre, root
        self._to_frames, self._torch = put(to_frames), torch
        self._centre, self._whitener = put(centre), put(np.linalg.inv(root).T.astype(np.float32))
        self._rows, self._columns = map(put, np.tril_indices(size))

        # Gaussian g scores log_peaks[g] - |maps[g] @ [1, z]|^2 / 2.
        whiteners = put(mixture.whiteners)
        maps = torch.cat([-whiteners @ put(offsets)[:, :, None], whiteners @ put(root)], dim=2)
        quadratic = -0.5 * maps.mT @ maps
        quadratic[:, 0, 0] += put(mixture.log_peaks)
        copies = 2 - (self._rows == self._columns).double()
        self.coefficients = (quadratic[:, self._rows, self._columns] * copies).float()

    def powers(self, frames: Tensor) -> Tensor:
        z = (frames - self._centre) @ self._whitener
        points = self._torch.cat([z.new_ones(len(z), 1), z], dim=1)
        return points.index_select(1, self._rows).mul_(points.index_select(1, self._columns))

    def moments(self, sums: Tensor) -> F64:
        square = sums.new_empty(len(sums), *self._to_frames.shape)
        square[:, self._rows, self._columns] = square[:, self._columns, self._rows] = sums
        return (self._to_frames @ square @ self._to_frames.T).cpu().numpy()
