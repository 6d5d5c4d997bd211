"""LDA of a corpus whose frames a model, or saved alignments, put in classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from senone.align.aligner import align_corpus
from senone.align.alignment import StateName
from senone.arrays import F64
from senone.corpus.utterance import Corpus
from senone.discriminant.classes import Classes, mapped, phones, plain_states, tied_states
from senone.errors import NothingUsableError, Problem, UsageError
from senone.estimation.workers import Workers
from senone.features.extract import extract, resolve_front_end
from senone.features.pipeline import Pipeline, stream_steps
from senone.model.acoustic import AcousticModel
from senone.transforms.lda import Lda, ScatterStatistics, accumulate_scatter, estimate_lda

_LARGEST_RESIDUE = 1e-4
_RARE_FRAMES = 20
_FEW_CLASSES = 0.05
MOST_DIMENSIONS = 4096


@dataclass(frozen=True)
class Check:
    passed: bool
    finding: str

    def __str__(self) -> str:
        return f"{'ok     ' if self.passed else 'WARNING'} {self.finding}"


@dataclass(frozen=True, eq=False)
class LdaAnalysis:
    pipeline: Pipeline
    """What gives the frames that `matrix` takes"""
    dimension: int
    full: Lda
    statistics: ScatterStatistics
    class_names: list[str]
    problems: tuple[Problem, ...]

    @property
    def matrix(self) -> F64:
        """[dimension, the pipeline's dimension]"""
        return self.full.matrix[: self.dimension]

    @property
    def checks(self) -> list[Check]:
        """Signs of a fault in the features, the alignments or the arithmetic."""
        rank, eigenvalues, counts = self.full.rank, self.full.eigenvalues, self.statistics.counts
        rows = self.full.matrix[:rank]
        scatters = self.statistics.within, self.statistics.total
        residue = max(_off_diagonal(rows @ scatter @ rows.T) for scatter in scatters)
        falling = bool((np.diff(eigenvalues) <= 0).all())
        unseen, rare = counts == 0, (counts > 0) & (counts < _RARE_FRAMES)
        largest = np.argsort(-counts, kind="stable")[: int(np.ceil(_FEW_CLASSES * len(counts)))]
        share = counts[largest].sum() / counts.sum()
        return [
            Check(residue < _LARGEST_RESIDUE, f"Largest off-diagonal residue: {residue:.1e}"),
            Check(
                falling,
                f"Eigenvalues {'fall' if falling else 'do not fall'}: {eigenvalues[0]:.3g} first, "
                f"{eigenvalues[self.dimension - 1]:.3g} last kept",
            ),
            Check(rank >= self.dimension, f"Directions that vary: {rank} of {len(eigenvalues)}"),
            Check(
                int(np.count_nonzero(counts)) > self.dimension,
                f"Classes seen: {np.count_nonzero(counts)}; they span one direction fewer, "
                f"and {self.dimension} are kept",
            ),
            Check(not unseen.any(), f"Classes never seen: {self._some(unseen)}"),
            Check(not rare.any(), f"Classes with under {_RARE_FRAMES} frames: {self._some(rare)}"),
            Check(
                share <= 0.5 or len(counts) < 1 / _FEW_CLASSES,
                f"The largest classes hold {share:.0%} of the frames: {self._some(largest)}",
            ),
        ]

    def _some(self, which: np.ndarray) -> str:
        names = np.array(self.class_names, object)[which].tolist()
        listed = " ".join(names[:5]) + (" ..." if len(names) > 5 else "")
        return f"{len(names)} ({listed})" if names else "none"


def _off_diagonal(matrix: F64) -> float:
    """The largest correlation between two different dimensions."""
    scales = matrix.diagonal().clip(1e-3) ** -0.5
    return float(np.abs(np.triu(matrix * np.outer(scales, scales), 1)).max())


def analyse(
    corpus: Corpus,
    pipeline: Pipeline,
    model: AcousticModel | None,
    alignments: Mapping[str, Sequence[StateName]] | None,
    classes: str | Mapping[str, str],
    dimension: int | None,
    workers: Workers,
) -> LdaAnalysis:
    """`classes` is "states", "phones" or a map; with no `dimension`, all are kept."""
    pipeline = replace(pipeline, front_end=resolve_front_end(pipeline.front_end, corpus.utterances))
    dimension = pipeline.dimension if dimension is None else dimension
    if not 1 <= dimension <= pipeline.dimension <= MOST_DIMENSIONS:
        raise UsageError(
            f"Cannot keep {dimension} of {pipeline.dimension} dimensions. Keep from one to all, "
            f"of at most {MOST_DIMENSIONS}."
        )
    problems = list(corpus.problems)
    utterances = corpus.utterances
    if alignments is None:
        if model is None:
            raise UsageError("LDA needs classes for the frames. Give a model, alignments or both.")
        aligned = align_corpus(model, corpus, workers)
        alignments = {alignment.utterance.id: alignment.states for alignment in aligned}
        problems, utterances = list(aligned.problems), tuple(a.utterance for a in aligned)
    features, unreadable = extract(utterances, pipeline.front_end, workers)
    problems += unreadable

    numbers: dict[StateName, int] = {}
    frame_states = np.full(len(features.frames), -1, np.int32)
    for utterance, first, stop in zip(
        features.utterances, features.offsets, features.offsets[1:], strict=False
    ):
        states = alignments.get(utterance.id, ())
        if len(states) == stop - first:
            frame_states[first:stop] = [numbers.setdefault(name, len(numbers)) for name in states]
        else:
            reason = f"has {stop - first} frames, and its saved alignment {len(states)}."
            problems.append(utterance.problem(f"{reason} Align it with the same front end."))
    if not numbers:
        raise NothingUsableError(
            "No utterance has both features and an alignment.", tuple(problems)
        )

    chosen = _classes(list(numbers), classes, model)
    frame_classes = np.append(chosen.of_states, np.int32(-1))[frame_states]
    stream = stream_steps(features, pipeline.steps, workers)
    statistics = accumulate_scatter(stream, frame_classes, len(chosen.names), workers)
    return LdaAnalysis(
        pipeline, dimension, estimate_lda(statistics), statistics, chosen.names, tuple(problems)
    )


def _classes(
    states: list[StateName], classes: str | Mapping[str, str], model: AcousticModel | None
) -> Classes:
    if not isinstance(classes, str):
        return mapped(states, classes)
    if classes == "phones":
        return phones(states, list(model.hmms.index) if model else [])
    return tied_states(states, model.hmms) if model else plain_states(states)
