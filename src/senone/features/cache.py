"""Front-end output kept on disk, one file per batch of utterances.

An entry is a checksum, a table [utterances, 3] of float64 (frames, duration, recording duration)
and the float32 frames. Nothing that goes wrong here is an error: the features are recomputed.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from senone.archive import fingerprint
from senone.arrays import F32, offsets_of
from senone.corpus.utterance import Recording
from senone.errors import SenoneError, UsageError
from senone.features.frontend import FrontEnd
from senone.files import atomic_path, cache_dir

_VERSION = 1
"""Raise this whenever the entry's layout, audio decoding or the front end's output changes."""
_LIMIT_VARIABLE = "SENONE_FEATURE_CACHE_GB"
_DEFAULT_LIMIT_GB = 4.0
_CHECKSUM_BYTES = 8
_READ_BYTES = 1 << 18


class Extracted(NamedTuple):
    frames: F32
    duration: float
    recording_duration: float


class FeatureCache:
    """One run's use of the cache. Threads, and other processes, may use it at once."""

    def __init__(self, front_end: FrontEnd) -> None:
        self.limit = _limit_in_bytes()
        self._folder = cache_dir("features")
        self._dimension = front_end.dimension
        self._settings = fingerprint(
            {"version": _VERSION, "byte_order": sys.byteorder, **front_end.to_state()}
        )
        self._digests: dict[Path, bytes] = {}
        self._used = 0
        self._grown = False

    def key(self, recordings: Sequence[Recording]) -> str:
        """Depends on the settings and the files' bytes, but not on their names or dates."""
        parts = [(self._digest(r.path), r.channel, r.start, r.end) for r in recordings]
        return xxhash.xxh3_128_hexdigest(repr((self._settings, parts)).encode())

    def load(self, key: str, count: int) -> list[Extracted | None]:
        """The entry's `count` results, with None for each that is absent."""
        path = self._folder / key
        try:
            data = memoryview(path.read_bytes())
        except OSError:
            return [None] * count
        body = data[_CHECKSUM_BYTES:]
        if data[:_CHECKSUM_BYTES] != _checksum(key, body):
            return [None] * count
        with suppress(OSError):
            os.utime(path)
        self._used += len(data)
        table = np.frombuffer(body, np.float64, 3 * count).reshape(count, 3)
        frames = np.frombuffer(body[table.nbytes :], np.float32).reshape(-1, self._dimension)
        offsets = offsets_of(table[:, 0]).tolist()
        return [
            Extracted(frames[offsets[i] : offsets[i + 1]], duration, whole) if length else None
            for i, (length, duration, whole) in enumerate(table.tolist())
        ]

    def save(self, key: str, results: Sequence[Extracted | None]) -> None:
        """Store a batch, unless this run alone has filled the cache."""
        table = np.array([(len(r.frames), *r[1:]) if r else (0, 0, 0) for r in results], np.float64)
        body = b"".join([table.data, *(result.frames.data for result in results if result)])
        if self._used + _CHECKSUM_BYTES + len(body) > self.limit:
            return
        self._used += _CHECKSUM_BYTES + len(body)
        self._grown = True
        path = self._folder / key
        with suppress(SenoneError), atomic_path(path) as partial, partial.open("wb") as file:
            file.writelines([_checksum(key, body), body])

    def trim(self) -> None:
        """Delete the entries used longest ago, until the rest fit the limit."""
        if not self._grown:
            return
        entries = []
        with suppress(OSError):
            for path in self._folder.iterdir():
                with suppress(OSError):  # Another job may be trimming too.
                    status = path.stat()
                    entries.append((status.st_mtime_ns, status.st_size, path))
        total = 0
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > self.limit:
                with suppress(OSError):
                    path.unlink()

    def _digest(self, path: Path) -> bytes:
        """Remembered, because a long recording may have thousands of segments."""
        if path not in self._digests:
            digest = xxhash.xxh3_128()
            # Reading the audio reports an unreadable file; a pipe or device might never end.
            with suppress(OSError, ValueError):
                if path.is_file():
                    with path.open("rb", buffering=0) as file:
                        while block := file.read(_READ_BYTES):
                            digest.update(block)
            self._digests[path] = digest.digest()
        return self._digests[path]


def _checksum(key: str, body: bytes | memoryview) -> bytes:
    return xxhash.xxh3_64_digest(body, seed=int(key[:16], 16))


def _limit_in_bytes() -> int:
    text = os.environ.get(_LIMIT_VARIABLE) or _DEFAULT_LIMIT_GB
    try:
        return max(0, int(float(text) * 1e9))
    except (ValueError, OverflowError):
        raise UsageError(
            f"{_LIMIT_VARIABLE} must be a number of gigabytes (0 for no cache), not {text!r}."
        ) from None
