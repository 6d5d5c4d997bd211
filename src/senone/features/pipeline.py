"""A front end with the steps that follow it, and the ways to run those steps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from senone.archive import State
from senone.arrays import F32
from senone.errors import UsageError
from senone.estimation.workers import Workers
from senone.features import functions  # noqa: F401 (registers its step)
from senone.features.featureset import FeatureSet, as_frames
from senone.features.frontend import FrontEnd
from senone.features.settings import check_keys, from_toml
from senone.features.steps import Step, step_from_state
from senone.features.stream import FeatureStream
from senone.files import PathLike


@dataclass(frozen=True)
class Pipeline:
    front_end: FrontEnd
    steps: tuple[Step, ...] = ()

    @property
    def dimension(self) -> int:
        """Of the last step's output. Raises `UsageError` if the steps do not fit together."""
        dimension = self.front_end.dimension
        for step in self.steps:
            dimension = step.output_dimension(dimension)
        return dimension

    def to_state(self) -> State:
        return {
            "front_end": self.front_end.to_state(),
            "steps": [step.to_state() for step in self.steps],
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """From `to_state`, or from a TOML table; both keys are optional."""
        table = check_keys(state, ("front_end", "steps"), "Features")
        steps = table.get("steps", [])
        if not isinstance(steps, list | tuple):
            raise UsageError('Features: `steps` must be a list, like [{name = "deltas"}].')
        front_end = FrontEnd.from_state(table.get("front_end", {}))
        return cls(front_end, tuple(map(step_from_state, steps)))

    @classmethod
    def from_toml(cls, path: PathLike) -> Self:
        """From a file with a table `front_end` and a list of tables `steps`."""
        return from_toml(path, cls.from_state)


def apply_steps(features: FeatureSet, steps: Sequence[Step], workers: Workers) -> FeatureSet:
    """Run the steps, storing only the last one's output. No steps give `features` itself."""
    return stream_steps(features, steps, workers).collect(workers) if steps else features


def stream_steps(features: FeatureSet, steps: Iterable[Step], workers: Workers) -> FeatureStream:
    """The steps' output, to be read batch by batch. Speakers' statistics are gathered now."""
    stream = FeatureStream.of(features)
    for step in steps:
        stream = step.attach(stream, workers)
    return stream


def apply_to_batch(frames: ArrayLike, offsets: ArrayLike | None, steps: Iterable[Step]) -> F32:
    """Run steps that need no corpus statistics on the [n, D] frames of whole utterances.

    `offsets` may be a slice of a corpus's offsets, not starting at 0. None means one utterance.
    """
    result = as_frames(frames)
    if result.ndim != 2:
        raise UsageError(f"Features must be [frames, dimensions], not of shape {result.shape}.")
    bounds = np.asarray([0, len(result)] if offsets is None else offsets, np.int64)
    bounds = bounds - bounds[0]
    if bounds[-1] != len(result) or (np.diff(bounds) < 0).any():
        raise UsageError(f"The offsets must rise, and span all {len(result)} frames.")
    for step in steps:
        result = step.checked_apply(result, bounds)
    return result
