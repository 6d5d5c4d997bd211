"""The container for everything that we store: a zip of one JSON document and `.npy` arrays."""

import json
import math
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from senone.arrays import Array
from senone.errors import SenoneError
from senone.files import PathLike, atomic_path, unreadable

State = dict[str, Any]
"""JSON values and NumPy arrays, nested in dicts and lists."""

_DOCUMENT = "senone.json"
_ARRAY_KEY = "$array"


@dataclass(frozen=True)
class Format:
    """One kind of stored file, and the newest version of it that this release writes and reads."""

    kind: str
    version: int

    def save(self, path: PathLike, state: State) -> None:
        """Write atomically. Equal states give equal bytes. NaN is refused."""
        header = {"kind": self.kind, "version": self.version, "state": state}
        try:
            document, arrays = _flatten(header)
        except ValueError:
            raise SenoneError(
                f"{path}: not saved, because the {self.kind} holds NaN. "
                "This is a fault in senone; please report it."
            ) from None
        with atomic_path(path) as partial, partial.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(zipfile.ZipInfo(_DOCUMENT), document)
                for index, array in enumerate(arrays):
                    entry = zipfile.ZipInfo(f"{index}.npy")
                    with archive.open(entry, "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())

    def load(self, path: PathLike) -> State:
        """Read a file of this kind, checking its version and checksums."""
        try:
            file = Path(path).open("rb")  # noqa: SIM115 (later OSErrors mean damage)
        except OSError as error:
            raise unreadable(path, error) from None
        try:
            with file, zipfile.ZipFile(file) as archive:
                size = os.fstat(file.fileno()).st_size
                if sum(entry.file_size for entry in archive.infolist()) > size:
                    raise ValueError("its contents are larger than the file")
                document = archive.read(_DOCUMENT)
                self._check_header(path, json.loads(document))
                return json.loads(document, object_hook=lambda v: _inflate(archive, v))["state"]
        except (zipfile.BadZipFile, *MALFORMED, OSError, EOFError, RuntimeError) as error:
            raise self.damaged(path, error) from None

    def damaged(self, path: PathLike, cause: object) -> SenoneError:
        return SenoneError(
            f"{path}: damaged, or not a senone {self.kind} ({cause}). "
            "Check the path, or copy or make the file again."
        )

    def _check_header(self, path: PathLike, header: State) -> None:
        if header["kind"] != self.kind:
            raise SenoneError(
                f"{path}: a senone {header['kind']} file, where a {self.kind} file is needed. "
                "Check the order of the arguments."
            )
        if header["version"] > self.version:
            raise SenoneError(
                f"{path}: written by a newer senone ({self.kind} format {header['version']}; "
                f"this release reads up to {self.version}). Upgrade senone."
            )


MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError)
"""What rebuilding an object from a state of the wrong shape may raise."""


def fingerprint(state: State) -> str:
    """A hash of a state's content."""
    document, arrays = _flatten(state)
    digest = xxhash.xxh3_128(document.encode())
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _flatten(state: State) -> tuple[str, list[Array]]:
    arrays: list[Array] = []

    def refer(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"cannot store a {type(value).__name__}")
        if value.dtype.kind == "f" and np.isnan(value).any():
            raise ValueError("NaN")
        arrays.append(np.ascontiguousarray(value))
        return {_ARRAY_KEY: len(arrays) - 1}

    return json.dumps(state, default=refer, allow_nan=False), arrays


def _inflate(archive: zipfile.ZipFile, value: State) -> object:
    if _ARRAY_KEY not in value:
        return value
    entry = archive.getinfo(f"{value[_ARRAY_KEY]}.npy")
    with archive.open(entry) as member:
        # The header's shape must not drive an allocation larger than the file.
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize != entry.file_size - member.tell():
            raise ValueError("an array's size differs from its header")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
