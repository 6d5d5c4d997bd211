import kaldiio
import numpy as np
import pytest
import soundfile
from features.feature_builders import feature_set, voice, write_voice
from numpy.testing import assert_allclose, assert_array_equal

from senone.corpus.layouts import read_corpus
from senone.errors import SenoneError
from senone.estimation.workers import Workers
from senone.features.export import write_features
from senone.features.extract import extract, resolve_front_end
from senone.features.frontend import FrontEnd
from senone.features.pipeline import Pipeline


@pytest.fixture
def corpus(tmp_path):
    for seed, name in enumerate(["ann/one", "ann/two", "bo b/três"]):
        path = write_voice(tmp_path / "corpus" / f"{name}.wav", seed=seed)
        path.with_suffix(".lab").write_text(f"Said {path.stem}.", encoding="utf-8")
    return tmp_path / "corpus"


@pytest.mark.parametrize("format", ["kaldi", "htk", "numpy"])
def test_the_output_is_a_corpus_again(cli, corpus, tmp_path, format):
    config, out = tmp_path / "f.toml", tmp_path / "out put"
    config.write_text("[front_end]\nshift_ms = 5\n")
    assert cli("features", corpus, "-o", out, "--format", format, "--config", config).status == 0
    before, after = read_corpus(corpus).utterances, read_corpus(out).utterances
    assert [(u.id, u.speaker, u.text) for u in after] == [(u.id, u.speaker, u.text) for u in before]
    front_end = resolve_front_end(FrontEnd(), after)
    assert front_end.shift == 0.005
    expected, _ = extract(before, FrontEnd(rate=16000, shift_ms=5), Workers())
    assert_array_equal(extract(after, front_end, Workers())[0].frames, expected.frames)


def test_options_follow_the_configs_steps_and_kaldiio_reads_the_result(cli, corpus, tmp_path):
    config, out = tmp_path / "f.toml", tmp_path / "out"
    config.write_text('steps = [{name = "dct", frequency = 30}]\n[front_end]\nfilters = 40\n')
    options = ["--kind=fbank", "--normalise=utterance", "--variance", "--deltas=1", "--splice=1"]
    result = cli("features", corpus, "-o", out, "--config", config, *options)
    assert (result.status, result.out) == (0, "")
    assert "fbank at 16000 Hz, 180 dimensions" in result.err
    frames = kaldiio.load_scp(str(out / "feats.scp"))["two"]
    assert frames.shape == (48, 180)
    assert_allclose(frames[:, 60:90].std(axis=0), 1, atol=1e-4)


def test_list_and_channel(cli, corpus, tmp_path):
    stereo = np.stack([voice(seed=5), voice(seed=6)], axis=1).astype(np.int16)
    soundfile.write(corpus / "ann/two.wav", stereo, 16000)
    (tmp_path / "list").write_text("two\n")
    options = ["--format=numpy", "--list", tmp_path / "list", "--channel=2"]
    assert cli("features", corpus, "-o", tmp_path / "out", *options).status == 0
    (file,) = (tmp_path / "out").glob("*.npy")
    assert_array_equal(np.load(file), FrontEnd(rate=16000).compute(voice(seed=6)))


def test_exit_status_tells_some_failed_from_all_failed(cli, corpus, tmp_path):
    (corpus / "ann/one.wav").write_bytes(b"")
    result = cli("features", corpus, "-o", tmp_path / "out")
    assert (result.status, "one.wav: the file is empty" in result.err) == (3, True)
    assert len(read_corpus(tmp_path / "out").utterances) == 2
    result = cli("features", corpus / "ann/one.wav", "-o", tmp_path / "none")
    assert (result.status, "one.wav: the file is empty" in result.err) == (1, True)
    assert not (tmp_path / "none").exists()


def test_only_earlier_output_is_overwritten(cli, corpus, tmp_path):
    out, data = tmp_path / "out", tmp_path / "data"
    data.mkdir()
    (data / "text").write_text("precious")
    assert [cli("features", corpus, "-o", out).status for _ in range(2)] == [0, 0]
    for source, target in [(corpus, data), (corpus, corpus), (corpus, corpus / "ann"), (out, out)]:
        assert cli("features", source, "-o", target).status == 2
    assert (data / "text").read_text() == "precious"
    assert cli("features", corpus, "-o", data / "text").status == 1


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[front_end", "f.toml: not valid TOML"),
        ("[frontend]", "f.toml: Features: unknown option `frontend`. Did you mean `front_end`?"),
        ('front_end = "mfcc"', "expected a table"),
        ('steps = "deltas"', "must be a list"),
        ("[front_end]\nhigh_hz = 9000", "do not fit audio at 16000 Hz"),
    ],
)
def test_a_bad_config_is_wrong_usage(cli, corpus, tmp_path, toml, message):
    (tmp_path / "f.toml").write_text(toml)
    result = cli("features", corpus, "-o", tmp_path / "out", "--config", tmp_path / "f.toml")
    assert result.status == 2
    assert message in result.err


def test_nan_is_never_written(tmp_path):
    features = feature_set([np.ones((3, 2))])
    features.frames[1, 1] = np.nan
    with pytest.raises(SenoneError, match="NaN"):
        write_features(features, tmp_path, "kaldi", Pipeline(FrontEnd()))
    assert not (tmp_path / "feats.ark").exists()
