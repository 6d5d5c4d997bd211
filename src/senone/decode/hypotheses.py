"""What was recognised in an utterance, with its place in the recording."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from senone.arrays import F64, Array
from senone.corpus.utterance import Recording, Utterance
from senone.decode.lattice import Alternative, Lattice
from senone.features.frontend import FrontEnd


class Word(NamedTuple):
    start: float
    """Seconds from the start of the recording"""
    end: float
    label: str
    confidence: float | None
    """Its posterior probability, if that was asked for"""


@dataclass(frozen=True, eq=False)
class Hypothesis:
    utterance: Utterance = field(repr=False)
    words: tuple[Word, ...]
    score: float
    alternatives: tuple[Alternative, ...] = field(default=(), repr=False)
    """The N-best list, if that was asked for"""
    lattice: Lattice | None = field(default=None, repr=False)

    @property
    def text(self) -> str:
        return " ".join(word.label for word in self.words)


class Clock(NamedTuple):
    """Turns frames of one utterance into seconds."""

    front_end: FrontEnd
    frames: int
    duration: float

    def seconds(self, boundaries: Array) -> F64:
        """From the utterance's start. Two frames meet halfway between their centres."""
        times = self.front_end.first_centre + (boundaries - 0.5) * self.front_end.shift
        times = np.where(boundaries == self.frames, self.duration, times * (boundaries > 0))
        return times.clip(0, self.duration).round(6)


def start_of(utterance: Utterance) -> float:
    """Seconds into its recording."""
    return utterance.source.start if isinstance(utterance.source, Recording) else 0.0
