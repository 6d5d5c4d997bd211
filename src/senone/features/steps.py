"""What may follow the front end: steps that map frames to frames, registered by name."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, TypeVar

import numpy as np

from senone.archive import State, fingerprint
from senone.arrays import F32, F64, I64, Array, owners_of
from senone.errors import UsageError
from senone.estimation.workers import Workers
from senone.features.featureset import as_frames
from senone.features.filterbank import dct_basis
from senone.features.settings import check_types, from_table, require_ranges, suggestion
from senone.features.step_kernels import add_moments, filter_in_time, slide, standardise
from senone.features.stream import FeatureStream


@dataclass(frozen=True, eq=False)
class Step(ABC):
    """Subclass this as a frozen dataclass whose fields are JSON values or arrays.

    A step keeps the number of frames, and never writes to its input.
    """

    name: ClassVar[str]

    def __post_init__(self) -> None:
        check_types(self, self.label())

    @classmethod
    def label(cls) -> str:
        return f"Step `{cls.name}`"

    def output_dimension(self, input_dimension: int) -> int:
        """Raises `UsageError` if the step cannot take such input."""
        return input_dimension

    @abstractmethod
    def apply(self, frames: F32, offsets: I64) -> F32:
        """Transform [N, D] frames of whole utterances, delimited by `offsets` from 0 to N."""

    def attach(self, stream: FeatureStream, workers: Workers) -> FeatureStream:
        """The stream after this step. A step that needs corpus statistics gathers them here."""
        dimension = self.output_dimension(stream.dimension)
        return FeatureStream(
            stream.source,
            dimension,
            lambda batch: self.checked_apply(stream.read(batch), stream.offsets(batch)),
        )

    def checked_apply(self, frames: F32, offsets: I64) -> F32:
        """`apply`, with the shape and type that the next step's kernels take on trust."""
        expected = (len(frames), self.output_dimension(frames.shape[1]))
        result = as_frames(self.apply(frames, offsets))
        if result.shape != expected:
            raise UsageError(
                f"{self.label()}: gave frames of shape {result.shape}, not {expected}. "
                "It must keep the number of frames, and agree with its `output_dimension`."
            )
        return result

    def to_state(self) -> State:
        fields = (field.name for field in dataclasses.fields(self) if field.init)
        return {"name": self.name} | {name: getattr(self, name) for name in fields}

    @classmethod
    def from_options(cls, options: State) -> "Step":
        """The inverse of `to_state`, without the name."""
        return from_table(cls, options, cls.label())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and self._fingerprint() == other._fingerprint()

    def __hash__(self) -> int:
        return hash(self._fingerprint())

    def _fingerprint(self) -> str:
        return fingerprint(self.to_state())


StepClass = TypeVar("StepClass", bound=type[Step])
_REGISTRY: dict[str, type[Step]] = {}


def register_step(cls: StepClass) -> StepClass:
    """Class decorator: lets recipes and saved models refer to a `Step` by its `name`."""
    known = _REGISTRY.get(cls.name, cls)
    # The same class may be defined again, as when a notebook's cell is rerun.
    if (known.__module__, known.__qualname__) != (cls.__module__, cls.__qualname__):
        raise UsageError(f"{cls.label()}: {known.__qualname__} has this name. Choose another.")
    _REGISTRY[cls.name] = cls
    return cls


def step_from_state(state: State) -> Step:
    """From `Step.to_state`, or from a TOML table such as `{name = "splice", left = 3}`."""
    if not isinstance(state, Mapping) or not isinstance(state.get("name"), str):
        raise UsageError(f'A step is a table with a name, like {{name = "deltas"}}, not {state!r}.')
    options = dict(state)
    name = options.pop("name")
    if name not in _REGISTRY:
        raise UsageError(
            f"Unknown feature step `{name}`. {suggestion(name, _REGISTRY)} "
            "A step of your own must first be registered with `register_step`."
        )
    return _REGISTRY[name].from_options(options)


_CONSTANT_VARIANCE = 1e-12
"""A variance below this share of the mean square is rounding error, and is not scaled up."""


@register_step
@dataclass(frozen=True)
class Normalise(Step):
    """Subtract each speaker's or utterance's mean, and optionally scale to unit variance."""

    name = "normalise"
    per: Literal["speaker", "utterance"] = "speaker"
    variance: bool = False

    def apply(self, frames: F32, offsets: I64) -> F32:
        if self.per == "speaker":
            raise UsageError(
                f"{self.label()}: normalising per speaker needs the whole corpus. "
                "Use `apply_steps` or `stream_steps`."
            )
        means, scales = self._estimate(_moments(frames, offsets), np.diff(offsets))
        return _standardised(frames, offsets, means, scales)

    def attach(self, stream: FeatureStream, workers: Workers) -> FeatureStream:
        if self.per == "utterance":
            return super().attach(stream, workers)
        speakers, batches = stream.source.speakers, stream.batches()
        counts = np.bincount(speakers, np.diff(stream.source.offsets))
        totals = np.zeros((2, len(counts), stream.dimension))
        parts = workers.map(lambda b: _moments(stream.read(b), stream.offsets(b)), batches)
        for batch, moments in zip(batches, parts, strict=True):
            for total, part in zip(totals, moments, strict=True):
                np.add.at(total, speakers[batch.start : batch.stop], part)
        means, scales = self._estimate(totals, counts)

        def read(batch: range) -> F32:
            rows = speakers[batch.start : batch.stop]
            frames, offsets = stream.read(batch), stream.offsets(batch)
            return _standardised(frames, offsets, means[rows], scales[rows])

        return dataclasses.replace(stream, read=read)

    def _estimate(self, moments: F64, counts: Array) -> tuple[F64, F64]:
        """Means and scales, each [groups, D]."""
        means, squares = moments / np.maximum(counts, 1)[:, None]
        variances = squares - means**2
        scaled = self.variance & (variances > _CONSTANT_VARIANCE * squares)
        return means, np.where(scaled, variances, 1) ** -0.5


def _moments(frames: F32, offsets: I64) -> F64:
    """[2, U, D] sums and sums of squares."""
    moments = np.zeros((2, len(offsets) - 1, frames.shape[1]))
    add_moments(frames, offsets, moments[0], moments[1])
    return moments


def _standardised(frames: F32, offsets: I64, means: F64, scales: F64) -> F32:
    out = np.empty_like(frames)
    standardise(frames, offsets, means, scales, out)
    return out


@register_step
@dataclass(frozen=True)
class SlidingNormalise(Step):
    """`Normalise` over `window` frames around each; near an end the window moves inwards."""

    name = "sliding_normalise"
    window: int = 300
    variance: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_ranges(self, self.label(), window=(2, 1e6))

    def apply(self, frames: F32, offsets: I64) -> F32:
        out, moments = np.empty_like(frames), np.empty((2, frames.shape[1]))
        slide(frames, offsets, self.window, self.variance, _CONSTANT_VARIANCE, moments, out)
        return out


@register_step
@dataclass(frozen=True)
class Deltas(Step):
    """Append `order` regression slopes, each over `window` frames to either side."""

    name = "deltas"
    order: int = 2
    window: int = 2
    edges: Literal["kaldi", "htk"] = "kaldi"
    """Beyond an utterance's ends Kaldi repeats the input; HTK repeats each order in turn."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_ranges(self, self.label(), order=(1, 9), window=(1, 100))

    def output_dimension(self, input_dimension: int) -> int:
        return input_dimension * (self.order + 1)

    def apply(self, frames: F32, offsets: I64) -> F32:
        if self.edges == "kaldi":
            return filter_in_time(frames, offsets, self._taps)
        orders = [frames]
        for _ in range(self.order):
            orders.append(filter_in_time(orders[-1], offsets, self._taps[1:2]))
        return np.hstack(orders)

    @cached_property
    def _taps(self) -> F32:
        """[order + 1, length]: the filter from the input to each order."""
        lags = np.arange(-self.window, self.window + 1)
        taps = np.zeros((self.order + 1, 2 * self.order * self.window + 1))
        taps[0, self.order * self.window] = 1
        for order in range(self.order):
            taps[order + 1] = np.convolve(taps[order], lags / (lags @ lags), mode="same")
        return taps.astype(np.float32)


@register_step
@dataclass(frozen=True)
class Splice(Step):
    """Join frames t - left to t + right, earliest first, repeating an utterance's end frames."""

    name = "splice"
    left: int = 3
    right: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_ranges(self, self.label(), left=(0, 500), right=(0, 500))

    def output_dimension(self, input_dimension: int) -> int:
        return input_dimension * (self.left + 1 + self.right)

    def apply(self, frames: F32, offsets: I64) -> F32:
        owners = owners_of(offsets)[:, None]
        rows = np.arange(len(frames))[:, None] + np.arange(-self.left, self.right + 1)
        rows.clip(offsets[owners], offsets[owners + 1] - 1, out=rows)
        spliced = frames.take(rows, axis=0)
        return spliced.reshape(len(frames), self.output_dimension(frames.shape[1]))


@register_step
@dataclass(frozen=True)
class Dct(Step):
    """Orthonormal DCTs of input that is `frames` spliced frames of equally many bands.

    Keeps the first `time` coefficients along time and the first `frequency` along the bands.
    An axis whose count is None is left as it is. The output is laid out time first, as the input.
    """

    name = "dct"
    frames: int = 1
    time: int | None = None
    frequency: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_ranges(
            self, self.label(), frames=(1, 1001), time=(1, self.frames), frequency=(1, 1e6)
        )
        if self.time is None and self.frequency is None:
            raise UsageError(f"{self.label()}: give `time`, `frequency` or both.")

    def output_dimension(self, input_dimension: int) -> int:
        bands, rest = divmod(input_dimension, self.frames)
        if rest:
            raise UsageError(
                f"{self.label()}: {input_dimension} dimensions are not {self.frames} spliced "
                "frames. Set `frames` to the splice's left + 1 + right."
            )
        require_ranges(self, self.label(), frequency=(1, bands))
        return (self.time or self.frames) * (self.frequency or bands)

    def apply(self, frames: F32, offsets: I64) -> F32:
        bands = frames.shape[1] // self.frames
        patches: Array = frames.reshape(-1, bands)
        if self.frequency:
            patches = patches @ dct_basis(self.frequency, bands).T.astype(np.float32)
        patches = patches.reshape(len(frames), self.frames, patches.shape[1])
        if self.time:
            patches = dct_basis(self.time, self.frames).astype(np.float32) @ patches
        return patches.reshape(len(frames), self.output_dimension(frames.shape[1]))


@register_step
@dataclass(frozen=True, eq=False)
class Linear(Step):
    """Multiply by a matrix [out, in], or [out, in + 1] whose last column is added."""

    name = "linear"
    matrix: Array

    def __post_init__(self) -> None:
        try:
            matrix = np.array(self.matrix, np.float64, order="C")
            valid = matrix.ndim == 2 and matrix.size > 0 and np.isfinite(matrix).all()
        except (TypeError, ValueError):
            valid = False
        if not valid:
            raise UsageError(f"{self.label()}: `matrix` must be equal rows of finite numbers.")
        matrix.flags.writeable = False
        object.__setattr__(self, "matrix", matrix)

    def output_dimension(self, input_dimension: int) -> int:
        rows, columns = self.matrix.shape
        if columns - input_dimension not in (0, 1):
            raise UsageError(
                f"{self.label()}: a matrix of {columns} columns cannot take {input_dimension} "
                f"dimensions. It needs {input_dimension}, or one more for an offset."
            )
        return rows

    def apply(self, frames: F32, offsets: I64) -> F32:
        dimension = frames.shape[1]
        result = frames @ self._transposed[:dimension]
        if len(self._transposed) > dimension:
            result += self._transposed[dimension]
        return result

    @cached_property
    def _transposed(self) -> F32:
        return as_frames(self.matrix.T)
