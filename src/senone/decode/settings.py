"""What a user may set about a search."""

import math
from dataclasses import dataclass

from senone.errors import UsageError

_LARGEST = 1e6


@dataclass(frozen=True)
class Settings:
    """A path scores `acoustic + lm_weight * (language + pronunciation) - word_penalty * words`.

    All scores are natural logs, and the beams are differences between such totals.
    """

    lm_weight: float = 12.0
    word_penalty: float = 20.0
    beam: float = 240.0
    max_active: int = 10_000
    """About the most HMMs that are kept from one frame to the next"""
    lattice_beam: float = 100.0

    def __post_init__(self) -> None:
        lowest = {"word_penalty": -_LARGEST, "beam": 1, "max_active": 1, "lattice_beam": 1}
        for name, value in vars(self).items():
            least = lowest.get(name, 0)
            if not (math.isfinite(value) and least <= value <= _LARGEST):
                raise UsageError(
                    f"The {name.replace('_', ' ')} is {value}. "
                    f"Give a number from {least:,.0f} to {_LARGEST:,.0f}."
                )
