"""Features in SIDEKIT's HDF5 files: plain, or with its 16-bit or 8-bit compression.

A file holds a group for each recording (a "show"), with a dataset for each stream.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from senone.arrays import F64, Array, Bool
from senone.corpus.utterance import StoredFeatures
from senone.errors import SenoneError
from senone.files import PathLike, unreadable

HDF5_SUFFIXES = (".h5", ".hdf5")
STREAMS = ("energy", "cep", "fb", "bnf")
"""In the order in which SIDEKIT joins them."""

_QUARTILE_CODES = np.array([0, 64, 192, 255])
"""The 8-bit codes of a column's least value, its outer quartiles and its greatest value."""


@dataclass(frozen=True)
class SidekitShow(StoredFeatures):
    kind: Any = "sidekit"
    show: str = ""
    streams: tuple[str, ...] = ()
    """Those to join. If none is named: `energy` and `cep` if there is `cep`, else all."""


def import_h5py(path: PathLike) -> Any:
    try:
        import h5py
    except ImportError:
        raise SenoneError(
            f'{path}: HDF5 files need h5py. Install the extra: `pip install ".[hdf5]"`.'
        ) from None
    return h5py


@contextmanager
def open_hdf5(path: PathLike, what: str) -> Iterator[Any]:
    """The file, for reading. Whatever fails in the block means that it is not `what`."""
    h5py = import_h5py(path)
    try:
        Path(path).open("rb").close()
    except OSError as error:
        raise unreadable(path, error) from None
    try:
        with h5py.File(path, "r", locking=False) as file, np.errstate(all="ignore"):
            yield file
    except (OSError, LookupError, ValueError, TypeError, RuntimeError, MemoryError) as error:
        raise SenoneError(
            f"{path}: damaged, or not {what} ({error}). Copy or make the file again."
        ) from None


def list_shows(path: Path, streams: tuple[str, ...] = ()) -> list[SidekitShow]:
    """Every recording in the file. Names may have slashes."""
    names: set[str] = set()

    def visit(name: str, item: object) -> None:
        show, _, stream = name.rpartition("/")
        if show and stream in STREAMS and hasattr(item, "shape"):
            names.add(show)

    with open_hdf5(path, "SIDEKIT features") as file:
        file.visititems(visit)
        if not names:
            raise ValueError(f"no group holds any of {', '.join(STREAMS)}")
    # An offset makes a `Problem` name the recording as well as the file.
    shared = int(len(names) > 1)
    return [SidekitShow(path, offset=shared, show=name, streams=streams) for name in sorted(names)]


def read_show(source: SidekitShow) -> Array:
    """[frames, dimensions]: the streams side by side."""
    with open_hdf5(source.path, "SIDEKIT features") as file:
        show = file[source.show]
        held = [name for name in STREAMS if name in show]
        if missing := [name for name in source.streams if name not in held]:
            raise SenoneError(
                f"{source.path}: no stream `{missing[0]}`. Choose from: {', '.join(held)}."
            )
        usual = [name for name in held if name in ("energy", "cep") or "cep" not in held]
        return np.hstack(
            [_stream(show, name) for name in held if name in (source.streams or usual)]
        )


def read_voice_labels(source: SidekitShow) -> Bool | None:
    """[frames], true for speech; None if the file has no labels for this recording."""
    with open_hdf5(source.path, "SIDEKIT features") as file:
        show = file[source.show]
        return show["vad"][()].ravel() != 0 if "vad" in show else None


def _stream(show: Any, name: str) -> Array:
    stored = show[name][()]
    columns = stored[:, None] if stored.ndim == 1 else stored
    if f"{name}_header" in show:
        least, extent = show[f"{name}_min_range"][()]
        return _expand(columns, least + show[f"{name}_header"][()] * (float(extent) / 65535))
    if f"{name}_comp" in show:
        scale, offset = show[f"{name}_comp"][()].astype(np.float64)
        return (columns + offset) / scale
    return columns


def _expand(codes: Array, quartiles: F64) -> F64:
    """Codes rise evenly between each column's four [columns, 4] quartiles."""
    values = np.array([np.interp(np.arange(256), _QUARTILE_CODES, row) for row in quartiles])
    return values[np.arange(codes.shape[1]), codes]
