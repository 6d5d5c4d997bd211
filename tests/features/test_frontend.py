import tomllib
import tracemalloc

import kaldi_native_fbank as knf
import numpy as np
import pytest
from features.feature_builders import voice
from numpy.testing import assert_allclose, assert_array_equal

from senone.errors import UsageError
from senone.features.frontend import FrontEnd


def kaldi_features(front_end, samples):
    mfcc = front_end.kind == "mfcc"
    options = knf.MfccOptions() if mfcc else knf.FbankOptions()
    frame, mel = options.frame_opts, options.mel_opts
    frame.dither, frame.samp_freq, frame.snip_edges = 0, front_end.rate, not front_end.centred
    frame.frame_length_ms, frame.frame_shift_ms = front_end.window_ms, front_end.shift_ms
    frame.preemph_coeff, frame.remove_dc_offset = front_end.preemphasis, front_end.remove_dc
    frame.window_type = front_end.window_shape.replace("hann", "hanning")
    mel.num_bins, mel.low_freq = front_end.filters, front_end.low_hz
    mel.high_freq = front_end.high_hz
    options.use_energy, options.raw_energy = front_end.energy, front_end.raw_energy
    if mfcc:
        options.num_ceps, options.cepstral_lifter = front_end.cepstra, front_end.lifter
    else:
        options.use_power = front_end.power
    computer = (knf.OnlineMfcc if mfcc else knf.OnlineFbank)(options)
    computer.accept_waveform(front_end.rate, samples.tolist())
    computer.input_finished()
    return np.array([computer.get_frame(t) for t in range(computer.num_frames_ready)])


def test_defaults_are_kaldis_mfccs():
    options = knf.MfccOptions()
    options.use_energy, options.frame_opts.dither = False, 0
    computer = knf.OnlineMfcc(options)
    computer.accept_waveform(16000, voice().tolist())
    expected = [computer.get_frame(t) for t in range(computer.num_frames_ready)]
    assert_allclose(FrontEnd(rate=16000, dither=0).compute(voice()), expected, atol=2e-3)


@pytest.mark.parametrize("seed", range(40))
def test_random_settings_match_kaldi(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    kind, energy = pick("mfcc", "fbank"), pick(True, False)
    front_end = FrontEnd(
        kind,
        rate=pick(8000, 11025, 16000, 22050, 44100),
        dither=0,
        window_ms=pick(20, 25, 32),
        shift_ms=pick(2, 10, 12.5, 40),
        centred=pick(True, False),
        remove_dc=pick(True, False),
        preemphasis=pick(0, 0.97),
        window_shape=pick("povey", "hamming", "hann", "blackman", "rectangular"),
        power=kind == "mfcc" or pick(True, False),
        filters=pick(20, 23, 40),
        low_hz=pick(0, 20, 300),
        high_hz=pick(0, -400, 3400),
        cepstra=pick(2, 13, 20),
        lifter=pick(0, 22),
        energy=energy,
        c0=not energy,
        raw_energy=pick(True, False),
    )
    samples = voice(rng.uniform(0.05, 0.8), front_end.rate, seed)
    features = front_end.compute(samples)
    assert features.shape == (front_end.count_frames(len(samples)), front_end.dimension)
    assert_allclose(features, kaldi_features(front_end, samples), atol=5e-3)


@pytest.mark.parametrize("n_samples", [80, 81, 199, 400])
def test_centred_frames_mirror_a_signal_shorter_than_the_window(n_samples):
    front_end, samples = FrontEnd(rate=16000, dither=0, centred=True), voice()[:n_samples]
    assert_allclose(front_end.compute(samples), kaldi_features(front_end, samples), atol=5e-3)


@pytest.mark.parametrize("kind", ["mfcc", "fbank", "plp"])
def test_too_few_samples_give_no_frames(kind):
    front_end = FrontEnd(kind, 16000, energy=True, normalise_energy=True)
    assert front_end.compute(np.zeros(399)).shape == (0, front_end.dimension)
    assert front_end.compute(np.zeros(400)).shape == (1, front_end.dimension)


@pytest.mark.parametrize("style", ["kaldi", "htk"])
@pytest.mark.parametrize("kind", ["mfcc", "fbank", "plp"])
def test_digital_silence_is_finite_and_varies_when_dithered(kind, style):
    silence = np.zeros(16000)
    assert np.isfinite(FrontEnd(kind, 16000, style, dither=0, energy=True).compute(silence)).all()
    dithered = FrontEnd(kind, 16000, style).compute(silence)
    assert np.isfinite(dithered).all()
    assert dithered.std(axis=0).min() > 1e-3


def test_dither_looks_like_white_noise_of_that_deviation():
    noise = np.random.default_rng(0).normal(0, 3, 320_000)
    expected = FrontEnd("fbank", 16000, dither=0).compute(noise)
    dithered = FrontEnd("fbank", 16000, dither=3).compute(np.zeros_like(noise))
    assert_allclose(dithered.mean(axis=0), expected.mean(axis=0), atol=0.1)
    assert_allclose(dithered.std(axis=0), expected.std(axis=0), rtol=0.12)


def test_dither_depends_only_on_the_samples():
    front_end, silence = FrontEnd(rate=16000), np.zeros(4000)
    assert_array_equal(front_end.compute(silence), FrontEnd(rate=16000).compute(silence.copy()))
    assert not np.allclose(front_end.compute(silence)[0], front_end.compute(silence[1:])[0])


def test_a_long_signal_needs_little_memory_beyond_its_features():
    front_end, samples = FrontEnd(rate=16000), np.tile(voice(), 200)
    front_end.compute(samples[:1000])
    tracemalloc.start()
    features = front_end.compute(samples)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < features.nbytes + 300_000


def test_times_are_whole_samples():
    front_end = FrontEnd(rate=22050)
    assert (front_end.shift, front_end.window) == (220 / 22050, 551 / 22050)
    assert front_end.first_centre == front_end.window / 2
    assert FrontEnd(rate=16000, centred=True).first_centre == 0.005


def test_state_and_toml_give_the_same_settings():
    front_end = FrontEnd.from_state(tomllib.loads('kind = "plp"\nrate = 8000\nwindow_ms = 20'))
    assert front_end == FrontEnd("plp", 8000, window_ms=20.0)
    assert FrontEnd.from_state(front_end.to_state()) == front_end
    assert type(front_end.window_ms) is float


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"filter": 40}, "unknown option `filter`. Did you mean `filters`"),
        ({"kind": "lpc"}, "`kind` must be 'mfcc' or"),
        ({"filters": "40"}, "`filters` must be a whole number"),
        ({"filters": True}, "`filters` must be a whole number"),
        ({"rate": 16000.5}, "`rate` must be a whole number"),
        ({"centred": 1}, "true or false"),
        ({"dither": float("nan")}, "finite"),
        ({"shift_ms": 0}, "`shift_ms` must be from"),
        ({"shift_ms": 0.02}, "at least one sample"),
        ({"cepstra": 24}, "`cepstra` must be from 1 to 23"),
        ({"kind": "plp", "cepstra": 14}, "`cepstra` must be from 1 to 13"),
        ({"high_hz": 9000}, "do not fit audio at 16000 Hz"),
        ({"filters": 300}, "fewer `filters`"),
        ({"warp": 1.1, "low_hz": 200}, "`warp_low_hz`"),
        ({"rate": None}, "`rate` is not set"),
        ({"kind": "precomputed"}, "cannot be computed"),
    ],
)
def test_bad_settings_are_explained(table, message):
    with pytest.raises(UsageError, match=message):
        FrontEnd.from_state({"rate": 16000} | table).compute(voice())
