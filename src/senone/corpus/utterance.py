"""The records that describe a corpus. They hold references; no file is opened here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from senone.arrays import Array
from senone.errors import Problem


@dataclass(frozen=True)
class Recording:
    """An audio file, or a span of one."""

    path: Path
    channel: int | None = None
    """Counted from 0; None takes the mean of the channels."""
    start: float = 0.0
    """Seconds."""
    end: float | None = None
    """Seconds; None is the end of the file."""

    @property
    def is_segment(self) -> bool:
        return self.start != 0 or self.end is not None


@dataclass(frozen=True, eq=False)
class Samples:
    """Audio in memory."""

    samples: Array
    """[n] or [n, channels]; floats in [-1, 1], or 8-, 16- or 32-bit integer PCM."""
    rate: int
    """Hz."""


FeatureKind = Literal["kaldi", "htk", "numpy"]

FEATURE_SUFFIXES: dict[str, FeatureKind] = {
    ".npy": "numpy",
    ".htk": "htk",
    ".mfc": "htk",
    ".fbk": "htk",
    ".plp": "htk",
}


@dataclass(frozen=True)
class StoredFeatures:
    """A matrix of precomputed features in a file."""

    path: Path
    kind: FeatureKind
    offset: int = 0
    """Bytes from the start of a Kaldi archive."""


@dataclass(frozen=True, eq=False)
class FeatureArray:
    """Precomputed features in memory."""

    frames: Array
    """[frames, dimensions]."""


Source = Recording | Samples | StoredFeatures | FeatureArray


@dataclass(frozen=True)
class Utterance:
    """One stretch of one speaker's speech."""

    id: str
    """Unique in its corpus, and free of whitespace."""
    speaker: str
    source: Source
    text: str | None
    """The transcript as typed, on one line."""
    output: str
    """Where its recording's results go: a relative POSIX path with no extension. Utterances of
    one recording share it, and two recordings never do."""

    @property
    def origin(self) -> str:
        """How a `Problem` names it: the file, plus the id if the file may hold others."""
        source = self.source
        if isinstance(source, Samples | FeatureArray):
            return self.id
        shared = source.is_segment if isinstance(source, Recording) else source.offset > 0
        return f"{source.path} ({self.id})" if shared else str(source.path)

    def problem(self, cause: str | Exception) -> Problem:
        """Why it is left out. The file is named once, even if `cause` starts with it too."""
        reason = str(cause)
        if isinstance(self.source, Recording | StoredFeatures):
            reason = reason.removeprefix(f"{self.source.path}: ")
        return Problem(self.origin, reason)


@dataclass(frozen=True)
class Corpus:
    """Utterances sorted by speaker and then id, and the inputs that could not become one."""

    utterances: tuple[Utterance, ...]
    problems: tuple[Problem, ...] = ()
