"""Scoring trials: how much likelier a recording is under a speaker's model than under the UBM."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from senone import simd
from senone.archive import fingerprint
from senone.arrays import F32, F64, I64
from senone.corpus.utterance import Utterance
from senone.errors import NothingUsableError, Problem, SenoneError, UsageError
from senone.estimation.workers import Workers
from senone.files import PathLike, read_text, write_text
from senone.gmm.dense import Selection, select_best
from senone.gmm.mixtures import Mixtures
from senone.jit import kernel
from senone.progress import Progress
from senone.ubm.detection import ErrorCurve
from senone.ubm.inputs import Inputs, list_inputs
from senone.ubm.model import Ubm, as_ubm
from senone.ubm.speakers import RELEVANCE, Speakers, adapt_speakers, diagonal_mixture, loader_for

_LABELS = {"target": True, "nontarget": False}


class Trial(NamedTuple):
    speaker: str
    recording: str
    is_target: bool | None = None


@dataclass(frozen=True, eq=False)
class Verification:
    """The trials that could be scored, in their order."""

    trials: tuple[Trial, ...]
    scores: F64
    problems: tuple[Problem, ...]

    @property
    def curve(self) -> ErrorCurve | None:
        """Of the labelled trials; None unless there are some of either kind."""
        labels = np.array([trial.is_target for trial in self.trials], float)
        targets, impostors = self.scores[labels == 1], self.scores[labels == 0]
        return ErrorCurve.of(targets, impostors) if len(targets) and len(impostors) else None

    def save(self, path: PathLike) -> None:
        pairs = zip(self.trials, self.scores, strict=True)
        write_text(path, "".join(f"{t.speaker} {t.recording} {s:.6f}\n" for t, s in pairs))


def read_trials(path: PathLike) -> list[Trial]:
    trials = []
    for number, line in enumerate(unicodedata.normalize("NFC", read_text(path)).split("\n"), 1):
        match line.lstrip("\ufeff").split():
            case []:
                pass
            case [speaker, recording]:
                trials.append(Trial(speaker, recording))
            case [speaker, recording, label] if label.lower() in _LABELS:
                trials.append(Trial(speaker, recording, _LABELS[label.lower()]))
            case _:
                raise SenoneError(
                    f"{path}, line {number}: not a trial. "
                    "Write `speaker recording`, then `target` or `nontarget` if it is known."
                )
    if not trials:
        raise SenoneError(f"{path}: there are no trials. Write `speaker recording` lines.")
    return trials


class _Models:
    """Speakers' means as shifts from the UBM's, in its standard deviations."""

    def __init__(self, ubm: Mixtures, means: F32, top: int) -> None:
        self._ubm, self._top, self._scales = ubm, top, ubm.variances**-0.5
        self._shifts = simd.aligned_rows(len(means) * ubm.gaussian_count, ubm.dimension)
        shifts = (means - ubm.means) * self._scales
        self._shifts[:, : ubm.dimension] = shifts.reshape(-1, ubm.dimension)

    def ratios(self, frames: F32, models: Iterable[int]) -> F64:
        """Log-likelihood ratios per frame, both sides on the UBM's best Gaussians."""
        chosen = np.fromiter(models, np.int64)
        best, totals = select_best(self._ubm, frames, self._top), np.zeros(len(chosen))
        room = simd.aligned_rows(best.gaussians.shape[1] + 1, frames.shape[1])
        _add_ratios(frames, best, self._ubm.means, self._scales, self._shifts, chosen, room, totals)
        return totals / len(frames)


@kernel
def _add_ratios(
    frames: F32,
    best: Selection,
    means: F32,
    scales: F32,
    shifts: F32,
    models: I64,
    room: F32,
    totals: F64,
) -> None:
    """Shifting a mean by s multiplies the density at the residual r by exp(s . (r - s / 2))."""
    top, width, half = len(room) - 1, room.shape[1], simd.splat(np.float32(0.5))
    for t in range(len(frames)):
        mass = 0.0
        for n in range(top):
            g = best.gaussians[t, n]
            mass += best.posteriors[t, n]
            for d in range(frames.shape[1]):
                room[n, d] = (frames[t, d] - means[g, d]) * scales[g, d]
        for i in range(len(models)):
            peak, total = -np.inf, 0.0
            for n in range(top):
                row = (models[i] * len(means) + best.gaussians[t, n]) * width
                sums = simd.splat(np.float32(0))
                for column in range(0, width, simd.LANES):
                    shift = simd.load(shifts, row + column)
                    sums = sums + shift * (simd.load(room, n * width + column) - half * shift)
                simd.store(room, top * width, sums)
                gain = 0.0
                for lane in range(simd.LANES):
                    gain += room[top, lane]
                if gain > peak:
                    total, peak = total * np.exp(peak - gain) + best.posteriors[t, n], gain
                else:
                    total += best.posteriors[t, n] * np.exp(gain - peak)
            totals[i] += peak + np.log(total / mass)


def verify(
    ubm: Ubm | PathLike,
    speakers: Speakers | PathLike,
    inputs: Inputs,
    trials: PathLike | Iterable[tuple[Any, ...]],
    *,
    top: int = 10,
    norm: str = "none",
    cohort: Inputs | None = None,
    relevance: float = RELEVANCE,
    join: tuple[Inputs, ...] = (),
    channel: int | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Verification:
    """Score trials on each frame's `top` Gaussians.

    `norm` is `z` (by each model's scores on the `cohort`'s recordings), `t` (by each recording's
    scores on the cohort's speakers, enrolled with `relevance`), or `s` (the mean of the two).
    """
    if norm not in ("none", "z", "t", "s") or (norm == "none") != (cohort is None) or top < 1:
        raise UsageError("Give a norm (z, t or s) together with a cohort, and a top of 1 or more.")
    model = as_ubm(ubm)
    mixture = diagonal_mixture(model)
    enrolled = speakers if isinstance(speakers, Speakers) else Speakers.load(speakers)
    means = enrolled.means
    if enrolled.ubm != fingerprint(mixture.to_state()) or means.shape[1:] != mixture.means.shape:
        raise SenoneError("The speakers were enrolled with another UBM. Enrol them with this one.")
    is_file = isinstance(trials, str | os.PathLike)
    listed = read_trials(trials) if is_file else [Trial(*t) for t in trials]  # type: ignore[arg-type, union-attr]
    corpus = list_inputs(inputs, channel=channel)
    loader, numbers = loader_for(model, corpus, join), {n: i for i, n in enumerate(enrolled.names)}
    wanted: dict[str, list[int]] = defaultdict(list)
    for index, trial in enumerate(listed):
        if trial.speaker in numbers:
            wanted[trial.recording].append(index)
    scores = np.full(len(listed), np.nan)
    problems: list[Problem] = []

    with Workers(jobs, progress) as workers:
        if cohort is not None:
            others = list_inputs(cohort, channel=channel)
            cohort_loader = loader_for(model, others, join)
            if norm != "z":
                rivals = adapt_speakers(model, cohort_loader, others, relevance, workers)
                means = np.concatenate([means, rivals.means])
        models = _Models(mixture, means, top)
        if norm in ("z", "s"):
            tasks = cohort_loader.tasks(others.utterances)
            rows = cohort_loader.map(
                lambda _, x: models.ratios(x, numbers.values()), tasks, workers, "Cohort"
            )
            centres, spreads = _spread(np.array([row for _, row in rows]), "recordings")
        if cohort is not None:
            problems += dict.fromkeys(cohort_loader.problems)

        def score(utterance: Utterance, frames: F32) -> F64:
            claims = [numbers[listed[index].speaker] for index in wanted.get(utterance.id, ())]
            ratios = models.ratios(frames, [*claims, *range(len(numbers), len(means))])
            raw, normalised = ratios[: len(claims)], []
            if norm in ("z", "s"):
                normalised.append((raw - centres[claims]) / spreads[claims])
            if norm in ("t", "s"):
                centre, spread = _spread(ratios[len(claims) :], "speakers")
                normalised.append((raw - centre) / spread)
            return np.mean(normalised or [raw], axis=0)

        tasks = [t for t in loader.tasks(corpus.utterances) if any(u.id in wanted for u in t)]
        for utterance, values in loader.map(score, tasks, workers, "Trials"):
            scores[wanted.get(utterance.id, [])] = values

    scored = np.isfinite(scores)
    unscored = dict.fromkeys(
        Problem(t.recording, "no usable recording has this id, so its trials have no score.")
        if t.speaker in numbers
        else Problem(t.speaker, "not enrolled, so its trials have no score. Check the name.")
        for t, done in zip(listed, scored, strict=True)
        if not done
    )
    every_problem = (*problems, *loader.problems, *unscored)
    if not scored.any():
        raise NothingUsableError("No trial could be scored.", every_problem)
    kept = tuple(listed[index] for index in np.flatnonzero(scored))
    return Verification(kept, scores[scored], every_problem)


def _spread(scores: F64, members: str) -> tuple[F64, F64]:
    """The mean and standard deviation over the cohort, which is the first axis."""
    if len(scores) < 2 or not (scores.std(axis=0) > 0).all():
        raise SenoneError(f"The cohort needs two or more different usable {members}. Add some.")
    return scores.mean(axis=0), scores.std(axis=0)
