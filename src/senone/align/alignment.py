"""Where the words, phones and states of one utterance lie in its recording."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from senone.align.times import Clock, start_of
from senone.arrays import F64, Array
from senone.corpus.text import Token
from senone.corpus.utterance import Utterance
from senone.features.frontend import FrontEnd
from senone.hmm.tying import LEFT, POSITION, RIGHT

POSITION_NAMES = ("inside", "begin", "end", "single")


class Interval(NamedTuple):
    start: float
    """Seconds from the start of the recording"""
    end: float
    label: str
    """Empty for silence"""


class StateName(NamedTuple):
    """A state in words, which mean the same to any model with these phones."""

    phone: str
    state: int
    """Counted from 0"""
    left: str
    """The phone before, as the model's context sees it; empty if there is none"""
    right: str
    position: str
    """In the word: one of `POSITION_NAMES`"""


class Path(NamedTuple):
    """The best way through an utterance's graph."""

    starts: Array
    """[units + 1], the frame at which each unit on it begins"""
    units: Array
    contexts: Array
    """[units, 3]"""
    slots: Array
    """[units]; token i has slot 2i + 1, and pauses have the even ones"""
    states: Array
    """[frames], counted within the unit"""


@dataclass(frozen=True, eq=False)
class Alignment:
    """`words` and `phones` each tile the utterance, from `start` to `end`."""

    utterance: Utterance
    duration: float
    recording_duration: float
    log_likelihood: float
    """Per frame"""
    tokens: list[Token]
    path: Path
    unit_names: tuple[str, ...]
    silence: str
    front_end: FrontEnd

    @property
    def start(self) -> float:
        return start_of(self.utterance)

    @property
    def end(self) -> float:
        return min(self.start + self.duration, self.recording_duration)

    @functools.cached_property
    def words(self) -> list[Interval]:
        """Each word as it was typed."""
        slots = self.path.slots
        firsts = np.flatnonzero(np.diff(slots, prepend=-1))
        labels = [self.tokens[slot // 2].typed if slot % 2 else "" for slot in slots[firsts]]
        return _intervals(self._times[np.append(firsts, len(slots))], labels)

    @functools.cached_property
    def phones(self) -> list[Interval]:
        names = (self.unit_names[unit] for unit in self.path.units.tolist())
        return _intervals(self._times, ["" if name == self.silence else name for name in names])

    @functools.cached_property
    def states(self) -> list[StateName]:
        """One for each frame."""
        names, path = (*self.unit_names, ""), self.path
        found: list[StateName] = []
        for i, (unit, context) in enumerate(zip(path.units, path.contexts.tolist(), strict=True)):
            place = names[context[LEFT]], names[context[RIGHT]], POSITION_NAMES[context[POSITION]]
            states = path.states[path.starts[i] : path.starts[i + 1]].tolist()
            named = {state: StateName(names[unit], state, *place) for state in set(states)}
            found += map(named.__getitem__, states)
        return found

    @functools.cached_property
    def _times(self) -> F64:
        """The units' boundaries."""
        clock = Clock(self.front_end, len(self.path.states), self.start, self.end)
        return clock.seconds(self.path.starts)

    def __repr__(self) -> str:
        return (
            f"<Alignment of {self.utterance.id}: {len(self.tokens)} words, {self.duration:.2f} s>"
        )


def _intervals(times: F64, labels: list[str]) -> list[Interval]:
    bounds = times.tolist()
    return list(map(Interval, bounds, bounds[1:], labels))
