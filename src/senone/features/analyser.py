"""A front end's settings turned into tables, and their use on one signal."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import xxhash
from numpy.typing import ArrayLike

from senone.arrays import F32, F64, I64, Array
from senone.errors import UsageError
from senone.features.filterbank import autocorrelation_basis, dct_basis, mel_filters
from senone.features.lpc import replace_by_cepstra
from senone.features.spectrum import analyse
from senone.simd import LANES

if TYPE_CHECKING:
    from senone.features.frontend import FrontEnd

_WINDOWS: dict[str, Callable[[int], Array]] = {
    "povey": lambda length: np.hanning(length) ** 0.85,
    "hamming": np.hamming,
    "hann": np.hanning,
    "blackman": np.blackman,
    "rectangular": np.ones,
}
_FILTER_FLOORS = {"kaldi": float(np.finfo(np.float32).eps), "htk": 1.0}
_HTK_ENERGY_RANGE = 5 * math.log(10)  # 50 dB
_HTK_ENERGY_SCALE = 0.1
_SEED_STRIDE = 61
"""Every so many samples seed the dither: enough to tell utterances apart, and quick to hash."""
_CACHE_LINE = 64


class Analyser:
    """Computes one front end's features. Threads may share it."""

    def __init__(self, settings: "FrontEnd", rate: int) -> None:
        self._settings = settings
        length, shift = settings.window_samples, settings.shift_samples
        fft_size = 1 << (length - 1).bit_length()
        self._first_sample = shift // 2 - length // 2 if settings.centred else 0

        # Sample i of a block's frames is the vector at `taps[i]` of the transposed tile.
        self._tile_shape = (min(shift, length), LANES + (length - 1) // shift)
        columns, rows = np.divmod(np.arange(length, dtype=np.int64), shift)
        taps = rows * self._tile_shape[1] + columns
        angles = -2 * np.pi * np.arange(fft_size // 2) / fft_size
        filters, centres = mel_filters(settings, rate, fft_size)
        self._columns, self._scales = _output_columns(settings)
        basis = _with_energy(_basis(settings, centres))
        if settings.kind != "plp":
            basis = basis[self._columns] * self._scales[:, None]
        self._n_outputs = len(basis)
        self._work_shape = (3, max(fft_size, settings.filters + 2) * LANES)
        self._tables = (
            _WINDOWS[settings.window_shape](length).astype(np.float32),
            taps,
            _fft_slots(fft_size),
            np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32),
            *_banded(filters),
            *_banded(basis),
        )

    def compute(self, samples: ArrayLike) -> F32:
        settings = self._settings
        signal = np.require(samples, np.float32, ["C", "W", "A", "E"])
        if signal.ndim != 1:
            raise UsageError(f"Samples must be one channel, not an array of shape {signal.shape}.")
        frames = np.empty((settings.count_frames(len(signal)), self._n_outputs), np.float32)
        if len(signal) == 0 or len(frames) == 0:
            return np.empty((0, settings.dimension), np.float32)
        analyse(
            signal,
            self._first_sample,
            settings.shift_samples,
            settings.dither,
            xxhash.xxh32_intdigest(signal[::_SEED_STRIDE].tobytes(), seed=len(signal)),
            settings.remove_dc,
            settings.preemphasis,
            settings.raw_energy,
            settings.power,
            _FILTER_FLOORS[settings.style],
            settings.compression if settings.kind == "plp" else 0.0,
            *self._tables,
            np.empty(self._tile_shape, np.float32),
            _aligned_empty(self._work_shape),
            frames,
        )
        if settings.kind == "plp":
            frames = self._finish_plp(frames)
        if settings.energy and settings.normalise_energy:
            energy = frames[:, -1 if settings.style == "htk" else 0]
            energy[:] = 1 - _HTK_ENERGY_SCALE * np.minimum(energy.max() - energy, _HTK_ENERGY_RANGE)
        return frames

    def _finish_plp(self, frames: F32) -> F32:
        replace_by_cepstra(frames, np.empty((3, self._settings.lpc_order + 1)))
        if self._settings.style == "kaldi":  # It floors the logarithm, not the prediction error.
            np.maximum(frames[:, 0], 0, out=frames[:, 0])
        return frames.take(self._columns, axis=1) * self._scales


def _basis(settings: "FrontEnd", centres: F64) -> F64:
    """[coefficients, filters]: what is applied to the compressed filter outputs."""
    if settings.kind == "mfcc":
        return dct_basis(settings.cepstra, settings.filters)
    if settings.kind == "plp":
        return autocorrelation_basis(centres, settings.lpc_order, settings.compression)
    return np.eye(settings.filters)


def _with_energy(basis: F64) -> F64:
    """Add a last row and column that pass the log energy through."""
    extended = np.pad(basis, (0, 1))
    extended[-1, -1] = 1
    return extended


def _output_columns(settings: "FrontEnd") -> tuple[I64, F32]:
    """For each output column, the coefficient that it holds (-1: the energy) and its scale."""
    cepstral, htk = settings.kind != "fbank", settings.style == "htk"
    body = range(1, settings.cepstra) if cepstral else range(settings.filters)
    c0 = [0] if cepstral and settings.c0 else []
    energy = [-1] if settings.energy else []
    columns = np.array([*body, *c0, *energy] if htk else [*energy, *c0, *body], np.int64)
    scales = np.ones(len(columns))
    if cepstral and settings.lifter:
        scales += settings.lifter / 2 * np.sin(np.pi * np.maximum(columns, 0) / settings.lifter)
    if settings.kind == "mfcc" and htk:
        scales[columns == 0] = math.sqrt(2)
    return columns, scales.astype(np.float32)


def _fft_slots(fft_size: int) -> I64:
    """Where each real sample goes: pairs form complex points, in bit-reversed order."""
    points = np.zeros(1, np.int64)
    while len(points) < fft_size // 2:
        points = np.concatenate([2 * points, 2 * points + 1])
    return (2 * points[:, None] + np.arange(2)).ravel() * LANES


def _banded(matrix: F64) -> tuple[F32, I64]:
    """The matrix, and [rows, 2] first and stop columns of each row's non-zero part."""
    used = matrix != 0
    spans = np.stack([used.argmax(axis=1), used.shape[1] - used[:, ::-1].argmax(axis=1)], axis=1)
    return np.ascontiguousarray(matrix, np.float32), spans.astype(np.int64)


def _aligned_empty(shape: tuple[int, int]) -> F32:
    """Scratch that starts on a cache line, so that no vector straddles two."""
    n_bytes = 4 * shape[0] * shape[1]
    memory = np.empty(n_bytes + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + n_bytes].view(np.float32).reshape(shape)
