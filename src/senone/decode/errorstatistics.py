"""How far an error rate can be trusted, by resampling utterances. The seed is fixed."""

from collections.abc import Iterator

import numpy as np

from senone.arrays import I64

_SAMPLES = 10_000
_DRAWS_AT_ONCE = 1 << 20


def bootstrap_interval(errors: I64, lengths: I64) -> tuple[float, float]:
    """The 95% interval, in percent, of total errors over total length (Bisani and Ney, 2004)."""
    # Utterances with the same figures are interchangeable, so only their numbers are drawn.
    kinds, counts = np.unique(np.stack([errors, lengths], 1), axis=0, return_counts=True)
    random = np.random.default_rng(0)
    totals = np.concatenate(
        [
            random.multinomial(len(errors), counts / len(errors), size) @ kinds
            for size in _batch_sizes(len(kinds))
        ]
    )
    low, high = np.percentile(100 * totals[:, 0] / np.maximum(totals[:, 1], 1), [2.5, 97.5])
    return float(low), float(high)


def paired_p_value(differences: I64) -> float:
    """The chance of so large a total, of either sign, if each difference had a random sign."""
    sizes, counts = np.unique(np.abs(differences), return_counts=True)
    positive = np.random.default_rng(0).binomial(counts, 0.5, (_SAMPLES, len(counts)))
    as_large = np.abs((2 * positive - counts) @ sizes) >= abs(differences.sum())
    return (int(as_large.sum()) + 1) / (_SAMPLES + 1)


def _batch_sizes(draws_per_sample: int) -> Iterator[int]:
    step = max(_DRAWS_AT_ONCE // draws_per_sample, 1)
    return (min(step, _SAMPLES - done) for done in range(0, _SAMPLES, step))
