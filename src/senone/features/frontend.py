"""The settings that turn samples into frames of MFCC, FBANK or PLP features."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

from numpy.typing import ArrayLike

from senone.archive import State
from senone.arrays import F32
from senone.errors import UsageError
from senone.features.settings import check_types, from_table, require, require_ranges

if TYPE_CHECKING:
    from senone.features.analyser import Analyser

_WHAT = "Front end"


@dataclass(frozen=True)
class FrontEnd:
    """The defaults give Kaldi's 13 MFCCs with `--use-energy=false`."""

    kind: Literal["mfcc", "fbank", "plp", "precomputed"] = "mfcc"
    rate: int | None = None
    """Audio is resampled to this many Hz. None: `resolve_front_end` chooses from the corpus."""
    style: Literal["kaldi", "htk"] = "kaldi"
    """Whose band edges, warping function, floors, scale of c0 and order of columns to follow."""

    window_ms: float = 25.0
    shift_ms: float = 10.0
    centred: bool = False
    """Centre frame t on (t + 1/2) shifts, mirroring the signal's ends; else it starts at t."""
    dither: float = 1.0
    """Standard deviation of added noise, in 16-bit steps. It gives digital silence a variance."""
    remove_dc: bool = True
    preemphasis: float = 0.97
    window_shape: Literal["povey", "hamming", "hann", "blackman", "rectangular"] = "povey"

    power: bool = True
    """Filter the power spectrum, rather than the magnitude."""
    filters: int = 23
    low_hz: float = 20.0
    high_hz: float = 0.0
    """Zero or less counts down from half the rate, here and in `warp_high_hz`."""
    warp: float = 1.0
    """Vocal tract length factor: between the two cut-offs, the filters move from f to f / warp."""
    warp_low_hz: float = 100.0
    warp_high_hz: float = -500.0

    cepstra: int = 13
    """Coefficients c0 to c(cepstra - 1), of MFCC and PLP."""
    c0: bool = True
    lifter: float = 22.0
    lpc_order: int = 12
    compression: float = 0.33333
    """PLP's power law from intensity to loudness."""

    energy: bool = False
    """Add a column of log energy. Kaldi's `--use-energy=true` is this with `c0=False`."""
    raw_energy: bool = True
    """Measure the energy before pre-emphasis and windowing."""
    normalise_energy: bool = False
    """HTK's ENORMALISE: an utterance's peak becomes 1, scaled by 0.1 and floored 50 dB down."""

    stored_dimension: int | None = None
    """The dimension of precomputed features. None: `resolve_front_end` reads it from the corpus."""

    def __post_init__(self) -> None:
        check_types(self, _WHAT)
        require_ranges(
            self,
            _WHAT,
            rate=(1000, 768_000),
            window_ms=(1, 1000),
            shift_ms=(0.01, 10_000),
            dither=(0, 32768),
            preemphasis=(0, 1),
            filters=(3, 1024),
            low_hz=(0, 384_000),
            warp=(0.5, 2),
            lifter=(0, 1000),
            compression=(0.01, 1),
            stored_dimension=(1, 1e6),
        )
        if self.kind == "plp":
            require_ranges(self, _WHAT, lpc_order=(1, self.filters))
        if self.kind in ("mfcc", "plp"):
            most = self.filters if self.kind == "mfcc" else self.lpc_order + 1
            require_ranges(self, _WHAT, cepstra=(1 if self.c0 else 2, most))
        if self.kind != "precomputed" and self.rate is not None:
            require(self, _WHAT, "shift_ms", self.shift_samples >= 1, "at least one sample")
            require(self, _WHAT, "window_ms", self.window_samples >= 8, "at least 8 samples")

    @property
    def dimension(self) -> int:
        if self.kind == "precomputed":
            return _resolved(self.stored_dimension, "stored_dimension")
        columns = self.filters if self.kind == "fbank" else self.cepstra - (not self.c0)
        return columns + self.energy

    @property
    def shift(self) -> float:
        """True seconds between frames: a whole number of samples, once the rate is known."""
        return self._seconds(self.shift_ms)

    @property
    def window(self) -> float:
        """True seconds that one frame covers."""
        return self._seconds(self.window_ms)

    @property
    def first_centre(self) -> float:
        """Seconds from the start of an utterance to the middle of its first frame."""
        return (self.shift if self.centred else self.window) / 2

    @property
    def shift_samples(self) -> int:
        return self._samples(self.shift_ms)

    @property
    def window_samples(self) -> int:
        return self._samples(self.window_ms)

    def count_frames(self, n_samples: int) -> int:
        shift = self.shift_samples
        if self.centred:
            return (n_samples + shift // 2) // shift
        return max(0, 1 + (n_samples - self.window_samples) // shift)

    def compute(self, samples: ArrayLike) -> F32:
        """[T, dimension] features of mono samples at `rate`, in the 16-bit range. T may be 0."""
        return self.analyser.compute(samples)

    @cached_property
    def analyser(self) -> "Analyser":
        """The tables for these settings. Building them checks the frequencies against the rate."""
        from senone.features.analyser import Analyser

        if self.kind == "precomputed":
            raise UsageError(f"{_WHAT}: precomputed features cannot be computed from audio.")
        return Analyser(self, _resolved(self.rate, "rate"))

    def to_state(self) -> State:
        return dataclasses.asdict(self)

    @classmethod
    def from_state(cls, state: State) -> Self:
        """From `to_state`, or from a TOML table with any of the fields."""
        return from_table(cls, state, _WHAT)

    def _samples(self, milliseconds: float) -> int:
        # Kaldi and HTK both truncate; the small term keeps 220.99999... from becoming 220.
        return int(_resolved(self.rate, "rate") * milliseconds / 1000 + 1e-6)

    def _seconds(self, milliseconds: float) -> float:
        if self.kind == "precomputed" or self.rate is None:
            return milliseconds / 1000
        return self._samples(milliseconds) / self.rate


def _resolved(value: int | None, name: str) -> int:
    if value is None:
        raise UsageError(f"{_WHAT}: `{name}` is not set. Give it, or call `resolve_front_end`.")
    return value
