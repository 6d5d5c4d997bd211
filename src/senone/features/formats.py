"""Precomputed features, from whichever kind of file or array holds them."""

from pathlib import Path

import numpy as np

from senone.arrays import F32, Array
from senone.corpus.utterance import FeatureArray, StoredFeatures
from senone.errors import SenoneError
from senone.features.featureset import as_frames
from senone.features.htk_files import read_htk
from senone.files import unreadable


def read_features(source: StoredFeatures | FeatureArray) -> F32:
    """Finite, non-empty [T, D] frames."""
    array = np.asarray(source.frames) if isinstance(source, FeatureArray) else _read_file(source)
    where = "" if isinstance(source, FeatureArray) else f"{source.path}: "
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


def stored_shift_ms(source: StoredFeatures | FeatureArray) -> float | None:
    """The time between frames, if the file records it."""
    if isinstance(source, StoredFeatures) and source.kind == "htk":
        milliseconds = round(read_htk(source.path).shift * 1000, 4)
        return milliseconds if milliseconds > 0 else None
    return None


def _read_file(source: StoredFeatures) -> Array:
    if source.kind == "kaldi":
        from senone.features.kaldi_files import read_kaldi_matrix

        return read_kaldi_matrix(source.path, source.offset)
    if source.kind == "htk":
        return read_htk(source.path).frames
    return _read_numpy(source.path)


def _read_numpy(path: Path) -> Array:
    from tokenize import TokenError

    try:
        # Mapping never unpickles, and refuses a shape that is larger than the file.
        return np.array(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        raise unreadable(path, error) from None
    except (ValueError, OverflowError, SyntaxError, TypeError, TokenError) as error:
        raise SenoneError(
            f"{path}: damaged, or not a NumPy array of numbers ({error}). "
            "Write it again with `numpy.save`."
        ) from None
