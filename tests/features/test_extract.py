import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from features.feature_builders import recordings, utterance, voice, write_voice
from numpy.testing import assert_array_equal

from senone.corpus.utterance import FeatureArray, Recording, Samples, StoredFeatures
from senone.errors import UsageError
from senone.estimation.workers import Workers
from senone.features import extract as extraction
from senone.features.extract import extract, resolve_front_end
from senone.features.frontend import FrontEnd
from senone.features.htk_files import write_htk

MFCC = FrontEnd(rate=16000)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, with batches of a few short clips."""
    monkeypatch.setenv("SENONE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(extraction, "_BATCH_SECONDS", 2.0)
    return tmp_path / "cache" / "features"


@pytest.fixture
def decoded(monkeypatch):
    """The sources whose audio has been read."""
    sources, read_audio = [], extraction.read_audio

    def spy(source, rate):
        sources.append(source)
        return read_audio(source, rate)

    monkeypatch.setattr(extraction, "read_audio", spy)
    return sources


def frames_of(utterances, front_end=MFCC, **options):
    return extract(utterances, front_end, Workers(), **options)[0].frames


def test_features_depend_on_neither_threads_nor_neighbours_nor_container(tmp_path):
    utterances = recordings(tmp_path, 12)
    with Workers(3) as workers:
        features, problems = extract(utterances, MFCC, workers, cache=False)
    assert (features.utterances, problems) == (tuple(utterances), [])
    for seed, frames in enumerate(features):
        in_memory = Samples(voice(0.2, seed=seed).astype(np.int16), 16000)
        assert_array_equal(frames, frames_of([utterance("other", in_memory)]))


def test_segments_know_both_durations_also_from_the_cache(tmp_path):
    path = write_voice(tmp_path / "a.wav", seconds=1, rate=22050)
    for start in (0.2, 0.2, 0.4):
        features, _ = extract([utterance("a", Recording(path, None, start, 0.8))], MFCC, Workers())
        assert features.durations == pytest.approx([0.8 - start])
        assert features.recording_durations.tolist() == [1]
        assert len(features[0]) == round((0.8 - start) * 100) - 2


def test_failures_are_listed_on_every_run(tmp_path):
    good = recordings(tmp_path, 2)
    (tmp_path / "text.wav").write_text("hello")
    bad = {
        "not audio": Recording(tmp_path / "text.wav"),
        "cannot be read": Recording(tmp_path / "absent.wav"),
        "less than one frame": Recording(write_voice(tmp_path / "short.wav", seconds=0.02)),
        "where audio is needed": FeatureArray(np.ones((5, 13))),
    }
    failing = [utterance(f"bad{i}", source) for i, source in enumerate(bad.values())]
    for _ in range(2):
        features, problems = extract([good[0], *failing, good[1]], MFCC, Workers())
        assert features.utterances == tuple(good)
        for problem, cause, failed in zip(problems, bad, failing, strict=True):
            assert problem.source == failed.origin
            assert cause in problem.reason
    assert frames_of(failing).shape == frames_of([]).shape == (0, 13)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (FeatureArray(np.array([[0, 1], [np.nan, 1]])), "frame 1 holds NaN"),
        (FeatureArray(np.full((1, 2), 1e300)), "infinity"),
        (FeatureArray(np.ones((0, 2))), "empty"),
        (FeatureArray(np.ones((4, 3))), "3 dimensions, where 2"),
        (FeatureArray(np.ones(4)), "a row for each frame"),
        (FeatureArray(np.ones((4, 2), complex)), "real numbers"),
        (Samples(np.zeros(800), 8000), "where precomputed features are needed"),
    ],
)
def test_unusable_precomputed_features(source, cause):
    front_end = FrontEnd("precomputed", stored_dimension=2)
    _, (problem,) = extract([utterance("a", source)], front_end, Workers())
    assert cause in problem.reason


@pytest.mark.parametrize(
    ("rates", "chosen"),
    [
        ([44100, 48000], 16000),
        ([8000], 8000),
        ([16000] * 300 + [8000] * 200, 8000),
        ([8000] + [16000] * 30, 16000),
        ([0] * 101 + [11025] + [0] * 100, 11025),  # A rate of 0 is unreadable.
        ([0], 16000),
    ],
)
def test_the_rate_comes_from_the_corpus(rates, chosen):
    utterances = [utterance("a", Samples(np.zeros(9), rate)) for rate in rates]
    assert resolve_front_end(FrontEnd(), utterances).rate == chosen
    assert resolve_front_end(FrontEnd(rate=32000), utterances).rate == 32000


def test_stored_features_set_the_dimension_and_shift(tmp_path):
    utterances = []
    for name, dimension, shift in [("a", 3, 0.005), ("b", 7, 0.005), ("c", 7, 0.005), ("d", 7, 1)]:
        write_htk(tmp_path / name, np.ones((4, dimension), np.float32), shift)
        utterances.append(utterance(name, StoredFeatures(tmp_path / name, "htk")))
    front_end = resolve_front_end(MFCC, utterances)
    assert (front_end.kind, front_end.dimension, front_end.shift) == ("precomputed", 7, 0.005)
    features, problems = extract(utterances, front_end, Workers())
    assert features.durations.tolist() == [0.02, 0.02]
    assert "1000 ms apart, where 5 ms" in problems[1].reason


def test_the_cache_is_keyed_on_content_and_settings(tmp_path, decoded):
    (first,) = recordings(tmp_path, 1)
    frames = frames_of([first])
    moved = utterance("b", Recording(shutil.copy(first.source.path, tmp_path / "b.wav")))
    assert_array_equal(frames_of([moved]), frames)
    assert len(decoded) == 1
    assert not np.allclose(frames_of([first], FrontEnd(rate=16000, lifter=0)), frames)
    write_voice(first.source.path, 0.2, seed=99)
    assert not np.allclose(frames_of([first]), frames)


def test_removing_an_utterance_keeps_most_of_the_cache(tmp_path, decoded):
    utterances = recordings(tmp_path, 40)
    frames = frames_of(utterances)
    decoded.clear()
    assert_array_equal(frames_of(utterances[1:]), frames[18:])
    assert len(decoded) < 10


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-4], lambda b: b[:-1] + bytes([b[-1] ^ 1])]
)
def test_a_damaged_entry_is_recomputed_and_mended(tmp_path, cache, damage):
    utterances = recordings(tmp_path, 1)
    frames = frames_of(utterances)
    (entry,) = cache.iterdir()
    content = entry.read_bytes()
    entry.write_bytes(damage(content))
    assert_array_equal(frames_of(utterances), frames)
    assert entry.read_bytes() == content


def test_an_unwritable_cache_is_no_obstacle(tmp_path, cache):
    cache.parent.write_text("a file, where a folder should be")
    assert frames_of(recordings(tmp_path, 2)).shape == (36, 13)


def test_the_cache_stays_within_its_limit(tmp_path, cache, monkeypatch):
    utterances = recordings(tmp_path, 12)
    monkeypatch.setenv("SENONE_FEATURE_CACHE_GB", "0")
    frames_of(utterances)
    assert not cache.exists()
    monkeypatch.setenv("SENONE_FEATURE_CACHE_GB", "15e-6")
    for lifter in range(4):
        frames_of(utterances, FrontEnd(rate=16000, lifter=lifter))
        assert 0 < sum(entry.stat().st_size for entry in cache.iterdir()) <= 15_000
    monkeypatch.setenv("SENONE_FEATURE_CACHE_GB", "lots")
    with pytest.raises(UsageError, match="number of gigabytes"):
        frames_of(utterances)


def test_jobs_may_share_the_cache(tmp_path):
    utterances = recordings(tmp_path, 12)
    expected = frames_of(utterances, cache=False)
    with ThreadPoolExecutor(3) as pool:
        for frames in pool.map(frames_of, [utterances] * 6):
            assert_array_equal(frames, expected)
