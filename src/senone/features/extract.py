"""From a corpus's utterances to their front-end features."""

import dataclasses
import math
import statistics
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

import numpy as np
import xxhash

from senone.arrays import F32, offsets_of
from senone.corpus.audio import audio_info, read_audio
from senone.corpus.utterance import FeatureArray, Recording, Samples, StoredFeatures, Utterance
from senone.errors import Problem, SenoneError
from senone.estimation.workers import Workers
from senone.features.cache import Extracted, FeatureCache
from senone.features.featureset import FeatureSet, FrameCollector
from senone.features.formats import read_features
from senone.features.frontend import FrontEnd

Source = TypeVar("Source")
Fact = TypeVar("Fact")

_HIGHEST_CHOSEN_RATE = 16000
_PROBES = 50
"""Files opened to choose the rate or the dimension."""
_UPSAMPLED_SHARE = 0.1
"""So few recordings of a lower rate do not cost the others their bandwidth."""
_SHIFT_TOLERANCE = 0.01
"""A nominal 10 ms may have been cut to whole samples."""

_BATCH_SECONDS = 120.0
_FILE_OVERHEAD_SECONDS = 0.5
_BYTES_PER_SECOND = 32000


def resolve_front_end(front_end: FrontEnd, utterances: Sequence[Utterance]) -> FrontEnd:
    """Fill in what the settings leave to the corpus: the rate, or the stored features' shape.

    The rate is the highest, up to 16 kHz, that nine in ten recordings of a sample reach. A corpus
    that mostly holds features gives a "precomputed" front end.
    """
    sources = [utterance.source for utterance in utterances]
    audio = [source for source in sources if isinstance(source, Recording | Samples)]
    stored = [source for source in sources if isinstance(source, StoredFeatures | FeatureArray)]
    if front_end.kind == "precomputed" or len(stored) > len(audio):
        return _resolve_precomputed(front_end, stored)
    if front_end.rate is not None:
        return front_end
    rates = sorted(_probe(lambda source: audio_info(source).rate, audio)) or [_HIGHEST_CHOSEN_RATE]
    rate = min(rates[int(_UPSAMPLED_SHARE * len(rates))], _HIGHEST_CHOSEN_RATE)
    return dataclasses.replace(front_end, rate=rate)


def _resolve_precomputed(
    front_end: FrontEnd, stored: Sequence[StoredFeatures | FeatureArray]
) -> FrontEnd:
    def inspect(source: StoredFeatures | FeatureArray) -> tuple[int, float]:
        frames, shift = read_features(source)
        return frames.shape[1], round(shift * 1000, 4) if shift else front_end.shift_ms

    # If nothing can be read, any dimension will do: `extract` then says what is wrong with each.
    dimension, shift_ms = statistics.mode(_probe(inspect, stored) or [(1, front_end.shift_ms)])
    return FrontEnd(
        "precomputed",
        window_ms=front_end.window_ms,
        shift_ms=shift_ms,
        centred=front_end.centred,
        stored_dimension=front_end.stored_dimension or dimension,
    )


def _probe(inspect: Callable[[Source], Fact], sources: Sequence[Source]) -> list[Fact]:
    """Facts about readable sources spread over the corpus; none only if none is readable."""
    stride = -(-len(sources) // _PROBES)
    facts: list[Fact] = []
    for start in range(stride):
        for source in sources[start::stride]:
            with suppress(SenoneError):
                facts.append(inspect(source))
        if facts:
            break
    return facts


def extract(
    utterances: Sequence[Utterance], front_end: FrontEnd, workers: Workers, cache: bool = True
) -> tuple[FeatureSet, list[Problem]]:
    """The output of a resolved front end, in order. Utterances that fail are listed instead."""
    store = None
    if front_end.kind != "precomputed":
        _ = front_end.analyser  # Impossible settings are one error, not a problem per utterance.
        store = FeatureCache(front_end) if cache else None
    batches = _batches(utterances)
    collector = FrameCollector(front_end.dimension)
    kept: list[Utterance] = []
    sizes: list[tuple[int, float, float]] = []
    problems: list[Problem] = []
    outcomes = workers.map(lambda b: _extract_batch(b, front_end, store), batches, "Features")
    for batch, results in zip(batches, outcomes, strict=True):
        for utterance, result in zip(batch, results, strict=True):
            if isinstance(result, Problem):
                problems.append(result)
                continue
            kept.append(utterance)
            collector.append(result.frames)
            sizes.append((len(result.frames), result.duration, result.recording_duration))
    if store:
        store.trim()

    lengths, durations, recording_durations = np.array(sizes, np.float64).reshape(-1, 3).T.copy()
    numbers: dict[str, int] = {}
    speakers = np.array([numbers.setdefault(u.speaker, len(numbers)) for u in kept], np.int32)
    features = FeatureSet(
        collector.finish(),
        offsets_of(lengths),
        tuple(kept),
        speakers,
        durations,
        recording_durations,
    )
    return features, problems


def _batches(utterances: Sequence[Utterance]) -> list[Sequence[Utterance]]:
    """Runs of about `_BATCH_SECONDS`, each one task and one cache entry.

    An utterance's own id and length decide whether a run ends with it, so adding or removing
    one leaves the other runs, and their entries, as they were.
    """
    batches = []
    first, total = 0, 0.0
    for stop, utterance in enumerate(utterances, 1):
        share = (_rough_seconds(utterance) + _FILE_OVERHEAD_SECONDS) / _BATCH_SECONDS
        draw = xxhash.xxh32_intdigest(utterance.id.encode(errors="replace")) / 2**32
        total += share
        if draw < share or total > 3 or stop == len(utterances):
            batches.append(utterances[first:stop])
            first, total = stop, 0.0
    return batches


def _rough_seconds(utterance: Utterance) -> float:
    source = utterance.source
    if isinstance(source, Samples):
        return np.size(source.samples) / _HIGHEST_CHOSEN_RATE
    if isinstance(source, Recording):
        if source.end is not None:
            return source.end - source.start
        with suppress(OSError, ValueError):
            return source.path.stat().st_size / _BYTES_PER_SECOND
    return 0.0


def _extract_batch(
    batch: Sequence[Utterance], front_end: FrontEnd, store: FeatureCache | None
) -> list[Extracted | Problem]:
    recordings = [u.source for u in batch if isinstance(u.source, Recording)]
    if store is None or store.limit == 0 or len(recordings) < len(batch):
        return [_attempt(utterance, front_end) for utterance in batch]
    key = store.key(recordings)
    cached = store.load(key, len(batch))
    results = [hit or _attempt(u, front_end) for u, hit in zip(batch, cached, strict=True)]
    usable = [result if isinstance(result, Extracted) else None for result in results]
    if any(result and not hit for result, hit in zip(usable, cached, strict=True)):
        store.save(key, usable)
    return results


def _attempt(utterance: Utterance, front_end: FrontEnd) -> Extracted | Problem:
    source = utterance.source
    try:
        if isinstance(source, Recording | Samples):
            return _from_audio(source, front_end)
        frames = _from_stored(source, front_end)
    except SenoneError as error:
        return utterance.problem(error)
    duration = len(frames) * front_end.shift
    return Extracted(frames, duration, duration)


def _from_audio(source: Recording | Samples, front_end: FrontEnd) -> Extracted:
    if front_end.kind == "precomputed":
        raise SenoneError(
            "audio, where precomputed features are needed. "
            "Supply features made in the same way as those used for training."
        )
    audio = read_audio(source, front_end.rate)
    frames = front_end.compute(audio.samples)
    if len(frames) == 0:
        raise SenoneError(
            f"only {audio.duration * 1000:.3g} ms long, less than one frame of "
            f"{front_end.window * 1000:.3g} ms. Remove it, or check the recording and its times."
        )
    if not np.isfinite(frames).all():
        raise SenoneError("samples too large to analyse. Scale the audio to between -1 and 1.")
    return Extracted(frames, audio.duration, audio.recording_duration)


def _from_stored(source: StoredFeatures | FeatureArray, front_end: FrontEnd) -> F32:
    if front_end.kind != "precomputed":
        raise SenoneError(
            f"precomputed features, where audio is needed to compute {front_end.kind.upper()}. "
            "Supply the recording."
        )
    frames, shift = read_features(source)
    if frames.shape[1] != front_end.dimension:
        raise SenoneError(
            f"features of {frames.shape[1]} dimensions, where {front_end.dimension} are needed. "
            "Make all features with the same settings."
        )
    if shift and not math.isclose(shift, front_end.shift, rel_tol=_SHIFT_TOLERANCE):
        raise SenoneError(
            f"frames {shift * 1000:g} ms apart, where {front_end.shift_ms:g} ms is needed. "
            "Make all features with the same settings."
        )
    return frames
