"""Our features against files that HTK wrote, and against Kaldi's and HTK's own programs."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import kaldiio
import numpy as np
import pytest
import soundfile
from features.feature_builders import random_matrices, voice, write_voice
from numpy.testing import assert_allclose, assert_array_equal

from senone.features.frontend import FrontEnd
from senone.features.htk_files import read_htk, write_htk
from senone.features.kaldi_files import read_kaldi_matrix, write_kaldi_archive
from senone.features.pipeline import apply_to_batch
from senone.features.steps import Deltas, Normalise, Splice


def run(program, *arguments):
    path = shutil.which(program, path=os.environ.get("KALDI_BIN")) or shutil.which(program)
    if path is None:
        pytest.skip(f"{program} is not installed")
    subprocess.run([path, *map(str, arguments)], check=True, capture_output=True)


def like_htk(config: Path, wav: Path):
    """Our features under an HTK configuration file."""
    given = dict(re.findall(r"^(\w+)\s*=\s*(\S+)", config.read_text(), re.MULTILINE))
    kind, *qualifiers = given["TARGETKIND"].split("_")
    samples, rate = soundfile.read(wav, dtype="int16")
    front_end = FrontEnd(
        kind.lower(),
        rate,
        "htk",
        dither=0,
        remove_dc=False,
        window_shape="hamming",
        preemphasis=float(given["PREEMCOEF"]),
        power=given.get("USEPOWER") == "T",
        filters=int(given["NUMCHANS"]),
        low_hz=float(given.get("LOFREQ", 0)),
        high_hz=float(given.get("HIFREQ", 0)),
        warp=float(given.get("WARPFREQ", 1)),
        compression=0.33,
        c0="0" in qualifiers,
        energy="E" in qualifiers,
        normalise_energy=given.get("ENORMALISE") != "F",
    )
    order = ("D" in qualifiers) + ("A" in qualifiers)
    steps = [Deltas(order, edges="htk")] if order else []
    return apply_to_batch(front_end.compute(samples), None, steps)


@pytest.mark.parametrize(
    ("config", "suffix"),
    [(f"hcopy{n}", f"fea_htk.{n}") for n in range(1, 7)]
    + [(f"fbank{n}", f"fbank_htk.{n}") for n in range(1, 5)]
    + [("plp1", "plp_htk.1")],
)
def test_htk_reference_files(formats, config, suffix):
    folder = formats / "htk_features"
    ours = like_htk(folder / f"{config}.conf", folder / "test.wav")
    assert_allclose(ours, read_htk(folder / f"test.wav.{suffix}").frames, atol=1e-3)


@pytest.mark.parametrize("name", ["sample1", "sample2", "sample3"])
def test_voxforge_files_which_are_compressed_and_checksummed(formats, name):
    folder = formats / "htk_voxforge"
    theirs = read_htk(folder / f"train/mfcc/{name}.mfc")
    assert (theirs.shift, theirs.kind) == (0.01, 0o20406)
    ours = like_htk(folder / "wav_config", folder / f"train/wav/{name}.wav")
    assert_allclose(ours, theirs.frames, atol=2e-3)


@pytest.mark.parametrize(
    ("kind", "rate"),
    [("MFCC_E_D_A", 16000), ("MFCC_0", 22050), ("FBANK_E", 48000), ("PLP_0", 8000)],
)
def test_hcopy(tmp_path, kind, rate):
    config, wav = tmp_path / "config", write_voice(tmp_path / "a.wav", rate=rate)
    config.write_text(
        f"SOURCEFORMAT = WAV\nTARGETKIND = {kind}\nTARGETRATE = 100000\nWINDOWSIZE = 250000\n"
        f"PREEMCOEF = 0.97\nNUMCHANS = 26\nUSEPOWER = {'T' if 'PLP' in kind else 'F'}\n"
    )
    run("HCopy", "-C", config, wav, tmp_path / "a.htk")
    assert_allclose(like_htk(config, wav), read_htk(tmp_path / "a.htk").frames, atol=1e-3)


@pytest.mark.parametrize("compressed", [False, True])
def test_hcopy_reads_our_files(tmp_path, compressed):
    (frames,) = random_matrices([50], 7)
    write_htk(tmp_path / "a.htk", frames, 0.01, compressed=compressed, checksum=True)
    (tmp_path / "config").write_text("TARGETKIND = USER_D\n")
    run("HCopy", "-C", tmp_path / "config", tmp_path / "a.htk", tmp_path / "b.htk")
    assert_allclose(read_htk(tmp_path / "b.htk").frames[:, :7], frames, atol=2e-4)


@pytest.mark.parametrize("warp", [1, 0.88, 1.12])
@pytest.mark.parametrize("energy", [False, True])
@pytest.mark.parametrize("kind", ["mfcc", "plp"])
def test_kaldi_front_ends(tmp_path, kind, energy, warp):
    (tmp_path / "wav.scp").write_text(f"a {write_voice(tmp_path / 'a.wav')}\n")
    options = ["--dither=0", f"--use-energy={str(energy).lower()}", f"--vtln-warp={warp}"]
    run(f"compute-{kind}-feats", *options, f"scp:{tmp_path}/wav.scp", f"ark:{tmp_path}/a.ark")
    ours = FrontEnd(kind, 16000, dither=0, energy=energy, c0=not energy, warp=warp)
    assert_allclose(ours.compute(voice()), read_kaldi_matrix(tmp_path / "a.ark", 2), atol=2e-3)


@pytest.mark.parametrize(
    ("step", "command"),
    [
        (Deltas(), "add-deltas"),
        (Deltas(3, 1), "add-deltas --delta-order=3 --delta-window=1"),
        (Splice(4, 1), "splice-feats --left-context=4 --right-context=1"),
        (Normalise("utterance", True), "apply-cmvn-sliding --center=true --norm-vars=true"),
    ],
)
def test_kaldi_steps_on_our_archive(tmp_path, step, command):
    matrices = dict(zip("abc", random_matrices([2, 5, 40], 13), strict=True))
    write_kaldi_archive(tmp_path / "in.ark", matrices.items())
    run(*command.split(), f"ark:{tmp_path}/in.ark", f"ark:{tmp_path}/out.ark")
    theirs = dict(kaldiio.load_ark(str(tmp_path / "out.ark")))
    for key, matrix in matrices.items():
        assert_allclose(apply_to_batch(matrix, None, [step]), theirs[key], atol=1e-5)


def test_kaldi_text_archive(tmp_path):
    matrix = np.array([[0, 1.5], [-2e-7, 4]], np.float32)
    write_kaldi_archive(tmp_path / "in.ark", [("a", matrix)])
    run("copy-feats", f"ark:{tmp_path}/in.ark", f"ark,t:{tmp_path}/out.ark")
    assert_array_equal(read_kaldi_matrix(tmp_path / "out.ark", 2).astype(np.float32), matrix)
