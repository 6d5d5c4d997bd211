import numpy as np
import pytest
import soundfile

from senone.corpus.audio import AudioInfo, audio_info, read_audio
from senone.corpus.utterance import Recording, Samples
from senone.errors import SenoneError

RATE = 16000


def tone(seconds=1.0, rate=RATE, hz=440):
    return 0.5 * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)


def write(path, samples=None, rate=RATE, **options):
    soundfile.write(path, tone() if samples is None else samples, rate, **options)
    return path


def error_level(audio, expected):
    return np.std(audio.samples / 32768 - expected)


FORMATS = [
    ("WAV", "PCM_U8", 1e-2),
    ("WAV", "PCM_16", 1e-4),
    ("WAVEX", "PCM_24", 1e-6),
    ("RF64", "PCM_32", 1e-6),
    ("WAV", "FLOAT", 1e-6),
    ("WAV", "GSM610", 5e-2),
    ("AIFF", "PCM_16", 1e-4),
    ("FLAC", "PCM_24", 1e-6),
    ("NIST", "PCM_16", 1e-4),
    ("NIST", "ULAW", 2e-2),
    ("OGG", "VORBIS", 5e-2),
    ("OGG", "OPUS", 5e-2),
    ("MP3", "MPEG_LAYER_III", 5e-2),
]


@pytest.mark.parametrize(("container", "subtype", "tolerance"), FORMATS)
def test_formats_whole_and_in_part(tmp_path, container, subtype, tolerance):
    path = write(tmp_path / "ü 1.audio", format=container, subtype=subtype)
    assert audio_info(Recording(path)) == AudioInfo(RATE, 1, RATE)
    whole = read_audio(Recording(path), None)
    assert whole.samples.dtype == np.float32
    assert error_level(whole, tone()) < tolerance
    part = read_audio(Recording(path, start=0.501, end=0.751), RATE)
    assert (part.duration, part.recording_duration) == (0.25, 1)
    assert error_level(part, tone()[8016:12016]) < tolerance


@pytest.mark.parametrize(("container", "subtype"), [format[:2] for format in FORMATS])
def test_truncation_is_noticed(tmp_path, container, subtype):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 3 * RATE)
    path = write(tmp_path / "cut", noise, format=container, subtype=subtype)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(SenoneError, match=r"cut: .*truncated"):
        read_audio(Recording(path), None)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_streamed_wav_is_whole(tmp_path, size):
    path = write(tmp_path / "piped.wav")
    content, field = path.read_bytes(), size.to_bytes(4, "little")
    path.write_bytes(content[:4] + field + content[8:40] + field + content[44:])
    assert error_level(read_audio(Recording(path), None), tone()) < 1e-4


def test_an_ogg_with_a_tag_appended_is_whole(tmp_path):
    path = write(tmp_path / "a.ogg")
    path.write_bytes(path.read_bytes() + b"TAG".ljust(128))
    assert read_audio(Recording(path), None).duration == 1


def test_a_span_deep_in_an_mp3_equals_that_part_of_the_whole(tmp_path):
    path = write(tmp_path / "a.mp3", tone(5))
    whole, part = (read_audio(Recording(path, start=start), None).samples for start in (0, 4))
    np.testing.assert_allclose(part, whole[4 * RATE :], atol=1)


def mp3_without_length(path, samples, mode):
    content = write(path, samples, bitrate_mode=mode, compression_level=0.5).read_bytes()
    path.write_bytes(content[content.index(content[:2], 100) :] + b"TAG".ljust(128))
    return Recording(path)


def test_an_mp3_with_no_stated_length_is_measured(tmp_path):
    recording = mp3_without_length(tmp_path / "a.mp3", tone(), "CONSTANT")
    assert 1 <= read_audio(recording, None).duration == audio_info(recording).duration < 1.15


def test_an_mp3_is_never_cut_at_a_guessed_length(tmp_path):
    samples = np.concatenate([np.random.default_rng(0).uniform(-0.5, 0.5, RATE), tone(20)])
    with pytest.raises(SenoneError, match="does not record its length"):
        read_audio(mp3_without_length(tmp_path / "a.mp3", samples, "VARIABLE"), None)


def test_channels(tmp_path):
    sides = np.stack([tone(), tone(hz=700), np.zeros(RATE)], axis=1)
    path = write(tmp_path / "three.wav", sides)
    assert error_level(read_audio(Recording(path, channel=1), None), sides[:, 1]) < 1e-4
    assert error_level(read_audio(Recording(path), None), sides.mean(axis=1)) < 1e-4
    with pytest.raises(SenoneError, match=r"three\.wav: has 3 channel.*channel 4"):
        read_audio(Recording(path, channel=3), None)


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
def test_resampling_keeps_the_signal_and_the_true_duration(tmp_path, rate):
    samples = tone(1.0003, rate)
    audio = read_audio(Recording(write(tmp_path / "a.wav", samples, rate)), RATE)
    assert (audio.rate, audio.duration) == (RATE, len(samples) / rate)
    np.testing.assert_allclose(audio.samples[500:15000] / 32768, tone()[500:15000], atol=1e-3)


def test_a_segment_may_overshoot_a_little(tmp_path):
    assert read_audio(Recording(write(tmp_path / "a.wav"), None, 0.5, 1.4), None).duration == 0.5


@pytest.mark.parametrize(
    ("start", "end"), [(0.5, 1.6), (1.1, 1.2), (-1, 0.5), (0.5, 0.5), (2, None), (0, np.nan)]
)
def test_a_segment_outside_the_recording(tmp_path, start, end):
    with pytest.raises(SenoneError, match=r"a\.wav: the segment .* lasts 1 s"):
        read_audio(Recording(write(tmp_path / "a.wav"), None, start, end), None)


SHORTEN = (
    b"NIST_1A\n   1024\nsample_count -i 10\nsample_n_bytes -i 2\nchannel_count -i 1\n"
    b"sample_byte_format -s2 01\nsample_rate -i 8000\n"
    b"sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
).ljust(1100)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "cannot be read"),
        (lambda path: path.mkdir(), "cannot be read"),
        (lambda path: path.touch(), "the file is empty"),
        (lambda path: path.write_text("some words\n" * 20), "not audio"),
        (lambda path: path.write_bytes(write(path).read_bytes()[:30]), "truncated"),
        (lambda path: path.write_bytes(SHORTEN), ".*shorten.*sph2pipe"),
        (lambda path: write(path, np.zeros(0)), "holds no samples"),
        (lambda path: write(path, np.array([0, np.nan]), subtype="FLOAT"), ".*NaN"),
        (lambda path: write(path, np.array([0, -np.inf]), subtype="FLOAT"), ".*infinite"),
    ],
)
def test_bad_files_are_named_with_the_cause(tmp_path, make, message):
    make(tmp_path / "bad.wav")
    with pytest.raises(SenoneError, match=rf"bad\.wav: {message}"):
        read_audio(Recording(tmp_path / "bad.wav"), RATE)


@pytest.mark.parametrize(
    "samples",
    [
        np.array([0, 0.5, -1], np.float32),
        np.array([[0, 0], [1, 0], [-1, -1]], np.float64),
        np.array([0, 2**14, -(2**15)], np.int16),
        np.array([0, 2**30, -(2**31)], np.int32),
        np.array([128, 192, 0], np.uint8),
    ],
)
def test_arrays_share_one_scale_and_are_left_alone(samples):
    before = samples.copy()
    assert read_audio(Samples(samples, 8000), None).samples.tolist() == [0, 16384, -32768]
    np.testing.assert_array_equal(samples, before)


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        (np.zeros(0), RATE, "no samples"),
        (np.zeros((2, 100)), RATE, "transpose"),
        (np.zeros(9, np.int64), RATE, "int64"),
        (np.full(9, np.nan), RATE, "NaN"),
        (np.zeros(9), 0, "rate"),
    ],
)
def test_bad_arrays(samples, rate, message):
    with pytest.raises(SenoneError, match=message):
        read_audio(Samples(samples, rate), None)


def test_real_sphere_file(formats):
    sphere, wav = (
        read_audio(Recording(formats / "sphere" / name, channel=1), None).samples
        for name in ("stereo.sph", "stereo.wav")
    )
    np.testing.assert_array_equal(sphere, wav)
