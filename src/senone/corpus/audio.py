"""Audio of any format, rate, depth and channel count, as mono samples."""

import math
import numbers
from dataclasses import dataclass

import numpy as np

from senone.arrays import F32, Array
from senone.corpus.audio_file import AudioFile, AudioInfo
from senone.corpus.utterance import Recording, Samples
from senone.errors import SenoneError

__all__ = ["FULL_SCALE", "Audio", "AudioInfo", "audio_info", "read_audio", "span_of"]

FULL_SCALE = 32768.0
"""Samples are scaled as 16-bit integers are, which is what Kaldi's and HTK's features assume."""

MAX_OVERSHOOT = 0.5
"""Seconds by which a segment may run past its recording's end, as Kaldi allows."""

_LOUDEST = 1e6
"""Times full scale. Beyond this the data is not sound, and its power would overflow float32."""
_IN_MEMORY = "audio array"


@dataclass(frozen=True, eq=False)
class Audio:
    """A span of a recording, ready for a front end."""

    samples: F32
    """[n] mono, within ±`FULL_SCALE`."""
    rate: int
    duration: float
    """Seconds in the span, from the sample count before resampling."""
    recording_duration: float
    """Seconds in the whole recording."""


def audio_info(source: Recording | Samples) -> AudioInfo:
    """Describe the whole recording from its header. Raises `SenoneError` if it is unusable."""
    if isinstance(source, Samples):
        frames, channels = _as_frames(source).shape
        return AudioInfo(int(source.rate), channels, frames)
    with AudioFile(source.path) as file:
        return file.info


def read_audio(source: Recording | Samples, rate: int | None = None) -> Audio:
    """Read a span as mono, resampled if `rate` is given. Safe to call from threads.

    Raises `SenoneError`, naming the file, if it is unusable.
    """
    if isinstance(source, Samples):
        info = audio_info(source)
        samples = _mono(_IN_MEMORY, _to_unit_scale(_as_frames(source)), channel=None)
    else:
        with AudioFile(source.path) as file:
            info = file.info
            frames = file.read(*span_of(source, info))
        samples = _mono(source.path, frames, source.channel)
    duration = len(samples) / info.rate
    if rate is not None and rate != info.rate:
        import soxr

        samples = soxr.resample(samples, info.rate, rate)
    return Audio(samples, rate or info.rate, duration, info.duration)


def span_of(source: Recording, info: AudioInfo) -> tuple[int, int]:
    """The first and past-the-last sample of `source`, checking that its span and channel exist."""
    if source.channel is not None and not 0 <= source.channel < info.channels:
        raise SenoneError(
            f"{source.path}: has {info.channels} channel(s), so channel {source.channel + 1} "
            "(counting from 1) is not there. Choose another channel, or none."
        )
    end = info.duration if source.end is None else source.end
    if math.isfinite(end) and 0 <= source.start < end <= info.duration + MAX_OVERSHOOT:
        first, stop = round(source.start * info.rate), min(round(end * info.rate), info.frames)
        if first < stop:
            return first, stop
    raise SenoneError(
        f"{source.path}: the segment from {source.start:g} to {end:g} s is empty or outside the "
        f"recording, which lasts {info.duration:g} s. Correct the times, which are in seconds."
    )


def _as_frames(source: Samples) -> Array:
    """[n, channels], after checking the array and the rate."""
    samples, rate = np.asarray(source.samples), source.rate
    if not (isinstance(rate, numbers.Real) and rate >= 1 and rate % 1 == 0):
        raise SenoneError(f"{_IN_MEMORY}: the rate is {rate!r}. Give a whole number of Hz.")
    if samples.size == 0:
        raise SenoneError(f"{_IN_MEMORY}: holds no samples. Check how it was loaded.")
    frames = samples[:, None] if samples.ndim == 1 else samples
    if frames.ndim != 2 or frames.shape[1] > frames.shape[0]:
        raise SenoneError(
            f"{_IN_MEMORY}: has the shape {samples.shape}. Give [samples] or "
            "[samples, channels]; transpose it if the channels come first."
        )
    if not (frames.dtype.kind == "f" or (frames.dtype.kind in "iu" and frames.itemsize <= 4)):
        raise SenoneError(
            f"{_IN_MEMORY}: its type is {frames.dtype}, whose full scale is unknown. "
            "Give floats between -1 and 1, or 8-, 16- or 32-bit integers."
        )
    return frames


def _to_unit_scale(frames: Array) -> F32:
    with np.errstate(over="ignore"):
        scaled = frames.astype(np.float32)
    if frames.dtype.kind != "f":
        scaled /= 2.0 ** (8 * frames.itemsize - 1)
    if frames.dtype.kind == "u":
        scaled -= 1
    return scaled


def _mono(name: object, frames: F32, channel: int | None) -> F32:
    """[n, channels] within ±1 to [n] within ±`FULL_SCALE`."""
    chosen = frames if channel is None else frames[:, channel : channel + 1]
    if not (chosen.min() >= -_LOUDEST and chosen.max() <= _LOUDEST):  # False for NaN too.
        raise SenoneError(
            f"{name}: holds samples that are NaN, infinite or absurdly large. "
            "Check the step that produced it, and make it again."
        )
    # Adding whole columns is far quicker than NumPy's mean over a short last axis.
    gain = np.float32(FULL_SCALE / chosen.shape[1])
    samples = chosen[:, 0] * gain
    for column in chosen.T[1:]:
        samples += column * gain
    return samples
