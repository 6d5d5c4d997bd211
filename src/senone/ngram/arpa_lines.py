"""The n-gram lines of an ARPA file, to and from arrays, without a Python object per word."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from senone.arrays import F32, I32, I64, offsets_of
from senone.jit import helper, kernel
from senone.ngram.model import LN_10, LOG_ZERO

Bytes = NDArray[np.uint8]
Hashes = NDArray[np.uint64]

_NEWLINE, _TAB, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _LETTER_E = b"\n\t +-.09e"
_LOWER_CASE = 0x20
_INFINITY = np.frombuffer(b"infinity", np.uint8)
_POWERS_OF_TEN = 10.0 ** np.arange(-64, 65)

_LARGEST_LOG_PROB = 0.01
"""Rounding leaves log10 probabilities just above zero in some tools' files."""
_LARGEST_BACKOFF = 1000.0


class Entries(NamedTuple):
    """Consecutive n-gram lines. Words are known by 64-bit hashes of their spelling."""

    hashes: Hashes
    """[rows, order]"""
    scores: F32
    """[rows, 2] probability and back-off weight, as natural logs."""
    places: I64
    """[rows, 3] the line's number, and the start and stop of its last word in the block."""


def parse_entries(block: bytes, position: int, line: int, order: int) -> tuple[Entries, int, int]:
    """Read from `position`, which is on `line`, up to a line that is neither blank nor an entry.

    Returns the entries, and the position and number of the first line that was not read.
    """
    # An entry takes at least two bytes a field; pages that are never written cost no memory.
    room = (len(block) - position) // (2 * order + 2) + 1
    hashes = np.empty((room, order), np.uint64)
    scores = np.empty((room, 2), np.float32)
    places = np.empty((room, 3), np.int64)
    rows, position, line = _parse(
        np.frombuffer(block, np.uint8), position, line, hashes, scores, places
    )
    return Entries(hashes[:rows], scores[:rows].copy(), places[:rows]), position, line


def why_not_an_entry(fields: list[str], order: int) -> str:
    """The reason that `parse_entries` stopped at a line."""
    if not order + 1 <= len(fields) <= order + 2:
        return (
            f"a {order}-gram needs a log probability, {order} word(s) and perhaps a back-off "
            f"weight, but the line has {len(fields)} field(s)"
        )
    probability = _number(np.frombuffer(fields[0].encode(), np.uint8), 0, len(fields[0].encode()))
    if probability > _LARGEST_LOG_PROB:
        return f"the log probability {fields[0][:40]} is above zero"
    if np.isnan(probability):
        return f"{fields[0][:40]!r} is not a log probability"
    return f"{fields[-1][:40]!r} follows the {order} word(s), but is not a back-off weight"


class WordIndex:
    """Finds word ids from hashes: the hashes sorted, and indexed by their leading bits."""

    def __init__(self, hashes: Hashes) -> None:
        bits = len(hashes).bit_length() + 1
        self._shift = np.uint64(64 - bits)
        self._ids = np.argsort(hashes).astype(np.int32)
        self._hashes = hashes[self._ids]
        buckets = (self._hashes >> self._shift).astype(np.int64)
        self._first = offsets_of(np.bincount(buckets, minlength=1 << bits)).astype(np.int32)

    def find(self, hashes: Hashes) -> I32:
        """Ids in the shape of `hashes`; -1 for a word that is not listed."""
        ids = np.full(hashes.size, -1, np.int32)
        _find(self._first, self._hashes, self._ids, self._shift, hashes.reshape(-1), ids)
        return ids.reshape(hashes.shape)


class EntryFormatter:
    """Writes n-gram lines for one vocabulary."""

    def __init__(self, words: list[bytes]) -> None:
        self._letters = np.frombuffer(b"".join(words), np.uint8)
        self._lengths = np.array([len(word) for word in words], np.int64)
        self._first = offsets_of(self._lengths)

    def format(self, ngrams: I32, log_prob: F32, backoff: F32) -> bytes:
        """Lines for [rows, order] word ids and finite scores. A weight of zero is left out."""
        scores = np.clip(np.stack([log_prob, backoff], 1) / np.float64(LN_10), -99, 999)
        millionths = np.rint(scores * 1e6).astype(np.int64)
        text = np.empty(self._lengths[ngrams].sum() + ngrams.size + 24 * len(ngrams), np.uint8)
        return text[: _format(ngrams, millionths, self._letters, self._first, text)].tobytes()


@kernel
def _number(text: Bytes, start: int, stop: int) -> float:
    """The decimal number or infinity spelled by `text[start:stop]`, or else NaN."""
    sign = -1.0 if text[start] == _MINUS else 1.0
    if text[start] == _MINUS or text[start] == _PLUS:
        start += 1
    value, digits, exponent, after_point = 0.0, 0, 0, False
    position = start
    while position < stop:
        if _ZERO <= text[position] <= _NINE:
            if value < 1e18:
                value = value * 10 + (text[position] - _ZERO)
                exponent -= after_point
            else:
                exponent += not after_point
            digits += 1
        elif text[position] == _POINT and not after_point:
            after_point = True
        else:
            break
        position += 1
    if digits == 0:
        return sign * np.inf if _spells_infinity(text, start, stop) else np.nan
    if position < stop:
        if text[position] | _LOWER_CASE != _LETTER_E or position + 1 == stop:
            return np.nan
        position += 1
        negative = text[position] == _MINUS
        if (negative or text[position] == _PLUS) and position + 1 < stop:
            position += 1
        power = 0
        for index in range(position, stop):
            if not _ZERO <= text[index] <= _NINE:
                return np.nan
            power = min(power * 10 + (text[index] - _ZERO), 9999)
        exponent += -power if negative else power
    return sign * value * _POWERS_OF_TEN[min(max(exponent, -64), 64) + 64]


@helper
def _spells_infinity(text: Bytes, start: int, stop: int) -> bool:
    matches = stop - start == 3 or stop - start == len(_INFINITY)
    for index in range(stop - start if matches else 0):
        matches &= text[start + index] | _LOWER_CASE == _INFINITY[index]
    return matches


@helper
def _hash(text: Bytes, start: int, stop: int) -> np.uint64:
    value = np.uint64(stop - start)
    for index in range(start, stop):
        value = (value ^ (value >> np.uint64(32))) + np.uint64(text[index])
        value *= np.uint64(0x9E3779B97F4A7C15)
    return value


@kernel
def _parse(
    text: Bytes, position: int, line: int, hashes: Hashes, scores: F32, places: I64
) -> tuple[int, int, int]:
    order = hashes.shape[1]
    row = 0
    while position < len(text):
        line_start, fields = position, 0
        scores[row, 1] = 0
        while text[position] != _NEWLINE:
            if text[position] <= _SPACE:
                position += 1
                continue
            start = position
            while text[position] > _SPACE:
                position += 1
            if 1 <= fields <= order:
                hashes[row, fields - 1] = _hash(text, start, position)
                places[row, 1], places[row, 2] = start, position
            else:
                value = _number(text, start, position)
                if not value <= (_LARGEST_BACKOFF if fields else _LARGEST_LOG_PROB):
                    return row, line_start, line
                scores[row, min(fields, 1)] = max(value * LN_10, LOG_ZERO)
            fields += 1
        if order < fields <= order + 2:
            places[row, 0] = line
            row += 1
        elif fields:
            return row, line_start, line
        position += 1
        line += 1
    return row, position, line


@kernel
def _find(first: I32, known: Hashes, ids: I32, shift: np.uint64, wanted: Hashes, out: I32) -> None:
    for index in range(len(wanted)):
        bucket = np.int64(wanted[index] >> shift)
        for candidate in range(first[bucket], first[bucket + 1]):
            if known[candidate] == wanted[index]:
                out[index] = ids[candidate]


@helper
def _put_number(text: Bytes, position: int, millionths: int) -> int:
    if millionths < 0:
        text[position] = _MINUS
        position += 1
    rest = abs(millionths)
    length = 8 + (rest >= 10_000_000) + (rest >= 100_000_000)
    for from_end in range(1, length + 1):
        if from_end == 7:
            text[position + length - from_end] = _POINT
        else:
            text[position + length - from_end] = _ZERO + rest % 10
            rest //= 10
    return position + length


@kernel
def _format(ngrams: I32, millionths: I64, letters: Bytes, first: I64, text: Bytes) -> int:
    position = 0
    for row in range(len(ngrams)):
        position = _put_number(text, position, millionths[row, 0])
        for column in range(ngrams.shape[1]):
            text[position] = _SPACE if column else _TAB
            position += 1
            word = ngrams[row, column]
            for letter in range(first[word], first[word + 1]):
                text[position] = letters[letter]
                position += 1
        if millionths[row, 1] != 0:
            text[position] = _TAB
            position = _put_number(text, position + 1, millionths[row, 1])
        text[position] = _NEWLINE
        position += 1
    return position
