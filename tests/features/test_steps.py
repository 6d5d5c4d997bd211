import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from features.feature_builders import feature_set, random_matrices
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import scale

from senone.archive import Format
from senone.errors import UsageError
from senone.estimation.workers import Workers
from senone.features import featureset
from senone.features.frontend import FrontEnd
from senone.features.pipeline import Pipeline, apply_steps, apply_to_batch, stream_steps
from senone.features.steps import (
    Dct,
    Deltas,
    Linear,
    Normalise,
    Splice,
    Step,
    register_step,
    step_from_state,
)


def applied(matrices, *steps, speakers=None):
    return apply_steps(feature_set(matrices, speakers), steps, Workers())


@pytest.mark.parametrize("variance", [False, True])
def test_normalising_pools_a_speakers_utterances_across_batches(variance):
    matrices = random_matrices([3000, 7, 3000, 1, 3000], 5)
    result = applied(matrices, Normalise("speaker", variance), speakers="ababa")
    for own in ([0, 2, 4], [1, 3]):
        expected = scale(np.vstack([matrices[i] for i in own], dtype=float), with_std=variance)
        assert_allclose(result.select(own).frames, expected, atol=1e-5)


def test_normalising_copes_with_constant_columns_and_data_far_from_zero():
    (frames,) = random_matrices([999], 3)
    frames[:, 0], frames[:, 1] = 0.1, frames[:, 1] + 1e5
    result = applied([frames, frames[:1]], Normalise("utterance", variance=True))
    assert_allclose(result[0].std(axis=0), [0, 1, 1], atol=1e-3)
    assert_array_equal(result[1], 0)


@pytest.mark.parametrize("edges", ["kaldi", "htk"])
@pytest.mark.parametrize("dimension", [1, 13, 16, 40])
def test_deltas_are_least_squares_slopes(dimension, edges):
    def slope(frames):
        return scipy.signal.savgol_filter(frames, 5, 1, deriv=1, axis=0, mode="nearest")

    matrices = random_matrices([1, 2, 9, 30], dimension)
    for matrix, result in zip(matrices, applied(matrices, Deltas(edges=edges)), strict=True):
        margin = 4 if edges == "kaldi" else 0
        padded = np.pad(matrix, [(margin, margin), (0, 0)], mode="edge")
        expected = np.hstack([padded, slope(padded), slope(slope(padded))])
        assert_allclose(result, expected[margin : margin + len(matrix)], atol=1e-5)
        assert_array_equal(result[:, :dimension], matrix)


def test_splicing_stays_inside_each_utterance():
    result = applied([np.array([[1], [2], [3]]), np.array([[9]])], Splice(2, 1))
    assert result.frames.tolist() == [[1, 1, 1, 2], [1, 1, 2, 3], [1, 2, 3, 3], [9, 9, 9, 9]]


@pytest.mark.parametrize(("time", "frequency"), [(3, 4), (None, 4), (3, None)])
def test_dct_matches_scipy(time, frequency):
    (frames,) = random_matrices([6], 5 * 8)
    axes = [axis for axis, kept in ((1, time), (2, frequency)) if kept]
    expected = scipy.fft.dctn(frames.reshape(6, 5, 8), axes=axes, norm="ortho")
    result = apply_to_batch(frames, None, [Dct(5, time, frequency)])
    assert_allclose(result, expected[:, :time, :frequency].reshape(6, -1), atol=1e-5)


def test_linear_and_affine_maps():
    assert apply_to_batch([[1, 2]], None, [Linear([[1, 10]])]).tolist() == [[21]]
    assert apply_to_batch([[1, 2]], None, [Linear([[1, 10, 100]])]).tolist() == [[121]]


def test_corpus_stream_batch_and_thread_count_agree():
    features = feature_set(random_matrices([900] * 20, 13), speakers="abcd" * 5)
    steps = [Normalise(), Deltas(), Splice(), Linear(random_matrices([20], 274)[0])]
    with Workers(1) as one:
        whole = apply_steps(features, steps, one)
        normalised = apply_steps(features, steps[:1], one)
        stream = stream_steps(features, steps, one)
        for batch in stream.batches():
            offsets = features.offsets[batch.start : batch.stop + 1]
            rows = slice(offsets[0], offsets[-1])
            assert_array_equal(stream.read(batch), whole.frames[rows])
            result = apply_to_batch(normalised.frames[rows], offsets, steps[1:])
            assert_array_equal(result, whole.frames[rows])
    with Workers(3) as three:
        assert_array_equal(apply_steps(features, steps, three).frames, whole.frames)


def test_spliced_frames_are_never_held_for_the_whole_corpus():
    features = feature_set(random_matrices([500] * 200, 13))
    steps = [Normalise(), Splice(5, 5), Linear(np.ones((4, 143)))]
    apply_steps(features.select([0]), steps, Workers())
    tracemalloc.start()
    apply_steps(features, steps, Workers())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < features.frames.nbytes * 11 / 5


def test_large_sets_live_in_a_file_and_look_the_same(monkeypatch):
    matrices = random_matrices([50, 60, 70], 4)
    expected = applied(matrices, Deltas())
    monkeypatch.setattr(featureset, "MEMORY_LIMIT", 1000)
    for features in (feature_set(matrices), applied(matrices, Deltas())):
        frames = base = features.frames
        assert (type(frames), frames.flags.writeable) == (np.ndarray, True)
        while type(base) is np.ndarray:
            base = base.base
        assert isinstance(base, np.memmap)
        assert_array_equal(frames, expected.frames[:, : features.dimension])


def test_select_copies_in_the_order_given():
    matrices = random_matrices([2, 3, 4], 2)
    features = feature_set(matrices, speakers="aba")
    chosen = features.select([1, 0])
    assert_array_equal(chosen.frames, np.vstack([matrices[1], matrices[0]]))
    assert not np.shares_memory(chosen.frames, features.frames)
    assert [utterance.id for utterance in chosen.utterances] == ["u1", "u0"]
    assert (chosen.speakers.tolist(), chosen.durations.tolist()) == ([1, 0], [0.03, 0.02])
    assert_array_equal(features.select([False, False, True])[-1], matrices[2])
    empty = apply_steps(features.select([]), [Normalise(), Deltas()], Workers())
    assert empty.frames.shape == (0, 6)


def test_a_pipeline_survives_saving(tmp_path):
    steps = (Normalise(), Deltas(1), Splice(1, 2), Dct(4, time=2), Linear(np.ones((7, 53))))
    pipeline, file = Pipeline(FrontEnd("plp", 8000), steps), Format("pipeline", 1)
    file.save(tmp_path / "saved", pipeline.to_state())
    assert Pipeline.from_state(file.load(tmp_path / "saved")) == pipeline
    assert pipeline.dimension == 7
    assert Linear([[1]]) != Linear([[2]])


@register_step
@dataclass(frozen=True)
class Repeat(Step):
    name = "repeat"
    times: int = 1

    def apply(self, frames, offsets):
        return np.repeat(frames, self.times, axis=0).astype(float) + 1


def test_a_users_step_is_found_by_name_and_checked():
    result = apply_to_batch([[1]], None, [step_from_state({"name": "repeat"})])
    assert (result.tolist(), result.dtype) == ([[2]], np.float32)
    with pytest.raises(UsageError, match="keep the number of frames"):
        apply_to_batch([[1]], None, [Repeat(2)])
    with pytest.raises(UsageError, match="Splice has this name"):
        register_step(type("Other", (Repeat,), {"name": "splice"}))


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ("deltas", "a table with a name"),
        ({"name": "normalize"}, "Did you mean `normalise`"),
        ({"name": "normalise"}, "needs the whole corpus"),
        ({"name": "splice", "context": 3}, "unknown option `context`"),
        ({"name": "splice", "left": -1}, "`left` must be from 0"),
        ({"name": "deltas", "order": 1.5}, "whole number"),
        ({"name": "dct"}, "give `time`, `frequency` or both"),
        ({"name": "dct", "frames": 2, "time": 1}, "13 dimensions are not 2 spliced"),
        ({"name": "dct", "frequency": 14}, "from 1 to 13"),
        ({"name": "linear"}, "`matrix` is missing"),
        ({"name": "linear", "matrix": [[1, 2], [3]]}, "equal rows"),
        ({"name": "linear", "matrix": [[1, 2]]}, "2 columns cannot take 13"),
    ],
)
def test_bad_steps_are_explained(state, message):
    with pytest.raises(UsageError, match=message):
        apply_to_batch(np.ones((2, 13)), None, [step_from_state(state)])
