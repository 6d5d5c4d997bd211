"""The features of many utterances, held once as one array."""

import dataclasses
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Self

import numpy as np
from numpy.typing import ArrayLike

from senone.arrays import F32, F64, I32, I64, offsets_of, spread
from senone.corpus.utterance import Utterance
from senone.errors import SenoneError

MEMORY_LIMIT = 1 << 30
"""Frame arrays of more bytes than this live in a temporary file, mapped into memory."""


@dataclass(frozen=True, eq=False)
class FeatureSet:
    frames: F32
    """[N, D], C-contiguous: all utterances back to back."""
    offsets: I64
    """[U + 1]: utterance i is `frames[offsets[i]:offsets[i + 1]]`."""
    utterances: tuple[Utterance, ...]
    speakers: I32
    """[U] speaker indices, in order of first appearance. `select` keeps the numbering."""
    durations: F64
    """[U] seconds of audio in each utterance."""
    recording_durations: F64
    """[U] seconds in the whole recording that each utterance is part of."""

    @property
    def dimension(self) -> int:
        return self.frames.shape[1]

    def __len__(self) -> int:
        return len(self.utterances)

    def __getitem__(self, index: int) -> F32:
        """A [T, D] view of one utterance."""
        index = range(len(self))[index]
        return self.frames[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[F32]:
        return map(self.__getitem__, range(len(self)))

    def select(self, indices: ArrayLike) -> "FeatureSet":
        """A copy of the utterances picked by indices, in that order, or by a boolean mask."""
        wanted = np.asarray(indices)
        chosen = np.arange(len(self))[wanted if wanted.size else slice(0)]
        offsets = offsets_of(np.diff(self.offsets)[chosen])
        frames = allocate(int(offsets[-1]), self.dimension)
        for position, index in enumerate(chosen.tolist()):
            frames[offsets[position] : offsets[position + 1]] = self[index]
        return FeatureSet(
            frames,
            offsets,
            tuple(self.utterances[index] for index in chosen),
            self.speakers[chosen],
            self.durations[chosen],
            self.recording_durations[chosen],
        )

    def sample_of_speakers(self, seconds: float, among: I64 | None = None) -> I64:
        """Sorted utterances of about so many seconds a speaker, from all over the speaker's own."""
        among = np.arange(len(self)) if among is None else among
        heard, chosen = np.zeros(self.speakers.max() + 1), []
        for u in among[np.argsort(spread(len(among)), kind="stable")]:
            if heard[self.speakers[u]] < seconds:
                heard[self.speakers[u]] += self.durations[u]
                chosen.append(u)
        return np.sort(chosen)

    def with_frames(self, frames: F32) -> Self:
        """The same utterances with other [N, any dimension] features."""
        if frames.ndim != 2 or len(frames) != len(self.frames):
            raise ValueError(f"expected {len(self.frames)} frames, got the shape {frames.shape}")
        return dataclasses.replace(self, frames=as_frames(frames))


def as_frames(array: ArrayLike) -> F32:
    """The one array type that kernels are compiled for. Copies only if it must."""
    return np.require(array, np.float32, ["C", "W", "A", "E"])


def allocate(n_frames: int, dimension: int) -> F32:
    """An uninitialised [n_frames, dimension] array; a large one is backed by a temporary file."""
    n_bytes = 4 * int(n_frames) * int(dimension)
    if n_bytes <= MEMORY_LIMIT:
        return np.empty((n_frames, dimension), np.float32)
    with _temporary_space(), _temporary_file() as file:
        if hasattr(os, "posix_fallocate"):  # A full disk would otherwise end in SIGBUS.
            os.posix_fallocate(file.fileno(), 0, n_bytes)
        file.truncate(n_bytes)
        return _mapped(file, dimension)


class FrameSpool:
    """Frames that arrive piece by piece and are then read in slices, by any thread.

    Beyond `limit` bytes they go to a temporary file. It is read, not mapped, so the memory in use
    does not grow with the frames.
    """

    def __init__(self, dimension: int, limit: int) -> None:
        self.dimension = dimension
        self._limit = limit
        self._count = 0
        self._memory = bytearray()
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def append(self, frames: F32) -> None:
        self._count += len(frames)
        self._memory += frames.data
        if self._file or len(self._memory) > self._limit:
            with _temporary_space():
                self._file = self._file or _temporary_file()
                self._file.write(self._memory)
                self._file.flush()
            self._memory = bytearray()

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, span: slice) -> F32:
        if self._file is None:
            return np.frombuffer(self._memory, np.float32).reshape(-1, self.dimension)[span]
        first, stop, _ = span.indices(self._count)
        frames = np.empty((stop - first, self.dimension), np.float32)
        with self._lock, _temporary_space():
            self._file.seek(4 * first * self.dimension)
            self._file.readinto(frames)  # type: ignore[attr-defined]
        return frames

    def close(self) -> None:
        if self._file:
            self._file.close()


class FrameCollector(FrameSpool):
    """Like `allocate`, for frames that arrive piece by piece in unknown number."""

    def __init__(self, dimension: int) -> None:
        super().__init__(dimension, MEMORY_LIMIT)

    def finish(self) -> F32:
        if self._file is None:
            return self[:]
        with _temporary_space(), self._file as file:
            return _mapped(file, self.dimension)


def _temporary_file() -> IO[bytes]:
    import tempfile

    return tempfile.TemporaryFile(prefix="senone-")


def _mapped(file: IO[bytes], dimension: int) -> F32:
    """The mapping outlives the file object; the space is freed with the last view of it."""
    return np.asarray(np.memmap(file, np.float32, "r+")).reshape(-1, dimension)


@contextmanager
def _temporary_space() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SenoneError(
            f"The features do not fit in a temporary file ({error.strerror or error}). "
            "Set TMPDIR to a folder with more free space."
        ) from None
