import pickle
import struct

import kaldiio
import numpy as np
import pytest
from features.feature_builders import random_matrices
from numpy.testing import assert_allclose, assert_array_equal

from senone.corpus.utterance import StoredFeatures
from senone.errors import SenoneError
from senone.features.formats import read_features
from senone.features.htk_files import read_htk, write_htk
from senone.features.kaldi_files import read_kaldi_matrix, write_kaldi_archive

(FRAMES,) = random_matrices([20], 5)


@pytest.mark.parametrize(
    "options",
    [{}, {"text": True}, *({"compression_method": method} for method in (2, 3, 5))],
    ids=str,
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kaldi_archives_of_every_encoding(tmp_path, options, dtype):
    ark, scp = str(tmp_path / "a.ark"), tmp_path / "a.scp"
    matrices = {"a": FRAMES[:9].astype(dtype), "b": FRAMES.astype(dtype)}
    kaldiio.save_ark(ark, matrices, scp=str(scp), **options)
    offset = int(scp.read_text().rpartition(":")[2])
    frames = read_features(StoredFeatures(tmp_path / "a.ark", "kaldi", offset)).frames
    assert_allclose(frames, FRAMES, atol=0.05 if "compression_method" in options else 1e-6)


class Trap:
    """Makes a file if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_in_a_file_or_its_name_is_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sprung = tmp_path / "sprung"
    (tmp_path / "a.ark").write_bytes(b"a PKL" + pickle.dumps(Trap(sprung)))
    np.save(tmp_path / "a.npy", np.array([Trap(sprung)]))
    with pytest.raises(SenoneError, match="no Kaldi matrix at byte 2"):
        read_kaldi_matrix("a.ark", 2)
    with pytest.raises(SenoneError, match="not a NumPy array of numbers"):
        read_features(StoredFeatures(tmp_path / "a.npy", "numpy"))
    with pytest.raises(SenoneError, match="cannot be read"):
        read_kaldi_matrix("touch sprung |")
    assert not sprung.exists()


@pytest.mark.parametrize("rows", [-1, 2**31 - 1])
def test_a_wild_size_allocates_nothing(tmp_path, rows):
    (tmp_path / "a").write_bytes(b"\0BFM " + struct.pack("<bibi", 4, rows, 4, 2**20) + bytes(64))
    with pytest.raises(SenoneError, match="cut short"):
        read_kaldi_matrix(tmp_path / "a")


@pytest.mark.parametrize("checksum", [False, True])
@pytest.mark.parametrize("compressed", [False, True])
def test_htk_round_trip(tmp_path, compressed, checksum):
    frames = np.column_stack([FRAMES, np.full(20, 7.25, np.float32)])
    write_htk(tmp_path / "a", frames, 0.0125, kind=6, compressed=compressed, checksum=checksum)
    result = read_htk(tmp_path / "a")
    assert (result.shift, result.kind) == (0.0125, 6)
    assert_allclose(result.frames, frames, rtol=0, atol=2e-4 * compressed)


def test_little_endian_htk(tmp_path):
    header = struct.pack("<iihh", 20, 100_000, 20, 9)
    (tmp_path / "a").write_bytes(header + FRAMES.astype("<f4").tobytes())
    assert_array_equal(read_htk(tmp_path / "a").frames, FRAMES)


def test_htk_checksums_and_waveforms_are_noticed(tmp_path):
    path = tmp_path / "a"
    write_htk(path, FRAMES, 0.01, checksum=True)
    content = bytearray(path.read_bytes())
    content[50] ^= 1
    path.write_bytes(content)
    with pytest.raises(SenoneError, match="checksum is wrong"):
        read_htk(path)
    path.write_bytes(struct.pack(">iihh", 2, 625, 2, 0) + bytes(4))
    with pytest.raises(SenoneError, match="a waveform"):
        read_htk(path)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("kind", ["kaldi", "htk", "numpy"])
def test_damage_gives_features_or_an_error_naming_the_file(tmp_path, kind, compressed):
    path = tmp_path / "a.npy"
    if kind == "kaldi" and compressed:
        kaldiio.save_ark(str(path), {"a": FRAMES}, compression_method=2)
    elif kind == "kaldi":
        write_kaldi_archive(path, [("a", FRAMES)])
    elif kind == "htk":
        write_htk(path, FRAMES, 0.01, compressed=compressed)
    else:
        np.save(path, FRAMES.astype(np.float16 if compressed else np.float32))
    source, content = StoredFeatures(path, kind, 2 * (kind == "kaldi")), path.read_bytes()
    for size in range(0, len(content), 7):
        path.write_bytes(content[:size])
        with pytest.raises(SenoneError, match=r"a\.npy"):
            read_features(source)

    rng, messages = np.random.default_rng(0), []
    for _ in range(200):
        damaged = bytearray(content)
        damaged[rng.integers(80 if kind == "numpy" else 24)] = rng.integers(256)
        path.write_bytes(damaged)
        try:
            assert np.isfinite(read_features(source).frames).all()
        except SenoneError as error:
            messages.append(str(error))
    assert messages
    assert all(message.startswith(str(path)) for message in messages)
