"""Triangular mel filters as Kaldi and HTK lay them out, and the bases applied to their outputs."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from senone.arrays import F64
from senone.errors import UsageError

if TYPE_CHECKING:
    from senone.features.frontend import FrontEnd

HTK_TICKS_PER_SECOND = 10_000_000


def mel_filters(settings: "FrontEnd", rate: float, fft_size: int) -> tuple[F64, F64]:
    """Weights [filters, fft_size / 2] on the bins below Nyquist, and centres [filters] in Hz."""
    low, high = settings.low_hz, _below_nyquist(settings.high_hz, rate)
    if not low < high <= rate / 2:
        raise UsageError(
            f"Front end: filters from {low:g} to {high:g} Hz do not fit audio at {rate:g} Hz. "
            f"Choose `low_hz` below `high_hz`, and `high_hz` of at most {rate / 2:g}."
        )
    if settings.style == "htk":
        # HTK rounds the sample period down to whole ticks, which stretches its frequency axis.
        rate = HTK_TICKS_PER_SECOND / (HTK_TICKS_PER_SECOND // rate)
        high = _below_nyquist(settings.high_hz, rate)
    corners = _hertz(np.linspace(_mel(low), _mel(high), settings.filters + 2))
    if settings.warp != 1:
        corners = _warped(corners, settings, rate)

    bins, bin_hz = np.arange(fft_size // 2), rate / fft_size
    at, edges = _mel(bins * bin_hz), _mel(corners)[:, None]
    rising = (at - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - at) / (edges[2:] - edges[1:-1])
    weights = np.maximum(0, np.minimum(rising, falling))
    if settings.style == "htk":
        weights[:, (bins < int(low / bin_hz + 1.5)) | (bins >= int(high / bin_hz + 0.5))] = 0
    if not weights.any(axis=1).all():
        raise UsageError(
            f"Front end: some of the {settings.filters} filters fall between the {len(bins)} bins "
            "of the spectrum. Use fewer `filters` or a longer `window_ms`."
        )
    return weights, corners[1:-1]


def dct_basis(kept: int, size: int) -> F64:
    """The first rows, [kept, size], of the orthonormal DCT-II."""
    basis = np.cos(np.outer(np.arange(kept), np.arange(size) + 0.5) * np.pi / size)
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


def autocorrelation_basis(centres: F64, order: int, compression: float) -> F64:
    """[order + 1, filters]: from compressed filter outputs to PLP's autocorrelations.

    It weights by equal loudness, repeats the outer filters at 0 Hz and at Nyquist, and inverts
    the Fourier transform of that even spectrum.
    """
    squared = centres**2
    loudness = (squared / (squared + 1.6e5)) ** 2 * (squared + 1.44e6) / (squared + 9.61e6)
    spectra = np.pad(np.diag(loudness**compression), [(1, 1), (0, 0)], mode="edge")
    return np.fft.irfft(spectra, axis=0)[: order + 1]


def _warped(corners: F64, settings: "FrontEnd", rate: float) -> F64:
    """Divide frequencies by the warp factor between two knees; the band's ends stay in place."""
    factor = settings.warp
    knees = np.array([settings.warp_low_hz, _below_nyquist(settings.warp_high_hz, rate)])
    if settings.style == "htk":
        knees *= 2 / (1 + 1 / factor)
    else:
        knees *= [max(1, factor), min(1, factor)]
    before = [corners[0], *knees, corners[-1]]
    after = [corners[0], *knees / factor, corners[-1]]
    if (np.diff([before, after]) <= 0).any():
        raise UsageError(
            f"Front end: a warp of {factor:g} moves its cut-offs out of the filters' band "
            f"({corners[0]:.0f} to {corners[-1]:.0f} Hz). "
            "Move `warp_low_hz` and `warp_high_hz` further inside it."
        )
    return np.interp(corners, before, after)


def _below_nyquist(hertz: float, rate: float) -> float:
    return hertz if hertz > 0 else rate / 2 + hertz


def _mel(hertz: ArrayLike) -> F64:
    return 1127 * np.log1p(np.divide(hertz, 700))


def _hertz(mel: F64) -> F64:
    return 700 * np.expm1(mel / 1127)
