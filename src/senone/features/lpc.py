"""From autocorrelations to the cepstrum of the all-pole model, for PLP."""

import math

from senone.arrays import F32, F64
from senone.jit import kernel

_LEAST_ERROR_RATIO = 1e-5
"""Keeps the prediction error positive on a perfectly predictable signal."""


@kernel
def replace_by_cepstra(frames: F32, work: F64) -> None:
    """In each frame, turn lags 0 to p into the log prediction error and c1 to cp.

    `work` [3, p + 1] is scratch. Further columns of `frames` are left alone.
    """
    predictor, previous, cepstrum = work[0], work[1], work[2]
    order = work.shape[1] - 1
    for t in range(len(frames)):
        error = 1.0 * frames[t, 0]
        for n in range(1, order + 1):  # Levinson-Durbin
            residual = 1.0 * frames[t, n]
            for k in range(1, n):
                previous[k] = predictor[k]
                residual -= predictor[k] * frames[t, n - k]
            predictor[n] = reflection = residual / error
            for k in range(1, n):
                predictor[k] -= reflection * previous[n - k]
            error *= max(1 - reflection * reflection, _LEAST_ERROR_RATIO)
        frames[t, 0] = math.log(error)
        for n in range(1, order + 1):
            total = 0.0
            for k in range(1, n):
                total += k * cepstrum[k] * predictor[n - k]
            frames[t, n] = cepstrum[n] = predictor[n] + total / n
