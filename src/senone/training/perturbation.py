"""More speakers for a small corpus: its recordings again, as if played faster or slower."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from senone.arrays import offsets_of
from senone.estimation.workers import Workers
from senone.features.extract import extract
from senone.features.featureset import FeatureSet, allocate
from senone.model.acoustic import AcousticModel
from senone.model.transcripts import check_alignable, transcribe
from senone.training.data import TrainingData

_MOST_HOURS = 20.0
_MOST_SPEAKERS = 40
"""A larger corpus is left as it is. Copies cost time, and help only for lack of speakers."""


def with_speed_copies(
    data: TrainingData, model: AcousticModel, speeds: Sequence[float], workers: Workers
) -> TrainingData:
    """`data` and a copy at each speed, whose speakers count as others. Only audio can be copied.

    No audio is resampled: a longer window and shift and warped filters have the same effect.
    """
    front_end = model.pipeline.front_end
    speaker_count = workers.ranks.sum(len(set(data.base.speakers)))
    too_large = (
        data.hours(data.usable, workers.ranks) > _MOST_HOURS or speaker_count > _MOST_SPEAKERS
    )
    if not speeds or too_large or front_end.kind == "precomputed":
        return data
    workers.progress.note(
        f"Few speakers, so adding copies at speeds {', '.join(map(str, speeds))}."
    )
    data.forget_features()
    parts, tokens = [data.base], list(data.tokens)
    numbers = {utterance.id: u for u, utterance in enumerate(data.base.utterances)}
    for speed in speeds:
        faster = replace(
            front_end,
            window_ms=front_end.window_ms * speed,
            shift_ms=front_end.shift_ms * speed,
            warp=front_end.warp / speed,
        )
        copy, _ = extract(data.base.utterances, faster, workers)  # A copy may be too short.
        tokens += [data.tokens[numbers[utterance.id]] for utterance in copy.utterances]
        renamed = tuple(replace(u, id=f"{u.id} at speed {speed}") for u in copy.utterances)
        speakers = copy.speakers + parts[-1].speakers.max(initial=0) + 1
        parts.append(replace(copy, utterances=renamed, speakers=speakers))
    base = _joined(parts)
    alignable, _ = check_alignable(model, transcribe(model, tokens), base)
    alignable[: len(data.base)] = np.isin(np.arange(len(data.base)), data.usable)
    return TrainingData(base, tokens, np.flatnonzero(alignable))


def _joined(parts: list[FeatureSet]) -> FeatureSet:
    offsets = offsets_of(np.concatenate([np.diff(part.offsets) for part in parts]))
    frames = allocate(offsets[-1], parts[0].dimension)
    return FeatureSet(
        np.concatenate([part.frames for part in parts], out=frames),
        offsets,
        tuple(utterance for part in parts for utterance in part.utterances),
        np.concatenate([part.speakers for part in parts]),
        np.concatenate([part.durations for part in parts]),
        np.concatenate([part.recording_durations for part in parts]),
    )
