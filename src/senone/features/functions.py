"""A user's own function as a feature step. A model stores its name, and never imports it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from senone.arrays import F32, I64
from senone.errors import UsageError
from senone.features.settings import require_ranges
from senone.features.steps import Step, register_step

FrameFunction = Callable[[F32], ArrayLike]
"""From one utterance's [frames, dimension] features to as many new frames."""

_SUPPLIED: dict[str, FrameFunction] = {}


@register_step
@dataclass(frozen=True)
class Function(Step):
    """Call the function that was supplied under this name on each utterance."""

    name = "function"
    function: str
    dimension: int | None = None
    """Of its output, if that differs from its input's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_ranges(self, self.label(), dimension=(1, 1e6))

    def output_dimension(self, input_dimension: int) -> int:
        return self.dimension or input_dimension

    def apply(self, frames: F32, offsets: I64) -> F32:
        name = self.function
        if name not in _SUPPLIED:
            raise UsageError(
                f"The features need your function `{name}`, which no file holds. Supply it: "
                f"`senone --function FILE.py:{name} COMMAND ...`, or `function_step` in Python."
            )
        out = np.empty((len(frames), self.output_dimension(frames.shape[1])), np.float32)
        for first, stop in pairwise(offsets.tolist()):
            try:
                result = np.asarray(_SUPPLIED[name](frames[first:stop].copy()), np.float32)
            except Exception as error:
                raise UsageError(f"Your function `{name}` failed: {error!r}. Mend it.") from error
            if result.shape != (expected := out[first:stop].shape):
                raise UsageError(
                    f"Your function `{name}` gave the shape {result.shape}, not {expected}. It "
                    "must keep the number of frames; if it changes their width, set `dimension`."
                )
            if not np.isfinite(result).all():
                raise UsageError(f"Your function `{name}` gave NaN or infinity. Mend it.")
            out[first:stop] = result
        return out


def function_step(
    function: FrameFunction, name: str | None = None, dimension: int | None = None
) -> Function:
    """The step that calls `function`. From now on it also serves models that store this name."""
    name = name or getattr(function, "__name__", "")
    if not (callable(function) and name and name.isidentifier()):
        raise UsageError("A feature function must be callable and have a name. Give `name=`.")
    _SUPPLIED[name] = function
    return Function(name, dimension)
