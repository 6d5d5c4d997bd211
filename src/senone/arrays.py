"""Array type names, and helpers for ragged data kept as one flat array plus offsets."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Bool = NDArray[np.bool_]
F32 = NDArray[np.float32]
F64 = NDArray[np.float64]
I32 = NDArray[np.int32]
I64 = NDArray[np.int64]


def offsets_of(lengths: ArrayLike) -> I64:
    """[n] lengths to [n + 1] offsets: item i is `flat[offsets[i]:offsets[i + 1]]`."""
    return np.concatenate([[0], np.cumsum(np.asarray(lengths, np.int64))]).astype(np.int64)


def owners_of(offsets: Array) -> I64:
    """For each element of the flat array, the item that it belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def ranges(starts: Array, lengths: Array) -> I64:
    """`arange(start, start + length)` for each pair, concatenated."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def batches_of(offsets: Array, size: int) -> list[range]:
    """Cut items into consecutive runs of about `size` elements; a longer item is never split.

    The cuts depend only on the data, so sums over batches do not depend on the thread count.
    """
    marks = np.searchsorted(offsets, np.arange(offsets[0] + size, offsets[-1], size))
    cuts = sorted({0, *marks.tolist(), len(offsets) - 1})
    return [range(first, stop) for first, stop in pairwise(cuts)]


def distinct(values: Array) -> Array:
    """`np.unique` for integers of 0 or more. Sorting is several times quicker than its hashing."""
    ordered = np.sort(values)
    return ordered[np.diff(ordered, prepend=-1) > 0]


def spread(count: int) -> F64:
    """Sort keys under which the first few of `count` items, however many, lie evenly apart."""
    return np.arange(count) * (5**0.5 - 1) / 2 % 1


def sum_rows(values: Array, groups: Array, count: int) -> F64:
    """[n, width] values summed by their [n] groups, as [count, width]."""
    totals = np.zeros((count, values.shape[1]))
    order = np.argsort(groups, kind="stable")
    present, firsts = np.unique(groups[order], return_index=True)
    totals[present] = np.add.reduceat(values[order], firsts, dtype=np.float64)
    return totals


def check_offsets(offsets: Array, total: int, what: str) -> None:
    """Raise ValueError unless `offsets` cuts `total` elements into items that are not empty."""
    if offsets[0] != 0 or offsets[-1] != total or (np.diff(offsets) < 1).any():
        raise ValueError(f"the offsets of the {what} do not fit their number")
