"""Matrices in Kaldi's archives.

kaldiio's front door runs commands that it finds in file names and unpickles some entries. So the
files are opened here, and only its decoder and encoder of binary matrices ever see them.
"""

import os
import re
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
from kaldiio import matio

from senone.arrays import F32, Array
from senone.errors import Problem, SenoneError
from senone.files import PathLike, atomic_path, unreadable

# Where the header has the rows and columns, then the bytes for each column and each value.
_BINARY_LAYOUTS = {
    b"\0BFM ": ("<xIxI", 0, 4),
    b"\0BDM ": ("<xIxI", 0, 8),
    b"\0BCM ": ("<8xII", 8, 1),
    b"\0BCM2 ": ("<8xII", 0, 2),
    b"\0BCM3 ": ("<8xII", 0, 1),
}
_BINARY_MATRICES = tuple(_BINARY_LAYOUTS)
_KEY = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\S+)[ \t]")
_LONGEST_KEY = 4096


def read_kaldi_matrix(path: PathLike, offset: int = 0) -> Array:
    """The binary, compressed or text matrix that starts `offset` bytes into a file."""
    try:
        with Path(path).open("rb") as file:
            file.seek(offset)
            start = file.read(16)
            file.seek(offset)
            if start.startswith(_BINARY_MATRICES):
                with np.errstate(all="ignore"):
                    return matio.read_matrix_or_vector(_ExactReader(file))
            if start.lstrip().startswith(b"["):
                return _read_text_matrix(file)
            raise ValueError("something else is there" if start else "the file ends before that")
    except OSError as error:
        raise unreadable(path, error) from None
    except (ValueError, AssertionError, struct.error) as error:
        cause = str(error) or "its header is damaged"
        raise SenoneError(
            f"{path}: no Kaldi matrix at byte {offset} ({cause}). "
            "Make the archive and its script file again, with `copy-feats` for example."
        ) from None


def list_kaldi_archive(path: PathLike) -> tuple[list[tuple[str, int]], Problem | None]:
    """The key and byte offset of each matrix, and the damage that hides any further ones."""
    entries: list[tuple[str, int]] = []
    try:
        with Path(path).open("rb") as file:
            while head := file.read(_LONGEST_KEY):
                entry = _KEY.match(head)
                if not head.strip():
                    continue
                file.seek(-len(head), os.SEEK_CUR)
                try:
                    if entry is None:
                        raise ValueError("no key is there")
                    key, offset = entry[1].decode(), file.seek(entry.end(), os.SEEK_CUR)
                    _skip_matrix(file)
                except (ValueError, struct.error) as error:
                    after = f"after {entries[-1][0]!r}" if entries else "from its start"
                    reason = f"not an archive of matrices {after} ({error}). Make it again."
                    return entries, Problem(str(path), reason)
                entries.append((key, offset))
    except OSError as error:
        raise unreadable(path, error) from None
    return entries, None


def _skip_matrix(file: BinaryIO) -> None:
    """Binary matrices are passed over by their headers, so listing reads little of an archive."""
    offset, head = file.tell(), file.read(24)
    mark = next((mark for mark in _BINARY_MATRICES if head.startswith(mark)), None)
    file.seek(offset)
    if mark is None:
        if not head.lstrip().startswith(b"["):
            raise ValueError("something else is there")
        _read_text_matrix(file)
        return
    layout, per_column, per_value = _BINARY_LAYOUTS[mark]
    rows, columns = struct.unpack_from(layout, head, len(mark))
    size = len(mark) + struct.calcsize(layout) + columns * (per_column + rows * per_value)
    if file.seek(offset + size) > os.fstat(file.fileno()).st_size:
        raise ValueError("it is cut short")


def write_kaldi_archive(path: PathLike, entries: Iterable[tuple[str, F32]]) -> list[int]:
    """Write matrices under keys without white space. Returns the byte offset of each matrix."""
    offsets = []
    with atomic_path(path) as partial, partial.open("wb") as file:
        for key, matrix in entries:
            file.write(f"{key} ".encode())
            offsets.append(file.tell())
            matio.write_array(file, matrix)
    return offsets


class _ExactReader:
    """Keeps a damaged size field from asking for more memory than the file could fill."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._left = os.fstat(file.fileno()).st_size - file.tell()

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self._left:
            raise ValueError("it is cut short")
        self._left -= size
        return self._file.read(size)


def _read_text_matrix(file: BinaryIO) -> Array:
    """kaldiio would take a matrix that starts with a whole number for one of integers."""
    rows = []
    for line in file:
        numbers, closed, _ = line.replace(b"[", b" ").partition(b"]")
        if row := numbers.split():
            rows.append([float(number) for number in row])
        if closed:
            if len(set(map(len, rows))) > 1:
                raise ValueError("its rows differ in length")
            return np.array(rows, ndmin=2)
    raise ValueError("it is cut short")
