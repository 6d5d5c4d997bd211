"""The inner loops of the pipeline steps. `offsets` delimit the utterances within `frames`."""

import numpy as np

from senone.arrays import F32, F64, I64
from senone.jit import kernel
from senone.simd import LANES, broadcast, load, splat, store


@kernel
def add_moments(frames: F32, offsets: I64, sums: F64, squares: F64) -> None:
    """Add each utterance's frames, and their squares, to its row of the [U, D] results."""
    for utterance in range(len(offsets) - 1):
        for t in range(offsets[utterance], offsets[utterance + 1]):
            for d in range(frames.shape[1]):
                value = np.float64(frames[np.uint64(t), d])
                sums[utterance, d] += value
                squares[utterance, d] += value * value


@kernel
def standardise(frames: F32, offsets: I64, means: F64, scales: F64, out: F32) -> None:
    """`out = (frames - mean) * scale`, with each utterance's row of the [U, D] arrays."""
    for utterance in range(len(offsets) - 1):
        for t in range(offsets[utterance], offsets[utterance + 1]):
            for d in range(frames.shape[1]):
                centred = frames[np.uint64(t), d] - means[utterance, d]
                out[np.uint64(t), d] = centred * scales[utterance, d]


@kernel
def slide(
    frames: F32, offsets: I64, window: int, scale: bool, least: float, moments: F64, out: F32
) -> None:
    """Standardise by running [2, D] moments. Variances under `least` mean squares are not used."""
    for utterance in range(len(offsets) - 1):
        first, stop = offsets[utterance], offsets[utterance + 1]
        size = min(window, stop - first)
        moments.fill(0)
        added = first
        for t in range(first, stop):
            while added < min(max(t - window // 2, first) + size, stop):
                for d in range(frames.shape[1]):
                    new = np.float64(frames[np.uint64(added), d])
                    old = frames[np.uint64(added - size), d] if added - size >= first else 0.0
                    moments[0, d] += new - old
                    moments[1, d] += new * new - old * old
                added += 1
            for d in range(frames.shape[1]):
                mean, square = moments[0, d] / size, moments[1, d] / size
                variance, centred = square - mean * mean, frames[np.uint64(t), d] - mean
                scaled = scale and variance > least * abs(square)
                out[np.uint64(t), d] = centred / np.sqrt(variance) if scaled else centred


def filter_in_time(frames: F32, offsets: I64, taps: F32) -> F32:
    """[N, F * D]: the outputs, side by side, of F centred filters `taps` [F, odd length].

    Each utterance's first and last frames repeat beyond its ends.
    """
    n_frames, dimension = frames.shape
    # Whole vectors are read and written, so both arrays need room after their last frame.
    padded = np.concatenate([frames.ravel(), np.zeros(LANES, np.float32)])
    out = np.empty(frames.size * len(taps) + LANES, np.float32)
    _filter(padded, dimension, offsets, taps, out)
    return out[:-LANES].reshape(n_frames, len(taps) * dimension)


@kernel
def _filter(frames: F32, dimension: int, offsets: I64, taps: F32, out: F32) -> None:
    """Stores go in rising order, so that each overwrites the surplus lanes of the one before."""
    n_filters, length = taps.shape
    for utterance in range(len(offsets) - 1):
        first, last = offsets[utterance], offsets[utterance + 1] - 1
        for t in range(first, last + 1):
            for row in range(n_filters):
                for column in range(0, dimension, LANES):
                    total = splat(np.float32(0))
                    for k in range(length):
                        if taps[row, k] != 0:
                            at = min(max(t + k - length // 2, first), last) * dimension + column
                            total = total + broadcast(taps, row * length + k) * load(frames, at)
                    store(out, (t * n_filters + row) * dimension + column, total)
