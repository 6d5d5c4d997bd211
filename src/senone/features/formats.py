"""Precomputed features, from whichever kind of file or array holds them."""

import math
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from senone.arrays import F32, Array
from senone.corpus.utterance import FeatureArray, StoredFeatures
from senone.errors import SenoneError
from senone.features.featureset import as_frames
from senone.features.htk_files import read_htk
from senone.features.sidekit_files import SidekitShow, read_show
from senone.files import read_text, unreadable

SHIFT_FILE = "frame_shift"
"""Kaldi's name for a file that holds the seconds between frames."""


class Precomputed(NamedTuple):
    frames: F32
    """[T, D], finite and not empty."""
    shift: float | None
    """Seconds, if an HTK header or a `SHIFT_FILE` beside the features records it."""


def read_features(source: StoredFeatures | FeatureArray) -> Precomputed:
    if isinstance(source, FeatureArray):
        return Precomputed(_checked(np.asarray(source.frames), where=""), None)
    array, shift = _read_file(source)
    return Precomputed(_checked(array, where=f"{source.path}: "), shift)


def _checked(array: Array, where: str) -> F32:
    if array.ndim != 2 or array.dtype.kind not in "fiu":
        raise SenoneError(
            f"{where}an array of {array.dtype} with shape {array.shape}. "
            "Features must be real numbers, with a row for each frame."
        )
    if array.size == 0:
        raise SenoneError(f"{where}the features are empty. Remove them or make them again.")
    with np.errstate(all="ignore"):
        frames = as_frames(array)
    finite = np.isfinite(frames)
    if not finite.all():
        raise SenoneError(
            f"{where}frame {finite.all(axis=1).argmin()} holds NaN or infinity. "
            "Make the features again; digital silence needs dither or a floor."
        )
    return frames


def _read_file(source: StoredFeatures) -> tuple[Array, float | None]:
    """The matrix, and the frame shift in seconds if it is recorded."""
    if isinstance(source, SidekitShow):
        return read_show(source), _shift_beside(source.path)
    if source.kind == "htk":
        frames, shift, _ = read_htk(source.path)
        return frames, shift if shift > 0 else None
    if source.kind == "numpy":
        return np.array(map_numpy(source.path)), _shift_beside(source.path)
    from senone.features.kaldi_files import read_kaldi_matrix

    return read_kaldi_matrix(source.path, source.offset), _shift_beside(source.path)


def _shift_beside(path: Path) -> float | None:
    file = path.with_name(SHIFT_FILE)
    if not file.is_file():
        return None
    with suppress(ValueError):
        if 0 < (shift := float(read_text(file))) < math.inf:
            return shift
    raise SenoneError(f"{file}: not a frame shift. Write the seconds between frames, like 0.01.")


def map_numpy(path: Path) -> Array:
    """A `.npy` file's array, read only as it is used."""
    from tokenize import TokenError

    try:
        # Mapping never unpickles, and refuses a shape that is larger than the file.
        return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise unreadable(path, error) from None
    except (ValueError, OverflowError, SyntaxError, TypeError, TokenError) as error:
        raise SenoneError(
            f"{path}: damaged, or not a NumPy array of numbers ({error}). "
            "Write it again with `numpy.save`."
        ) from None
