import zipfile

import numpy as np
import pytest

import senone
from senone.archive import Format
from senone.errors import SenoneError
from senone.model.acoustic import MODEL_FORMAT


def test_a_loaded_model_saves_to_the_same_bytes_and_holds_no_pickle(model, model_file, tmp_path):
    model.save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == model_file.read_bytes()
    with zipfile.ZipFile(model_file) as archive:
        names = archive.namelist()
        assert all(np.load(archive.open(name), allow_pickle=False).ndim for name in names[1:])
    assert names[0] == "senone.json"


def test_info_shows_the_models_parts(model_file, cli):
    result = cli("info", model_file)
    assert result.status == 0
    for part in ("mfcc at 16000 Hz", "13: sil spn a e", "cross-word", "sat: "):
        assert part in result.out


def test_any_damage_is_reported_or_harmless(model, model_file, tmp_path):
    random, whole, path = np.random.default_rng(0), model_file.read_bytes(), tmp_path / "bad"
    places = [*random.integers(len(whole), size=20), *range(1, 60, 3), *range(-1500, 0, 17)]
    for place in places:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << random.integers(8)
        for content in (whole[:place], flipped):
            path.write_bytes(content)
            try:
                senone.load(path).save(path)
            except SenoneError as error:
                assert str(error).startswith(f"{path}: damaged")  # noqa: PT017
            else:
                assert path.read_bytes() == whole


def test_a_newer_or_other_file_is_refused_with_the_remedy(model, tmp_path, cli):
    for kind, version, remedy in [("model", 99, "Upgrade senone"), ("ubm", 1, "a senone ubm file")]:
        Format(kind, version).save(tmp_path / "m", model.acoustic.to_state())
        result = cli("info", tmp_path / "m")
        assert (result.status, remedy in result.err) == (1, True)


@pytest.mark.parametrize(
    ("keys", "change"),
    [
        (("mixtures", "starts"), lambda starts: starts + 1),
        (("mixtures", "variances"), np.negative),
        (("unadapted", "means"), lambda means: means[:, 1:]),
        (("hmms", "transitions"), lambda rows: rows[1:]),
        (("hmms", "tying", "nodes"), lambda nodes: nodes * [1, 1, 0, 0]),
        (("hmms", "tying", "leaf_senones"), lambda senones: senones + 1),
        (("hmms", "tying", "questions"), lambda questions: questions[:, 1:]),
        (("pipeline", "steps"), lambda steps: steps[:1]),
        (("silence",), lambda _: "quiet"),
        (("lexicon",), lambda _: None),
    ],
)
def test_parts_that_do_not_fit_never_reach_a_kernel(model, tmp_path, keys, change):
    state = parent = model.acoustic.to_state()
    for key in keys[:-1]:
        parent = parent[key]
    parent[keys[-1]] = change(parent[keys[-1]])
    MODEL_FORMAT.save(tmp_path / "m", state)
    with pytest.raises(SenoneError, match="damaged"):
        senone.load(tmp_path / "m")


@pytest.mark.parametrize("value", [float("nan"), np.array([1, np.nan])])
def test_nan_is_never_saved_and_the_old_file_stays(tmp_path, value):
    (tmp_path / "m").write_text("old")
    with pytest.raises(SenoneError, match="NaN"):
        MODEL_FORMAT.save(tmp_path / "m", {"x": value})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
