"""Signals, utterances and feature sets for the tests of this package."""

import numpy as np
import soundfile

from senone.corpus.utterance import FeatureArray, Recording, Utterance
from senone.estimation.workers import Workers
from senone.features.extract import extract
from senone.features.frontend import FrontEnd


def voice(seconds=0.5, rate=16000, seed=0):
    """A gliding, swelling buzz in noise with a DC offset, in the 16-bit range."""
    rng = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * rng.uniform(100, 200) * time * (1 + 0.1 * np.sin(5 * time))
    buzz = sum(np.sin(k * phase) / k for k in range(1, 12)) * np.sin(9 * time) * 4000
    return np.rint(buzz + rng.normal(60, 100, len(time))).astype(np.float32)


def write_voice(path, seconds=0.5, rate=16000, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, voice(seconds, rate, seed).astype(np.int16), rate)
    return path


def utterance(id, source, speaker="s"):
    return Utterance(id, speaker, source, "some words", id)


def recordings(folder, count, seconds=0.2):
    paths = (write_voice(folder / f"u{i}.wav", seconds, seed=i) for i in range(count))
    return [utterance(path.stem, Recording(path)) for path in paths]


def feature_set(matrices, speakers=None):
    speakers = speakers or ["s"] * len(matrices)
    utterances = [
        utterance(f"u{i}", FeatureArray(matrix), speaker)
        for i, (matrix, speaker) in enumerate(zip(matrices, speakers, strict=True))
    ]
    front_end = FrontEnd("precomputed", stored_dimension=matrices[0].shape[1])
    features, problems = extract(utterances, front_end, Workers())
    assert not problems
    return features


def random_matrices(lengths, dimension, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(3, 2, (length, dimension)).astype(np.float32) for length in lengths]
