"""HTK parameter files: plain or compressed, with or without a checksum."""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from senone.arrays import F32
from senone.errors import SenoneError
from senone.features.filterbank import HTK_TICKS_PER_SECOND
from senone.files import PathLike, atomic_path, unreadable

USER = 9
"""The parameter kind that says nothing about the columns."""

_HEADER = "iihH"  # rows, period, bytes per row, kind
_HEADER_BYTES = 12
_BASE_KIND = 0o77
_INTEGER_KINDS = {0: "a waveform", 5: "integer reflection coefficients", 10: "VQ indices"}
_COMPRESSED, _CHECKSUMMED = 0o2000, 0o10000
_SCALE_ROWS = 4
"""A compressed file starts with float32 scales and offsets, which count as four int16 rows."""
_INT16_MAX = 32767
_CHECKSUM_MODULUS = 36897


class HtkFeatures(NamedTuple):
    frames: F32
    """[T, D]"""
    shift: float
    """Seconds."""
    kind: int
    """HTK's code for the base kind and qualifiers, without _C and _K."""


def read_htk(path: PathLike) -> HtkFeatures:
    """Read a file of either byte order."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None
    order = _byte_order(path, data)
    rows, period, row_bytes, kind = struct.unpack_from(order + _HEADER, data)
    compressed = bool(kind & _COMPRESSED)
    if kind & _BASE_KIND in _INTEGER_KINDS:
        raise SenoneError(
            f"{path}: an HTK file of {_INTEGER_KINDS[kind & _BASE_KIND]}, not of features. "
            "Convert it with HCopy."
        )
    if row_bytes % (2 if compressed else 4) or (compressed and rows < _SCALE_ROWS):
        raise _damaged(path, "its header is inconsistent")
    end = _HEADER_BYTES + rows * row_bytes
    body = data[_HEADER_BYTES:end]
    if kind & _CHECKSUMMED and struct.unpack(order + "H", data[end:])[0] != _checksum(body, order):
        raise _damaged(path, "its checksum is wrong")
    if compressed:
        dimension = row_bytes // 2
        scales, offsets = np.frombuffer(body, order + "f4", 2 * dimension).reshape(2, dimension)
        codes = np.frombuffer(body, order + "i2").reshape(rows, dimension)[_SCALE_ROWS:]
        with np.errstate(all="ignore"):
            frames = (codes + offsets) / scales
    else:
        frames = np.frombuffer(body, order + "f4").reshape(rows, row_bytes // 4)
    kind &= ~(_COMPRESSED | _CHECKSUMMED)
    return HtkFeatures(frames.astype(np.float32), period / HTK_TICKS_PER_SECOND, kind)


def write_htk(
    path: PathLike,
    frames: F32,
    shift: float,
    *,
    kind: int = USER,
    compressed: bool = False,
    checksum: bool = False,
) -> None:
    """Write [T, D] frames that are `shift` seconds apart, big-endian as HTK expects."""
    row_bytes = frames.shape[1] * (2 if compressed else 4)
    if row_bytes > _INT16_MAX:
        raise SenoneError(
            f"{path}: an HTK file cannot hold {frames.shape[1]} dimensions. Choose another format."
        )
    body = _compress(frames) if compressed else frames.astype(">f4").tobytes()
    kind |= _COMPRESSED * compressed | _CHECKSUMMED * checksum
    period = round(shift * HTK_TICKS_PER_SECOND)
    header = struct.pack(">" + _HEADER, len(body) // row_bytes, period, row_bytes, kind)
    trailer = struct.pack(">H", _checksum(body, ">")) if checksum else b""
    with atomic_path(path) as partial:
        partial.write_bytes(header + body + trailer)


def _compress(frames: F32) -> bytes:
    """Map each column's range on to that of int16."""
    low, high = frames.min(axis=0).astype(np.float64), frames.max(axis=0).astype(np.float64)
    scales = np.divide(2 * _INT16_MAX, high - low, out=np.ones(len(low)), where=high > low)
    offsets = scales * (high + low) / 2
    codes = np.rint(frames * scales - offsets)
    return np.array([scales, offsets], ">f4").tobytes() + codes.astype(">i2").tobytes()


def _byte_order(path: PathLike, data: bytes) -> str:
    """The one in which the header agrees with the size of the file."""
    for order in "><" if len(data) >= _HEADER_BYTES else "":
        rows, _, row_bytes, kind = struct.unpack_from(order + _HEADER, data)
        trailer = 2 if kind & _CHECKSUMMED else 0
        if row_bytes > 0 and rows >= 0 and _HEADER_BYTES + rows * row_bytes + trailer == len(data):
            return order
    raise _damaged(path, f"its header does not match its {len(data)} bytes")


def _checksum(body: bytes, order: str) -> int:
    """HTK's "CRC" reads the 16-bit words as the digits of one number, and keeps a remainder."""
    return int.from_bytes(np.frombuffer(body, order + "u2").astype(">u2").data) % _CHECKSUM_MODULUS


def _damaged(path: PathLike, cause: str) -> SenoneError:
    return SenoneError(
        f"{path}: damaged, or not an HTK feature file ({cause}). Copy or make the file again."
    )
