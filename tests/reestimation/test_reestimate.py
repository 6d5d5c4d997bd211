from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from mpi_launcher import mpiexec
from reestimation_checks import assert_same_parameters, parameters

import senone
from senone.errors import SenoneError
from senone.features.functions import function_step
from senone.features.steps import Deltas, Normalise
from senone.model.acoustic import load_model
from senone.reestimation.accumulators import ACCUMULATORS_FORMAT
from senone.reestimation.run import reestimate
from senone.reestimation.series import map_series


@pytest.mark.parametrize("kind", ["normal", "map"])
def test_continuing_from_saved_accumulators_equals_one_pass_over_all(
    either, utterances, tmp_path, kind
):
    files = [tmp_path / "a", tmp_path / "b"]
    reestimate(either, utterances[:10], dumpacc=files[0])
    reestimate(either, utterances[10:20], dumpacc=files[1])
    parts = reestimate(either, utterances[20:], continue_from=files, type=kind)
    whole = reestimate(either, utterances, type=kind)
    assert_same_parameters(parts.model, whole.model, 1e-4)
    assert parts.accumulators.utterances == [u.id for u in utterances]
    assert np.abs(whole.model.mixtures.means - either.mixtures.means).max() > 0.01


def test_accumulators_of_anything_else_are_refused_with_the_cause(mono, tri, utterances, tmp_path):
    path = tmp_path / "a"
    later = reestimate(tri, utterances[:10], dumpacc=path).model
    front_end = replace(tri.pipeline.front_end, window_ms=20)
    for other, cause in [
        (later, "other parameters"),
        (mono, "other units, tied states or mixture sizes"),
        (replace(tri, pipeline=replace(tri.pipeline, front_end=front_end)), "another front end"),
    ]:
        with pytest.raises(SenoneError, match=f"a: these accumulators .*{cause}"):
            reestimate(other, utterances[10:], continue_from=path)
    state = ACCUMULATORS_FORMAT.load(path)
    ACCUMULATORS_FORMAT.save(path, state | {"moments": state["moments"][1:]})
    with pytest.raises(SenoneError, match="damaged"):
        map_series(tri, path)


@pytest.mark.parametrize("kind", ["normal", "map"])
@pytest.mark.parametrize("update", ["mean", "variance", "weight", "transp", "state", "mean,transp"])
def test_what_is_not_updated_stays_bit_for_bit(model, utterances, update, kind):
    before = parameters(model.acoustic)
    after = parameters(reestimate(model.acoustic, utterances[:10], update=update, type=kind).model)
    named = update.replace("state", "mean,variance,weight").split(",")
    for name in before:
        assert (before[name].tobytes() != after[name].tobytes()) == (name.split()[-1] in named)


def test_passes_raise_the_likelihood_and_jobs_change_nothing(tri, utterances):
    one, three = (reestimate(tri, utterances, numiters=4, jobs=jobs) for jobs in (1, 3))
    assert np.diff([report["log_likelihood"] for report in one.passes]).min() > 0
    assert_same_parameters(one.model, three.model)


def test_two_ranks_give_the_same_model_as_one(synthetic, model_file, tmp_path):
    arguments = model_file, synthetic.folder, "-o", tmp_path / "m"
    result = mpiexec(2, "-m", "senone", "reestimate", *arguments)
    assert result.returncode == 0, result.stderr
    alone = reestimate(model_file, synthetic.folder).model
    assert_same_parameters(load_model(tmp_path / "m"), alone, 1e-4)


def test_over_pruning_restarts_and_loses_no_utterance(tri, utterances):
    wrong = [replace(u, text=f"{u.text} {u.text.split()[0]}") for u in utterances[:10]]
    result = reestimate(tri, wrong, prune=5)
    assert result.passes[0]["restarts"] > 0
    assert (result.problems, len(result.accumulators.utterances)) == ((), 10)


def test_model_counts_are_those_of_the_spoken_phones(synthetic, tri, tmp_path):
    reestimate(tri, synthetic.folder, dumpcount=tmp_path / "counts")
    head, *rows = (line.split("\t") for line in (tmp_path / "counts").read_text().splitlines())
    assert head == ["model", "position", "count", "states"]
    counts = Counter()
    for name, _, count, *_ in rows:
        counts[name.split("-")[-1].split("+")[0]] += float(count)
    del counts["sil"]
    spoken = Counter(phone.label for phones in synthetic.phones.values() for phone in phones)
    assert counts == pytest.approx(spoken, abs=0.01)
    assert any("-" in name and "+" in name for name, *_ in rows)


def test_the_command_line_overrides_the_config_which_overrides_defaults(
    synthetic, tri, tri_file, tmp_path, cli
):
    config = tmp_path / "job.toml"
    config.write_text(
        f"model = '{tri_file}'\ncorpus = '{synthetic.folder}'\noutput = 'out.senone'\n\n"
        "type = 'map'\nmethod = 3\nbeta = 50\nupdate = ['weight']\nvariance-floor = 0.1\n"
        "steps = [{name = 'normalise', per = 'utterance'}, {name = 'deltas'}]\n",
        "utf-8-sig",
        newline="\r\n",
    )
    assert cli("reestimate", "--config", config, "--update", "mean", "variance").status == 0
    steps = Normalise("utterance"), Deltas()
    options = {"type": "map", "method": 3, "beta": 50, "variance_floor": 0.1, "steps": steps}
    expected = reestimate(tri, synthetic.folder, update=["mean", "variance"], **options).model
    assert_same_parameters(load_model(tmp_path / "out.senone"), expected)
    assert load_model(tmp_path / "out.senone").pipeline.steps == steps
    assert "Stage      map" in cli("info", tmp_path / "out.senone").out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("numiter = 2", "Did you mean `numiters`"),
        ("numiters = '2'", "whole number"),
        ("dumpacc = 3", "a path in quotes"),
        ("jobs = 0", "from 1 up"),
        ("update = 3", "cannot update `3`"),
        ("steps = []", "give 13 dimensions, and the model has 39"),
        ("function = 'evil.py:run'", "unknown option `function`"),
        ("beta =", "not valid TOML"),
    ],
)
def test_a_faulty_config_is_wrong_usage(synthetic, tri_file, tmp_path, cli, text, cause):
    (tmp_path / "c.toml").write_text(text)
    arguments = tri_file, synthetic.folder, "-o", tmp_path / "m", "--config", tmp_path / "c.toml"
    result = cli("reestimate", *arguments)
    assert (result.status, cause in result.err) == (2, True), result.err


def test_offline_models_equal_map_passes_and_held_out_data_pick_the_best(
    synthetic, utterances, tmp_path, cli
):
    # Adapting can gain only on a speaker whom the prior has not heard.
    tri_file = tmp_path / "prior"
    tri = senone.train(utterances[10:], synthetic.lexicon, until="tri", output=tri_file).acoustic
    (tmp_path / "held").write_text("\n".join(u.id for u in utterances[5:10]))
    reestimate(tri, utterances[:5], dumpacc=tmp_path / "a")
    options = "--held-out", synthetic.folder, "--list", tmp_path / "held", "-o", tmp_path / "out"
    result = cli("map", tri_file, "--beta", 0, 20, "1e6", tmp_path / "a", "--method", 3, *options)
    assert result.status == 0, result.err
    scores = {row[0]: float(row[1]) for row in map(str.split, result.out.splitlines()[1:])}
    assert scores["20"] > max(scores["0"], scores["prior"])
    assert scores["1e+06"] == pytest.approx(scores["prior"], abs=0.01)
    online = reestimate(tri, utterances[:5], type="map", method=3, beta=20).model
    for name in ("beta-20.senone", "best.senone"):
        assert_same_parameters(load_model(tmp_path / "out" / name), online)


def test_a_users_function_is_stored_by_name_and_runs_only_when_supplied(
    synthetic, tri, tmp_path, cli, monkeypatch
):
    def squash(frames):
        return np.tanh(frames / 50) * 50

    steps = (*tri.pipeline.steps, function_step(squash))
    result = reestimate(tri, synthetic.folder, steps=steps, output=tmp_path / "m")
    assert np.abs(result.model.mixtures.means[tri.speech_senones[tri.mixtures.owners]]).max() < 60
    expected = senone.Model(result.model).align_corpus(synthetic.folder, output=tmp_path / "a")

    monkeypatch.setattr("senone.features.functions._SUPPLIED", {})
    assert cli("info", tmp_path / "m").status == 0
    align = "align", tmp_path / "m", synthetic.folder, "-o", tmp_path / "b"
    assert "--function FILE.py:squash" in cli(*align).err
    code = tmp_path / "mine.py"
    for body, cause in [("x[1:]", "gave the shape"), ("x + np.nan", "NaN"), ("1 / 0", "failed")]:
        code.write_text(f"import numpy as np\ndef squash(x): return {body}")
        assert cause in cli("--function", f"{code}:squash", *align).err
    code.write_text("import numpy as np\ndef squash(x): return np.tanh(x / 50) * 50")
    assert cli("--function", f"{code}:squash", *align).status == 0
    first, second = (sorted((tmp_path / name).rglob("*.TextGrid")) for name in "ab")
    assert len(first) == len(expected)
    assert [path.read_text() for path in first] == [path.read_text() for path in second]
