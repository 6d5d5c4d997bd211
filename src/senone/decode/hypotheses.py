"""What was recognised in an utterance, with its place in the recording."""

from dataclasses import dataclass, field
from typing import NamedTuple

from senone.corpus.utterance import Utterance
from senone.decode.lattice import Alternative, Lattice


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
