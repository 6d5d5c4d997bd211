"""A corpus's features, computed batch by batch when asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from senone.arrays import F32, I64, batches_of
from senone.estimation.workers import Workers
from senone.features.featureset import FeatureSet, allocate

_BATCH_FRAMES = 4096
"""Spliced frames of a batch stay near the cache, and its Python overhead is still slight."""


@dataclass(frozen=True)
class FeatureStream:
    """A batch is a `range` of consecutive utterances of `source`."""

    source: FeatureSet
    dimension: int
    read: Callable[[range], F32]
    """The [n, dimension] frames of a batch, not to be written to. Threads may call it."""

    @classmethod
    def of(cls, features: FeatureSet) -> Self:
        """The features as they are."""
        frames, offsets = features.frames, features.offsets
        return cls(
            features,
            features.dimension,
            lambda batch: frames[offsets[batch.start] : offsets[batch.stop]],
        )

    def batches(self) -> list[range]:
        """Batches that cover the corpus, and depend only on the utterances' lengths."""
        return batches_of(self.source.offsets, _BATCH_FRAMES)

    def offsets(self, batch: range) -> I64:
        """[len(batch) + 1] offsets of the utterances within `read(batch)`."""
        offsets = self.source.offsets[batch.start : batch.stop + 1]
        return offsets - offsets[0]

    def collect(self, workers: Workers) -> FeatureSet:
        """Compute every batch into one new array."""
        offsets = self.source.offsets
        frames = allocate(len(self.source.frames), self.dimension)

        def fill(batch: range) -> None:
            frames[offsets[batch.start] : offsets[batch.stop]] = self.read(batch)

        workers.run(fill, self.batches())
        return self.source.with_frames(frames)
