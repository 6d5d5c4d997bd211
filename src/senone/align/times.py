"""From frames to seconds, and timed labels as CTM."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from senone.arrays import F64, Array
from senone.corpus.utterance import Recording, Utterance
from senone.features.frontend import FrontEnd


class Clock(NamedTuple):
    """Turns frames of one utterance into seconds."""

    front_end: FrontEnd
    frames: int
    start: float
    end: float

    def seconds(self, boundaries: Array) -> F64:
        """Two frames meet halfway between their centres; the outer two reach the ends."""
        times = self.start + self.front_end.first_centre + (boundaries - 0.5) * self.front_end.shift
        times = np.where(boundaries == self.frames, self.end, times.round(6))
        return np.where(boundaries == 0, self.start, times).clip(self.start, self.end)


def start_of(utterance: Utterance) -> float:
    """Seconds into its recording."""
    return utterance.source.start if isinstance(utterance.source, Recording) else 0.0


def ctm_text(rows: Iterable[tuple[Utterance, float, float, str, float | None]]) -> str:
    """From (utterance, start, end, label, confidence), in the order that sclite wants."""
    rows = list(rows)
    outputs = {utterance.output for utterance, *_ in rows}
    names = {output: PurePosixPath(output).name for output in outputs}
    if len(set(names.values())) < len(names):  # Only their folders tell some recordings apart.
        names = {output: output for output in outputs}
    lines = sorted(
        (
            "_".join(names[utterance.output].split()),
            _channel(utterance),
            start,
            end,
            label,
            confidence,
        )
        for utterance, start, end, label, confidence in rows
    )
    return "".join(
        f"{name} {channel} {start:.4f} {end - start:.4f} {label}"
        + ("\n" if confidence is None else f" {confidence:.3f}\n")
        for name, channel, start, end, label, confidence in lines
    )


def _channel(utterance: Utterance) -> int:
    source = utterance.source
    return 1 + (source.channel or 0) if isinstance(source, Recording) else 1
