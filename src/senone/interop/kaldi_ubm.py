"""Kaldi's `DiagGMM` and `FullGMM` files (`final.dubm`, `final.ubm`), binary or text."""

import re
import struct
from pathlib import Path

import numpy as np

from senone.arrays import F64, Array
from senone.errors import SenoneError
from senone.files import PathLike, atomic_path, unreadable
from senone.gmm.full import FullMixture, Mixture, mixture_from_precisions

KALDI_MARK = re.compile(rb"(\0B|\xef\xbb\xbf)?\s*<(Diag|Full)GMM")

_TOKEN = re.compile(rb"\s*(</?\w+>) ?")
_BINARY_ARRAY = re.compile(rb"([FD])([VMP]) ")
_TEXT_ARRAY = re.compile(rb"\s*\[([^]]*)]")
_SIZE = struct.Struct("<bI")


def read_kaldi_ubm(path: PathLike) -> Mixture:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None
    try:
        fields = _fields(data)
        (weights,) = fields[b"<WEIGHTS>"]
        if b"<INV_VARS>" in fields:
            precisions: Array = fields[b"<INV_VARS>"][0].reshape(len(weights), -1)
            with np.errstate(all="ignore"):
                means: Array = fields[b"<MEANS_INVVARS>"][0].reshape(precisions.shape) / precisions
        else:
            scaled = fields[b"<MEANS_INVCOVARS>"][0].reshape(len(weights), -1)
            triangles = np.array(fields[b"<INV_COVARS>"])
            precisions = np.empty((*scaled.shape, scaled.shape[1]))
            rows, columns = np.tril_indices(scaled.shape[1])
            precisions[:, rows, columns] = precisions[:, columns, rows] = triangles
            means = np.linalg.solve(precisions, scaled[:, :, None])[:, :, 0]
        return mixture_from_precisions(weights, means, precisions)
    except (LookupError, ValueError, OverflowError, struct.error) as error:
        raise SenoneError(
            f"{path}: damaged, or not a Kaldi UBM ({error}). Copy or make the file again."
        ) from None


def _fields(data: bytes) -> dict[bytes, list[F64]]:
    """The flat arrays that follow each token."""
    fields: dict[bytes, list[F64]] = {}
    binary = data.startswith(b"\0B")
    at = data.index(b"<")
    while token := _TOKEN.match(data, at):
        if token[1].startswith(b"</") or token[1].endswith(b"End>"):
            return fields
        arrays, at = fields.setdefault(token[1], []), token.end()
        while found := (_BINARY_ARRAY if binary else _TEXT_ARRAY).match(data, at):
            at = found.end()
            if binary:
                array, at = _binary_array(data, at, found[1], found[2])
            else:
                array = np.array(found[1].split())
            arrays.append(array.astype(np.float64))
    raise ValueError("it is cut short")


def _binary_array(data: bytes, at: int, precision: bytes, form: bytes) -> tuple[Array, int]:
    """A vector (V), matrix (M) or packed triangle (P), and where it ends."""
    count, at = _SIZE.unpack_from(data, at)[1], at + _SIZE.size
    if form == b"M":
        count, at = count * _SIZE.unpack_from(data, at)[1], at + _SIZE.size
    elif form == b"P":
        count = count * (count + 1) // 2
    array = np.frombuffer(data, "<f4" if precision == b"F" else "<f8", count, at)
    return array, at + array.nbytes


def write_kaldi_ubm(mixture: Mixture, path: PathLike) -> None:
    """Write the binary form."""
    means = mixture.means.astype(np.float64)
    if isinstance(mixture, FullMixture):
        name, precisions = b"FullGMM", mixture.precisions
        log_peaks: Array = mixture.log_peaks
        scaled = (precisions @ means[:, :, None])[:, :, 0]
        rows, columns = np.tril_indices(mixture.dimension)
        body = [b"<MEANS_INVCOVARS> ", _encoded(b"FM ", scaled.shape, scaled), b"<INV_COVARS> "]
        body += [_encoded(b"FP ", means.shape[1:], each) for each in precisions[:, rows, columns]]
    else:
        name, log_peaks = b"DiagGMM", mixture.scorer.coefficients[:, -1]
        scaled = means / mixture.variances
        body = [b"<MEANS_INVVARS> ", _encoded(b"FM ", scaled.shape, scaled)]
        body += [b"<INV_VARS> ", _encoded(b"FM ", scaled.shape, 1 / mixture.variances)]
    constants = log_peaks - 0.5 * (scaled * means).sum(axis=1)
    head = [b"\0B<%b> <GCONSTS> " % name, _encoded(b"FV ", constants.shape, constants)]
    head += [b"<WEIGHTS> ", _encoded(b"FV ", constants.shape, mixture.weights)]
    with atomic_path(path) as partial:
        partial.write_bytes(b"".join([*head, *body, b"</%b> " % name]))


def _encoded(mark: bytes, sizes: tuple[int, ...], values: Array) -> bytes:
    return mark + b"".join(_SIZE.pack(4, size) for size in sizes) + values.astype("<f4").tobytes()
