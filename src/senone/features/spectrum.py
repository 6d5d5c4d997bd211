"""The front end's inner loop, from samples to projected filter-bank outputs.

Sixteen frames go through it at once, one in each vector lane, so every stage is scalar code on
vectors, and nothing but the result leaves the cache. That is why the FFT is written out here: a
library's FFT alone takes about twice as long as this whole loop.

A "row" of a work array is one vector: row i is `array[i * LANES : (i + 1) * LANES]`.
"""

import numpy as np

from senone.arrays import F32, I64
from senone.jit import helper, kernel
from senone.simd import LANES, broadcast, exp, load, log, maximum, splat, store

_ENERGY_FLOOR = float(np.finfo(np.float32).eps)


@kernel
def analyse(
    samples: F32,
    first_sample: int,
    shift: int,
    dither: float,
    seed: int,
    remove_dc: bool,
    preemphasis: float,
    raw_energy: bool,
    power: bool,
    floor: float,
    compression: float,
    window: F32,
    taps: I64,
    slots: I64,
    twiddles: F32,
    filters: F32,
    filter_spans: I64,
    basis: F32,
    basis_spans: I64,
    tile: F32,
    work: F32,
    out: F32,
) -> None:
    """Fill `out` [T, D] with `basis @ [compressed filter outputs, log energy]` for each frame.

    Frame t starts at `first_sample + t * shift`. A `compression` of 0 means the logarithm.
    `tile` and the three lines of `work` are scratch; `Analyser` describes the tables.
    """
    signal, spectrum, bands = work[0], work[1], work[2]
    n_filters = len(filters)
    for first in range(0, len(out), LANES):
        _gather(samples, first_sample + first * shift, shift, tile)
        if dither > 0:
            _add_noise(tile, seed + first // LANES * tile.size, dither)
        _window(tile, taps, window, slots, remove_dc, preemphasis, raw_energy, signal, bands)
        energy = log(maximum(load(bands, 0), splat(np.float32(_ENERGY_FLOOR))))
        _fft(signal, twiddles)
        _power_spectrum(signal, twiddles, spectrum)
        if not power:
            for i in range(len(twiddles) * LANES):
                spectrum[i] = np.sqrt(spectrum[i])
        _project(filters, filter_spans, spectrum, bands)
        for at in range(0, n_filters * LANES, LANES):
            level = log(maximum(load(bands, at), splat(np.float32(floor))))
            if compression > 0:
                level = exp(level * splat(np.float32(compression)))
            store(bands, at, level)
        store(bands, n_filters * LANES, energy)
        _project(basis, basis_spans, bands, spectrum)
        for lane in range(min(LANES, len(out) - first)):
            for column in range(out.shape[1]):
                out[first + lane, column] = spectrum[column * LANES + lane]


@helper
def _gather(samples: F32, start: int, shift: int, tile: F32) -> None:
    """`tile[r, c] = samples[start + c * shift + r]`, mirrored beyond the ends of the signal.

    Any sample of sixteen consecutive frames is then one vector load, and overlapping frames
    share the cost of transposing.
    """
    n_samples, height = len(samples), len(tile)
    for column in range(tile.shape[1]):
        top = start + column * shift
        if top >= 0 and top + height <= n_samples:
            for row in range(height):
                tile[row, column] = samples[np.uint64(top + row)]
        else:
            for row in range(height):
                at = (top + row) % (2 * n_samples)
                tile[row, column] = samples[at if at < n_samples else 2 * n_samples - 1 - at]


@helper
def _add_noise(tile: F32, counter: int, deviation: float) -> None:
    """Add uniform white noise, made by hashing a counter so that the loop vectorises."""
    scale = np.float32(deviation * 12**0.5 / 2**32)
    flat = tile.flat
    for i in range(tile.size):
        bits = np.uint32((counter + i) * 0x9E3779B1)
        bits = np.uint32((bits ^ (bits >> 16)) * 0x85EBCA6B)
        bits = np.uint32((bits ^ (bits >> 13)) * 0xC2B2AE35)
        flat[i] += np.float32(np.int32(bits)) * scale


@helper
def _window(
    tile: F32,
    taps: I64,
    window: F32,
    slots: I64,
    remove_dc: bool,
    preemphasis: float,
    raw_energy: bool,
    signal: F32,
    energy: F32,
) -> None:
    """Write the conditioned, zero-padded frames to `signal` in the FFT's order of input."""
    zero = mean = total = splat(np.float32(0))
    if remove_dc:
        for i in range(len(window)):
            mean = mean + load(tile, taps[i])
        mean = mean * splat(np.float32(1 / len(window)))
    previous = load(tile, 0) - mean
    for i in range(len(window)):
        sample = load(tile, taps[i]) - mean
        shaped = (sample - previous * splat(np.float32(preemphasis))) * broadcast(window, i)
        store(signal, slots[i], shaped)
        measured = sample if raw_energy else shaped
        total = total + measured * measured
        previous = sample
    for i in range(len(window), len(slots)):
        store(signal, slots[i], zero)
    store(energy, 0, total)


@helper
def _fft(signal: F32, twiddles: F32) -> None:
    """In-place radix-2 FFT of `len(twiddles)` complex points, given in bit-reversed order.

    Point k is rows 2k (real) and 2k + 1. `twiddles[k]` is exp(-i pi k / len(twiddles)).
    """
    size, point = len(twiddles), 2 * LANES
    half, stride = 1, size
    while half < size:
        for group in range(stride // 2):
            for k in range(half):
                a = (2 * half * group + k) * point
                b = a + half * point
                cos = broadcast(twiddles, 2 * k * stride)
                sin = broadcast(twiddles, 2 * k * stride + 1)
                a_re, a_im = load(signal, a), load(signal, a + LANES)
                b_re, b_im = load(signal, b), load(signal, b + LANES)
                turned_re, turned_im = b_re * cos - b_im * sin, b_re * sin + b_im * cos
                store(signal, a, a_re + turned_re)
                store(signal, a + LANES, a_im + turned_im)
                store(signal, b, a_re - turned_re)
                store(signal, b + LANES, a_im - turned_im)
        half, stride = 2 * half, stride // 2


@helper
def _power_spectrum(signal: F32, twiddles: F32, spectrum: F32) -> None:
    """Untangle the FFT of (even + i odd) samples into the real signal's power below Nyquist."""
    size, quarter = len(twiddles), splat(np.float32(0.25))
    for k in range(size // 2 + 1):
        mirror = (size - k) & (size - 1)
        a_re, a_im = load(signal, 2 * k * LANES), load(signal, (2 * k + 1) * LANES)
        b_re, b_im = load(signal, 2 * mirror * LANES), load(signal, (2 * mirror + 1) * LANES)
        even_re, even_im, odd_re, odd_im = a_re + b_re, a_im - b_im, a_im + b_im, b_re - a_re
        cos, sin = broadcast(twiddles, 2 * k), broadcast(twiddles, 2 * k + 1)
        turned_re, turned_im = odd_re * cos - odd_im * sin, odd_re * sin + odd_im * cos
        re, im = even_re - turned_re, even_im - turned_im
        store(spectrum, mirror * LANES, (re * re + im * im) * quarter)
        re, im = even_re + turned_re, even_im + turned_im
        store(spectrum, k * LANES, (re * re + im * im) * quarter)


@helper
def _project(matrix: F32, spans: I64, source: F32, target: F32) -> None:
    """`target = matrix @ source` on rows; line i of `matrix` is zero outside `range(*spans[i])`."""
    for i in range(len(matrix)):
        total = splat(np.float32(0))
        for j in range(spans[i, 0], spans[i, 1]):
            total = total + broadcast(matrix, i * matrix.shape[1] + j) * load(source, j * LANES)
        store(target, i * LANES, total)
