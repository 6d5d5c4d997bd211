import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hmmlearn.hmm import GaussianHMM
from mpi_launcher import mpiexec

import senone
from senone.corpus.layouts import read_corpus
from senone.demo.run import boundary_errors
from senone.features.frontend import FrontEnd
from senone.features.pipeline import Pipeline
from senone.progress import Progress
from senone.training import run
from senone.training.recipe import Recipe, Shape, Stage, load_recipe

DEFAULT = load_recipe("default")


def with_stages(*stages, **changes):
    return replace(DEFAULT, stages=stages, **changes)


def mean_error(corpus, model):
    return boundary_errors(corpus, model.align_corpus(corpus.folder)).mean()


class Notes(Progress):
    def __init__(self):
        self.text = ""

    def note(self, message):
        self.text += message + "\n"


def test_the_default_recipe_finds_the_true_boundaries(synthetic, model):
    assert [stage["stage"] for stage in model.info()["history"]] == ["mono", "tri", "lda", "sat"]
    assert mean_error(synthetic, model) < 0.010


@pytest.mark.parametrize("jobs", [1, 3])
def test_any_number_of_jobs_gives_the_same_bytes(synthetic, model_file, tmp_path, jobs):
    senone.train(synthetic.folder, synthetic.lexicon, output=tmp_path / "m", jobs=jobs)
    assert (tmp_path / "m").read_bytes() == model_file.read_bytes()


def test_two_ranks_train_nearly_the_same_model_as_one(synthetic, model, tmp_path):
    arguments = synthetic.folder, "--lexicon", synthetic.lexicon, "-o", tmp_path / "m"
    result = mpiexec(2, "-m", "senone", "train", *arguments)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("Training on 40 utterances, 4 speaker(s)") == 1
    shared = senone.load(tmp_path / "m")
    for ours, theirs in zip(shared.info()["history"], model.info()["history"], strict=True):
        likelihoods = [s["passes"][-1]["acoustic_log_likelihood"] for s in (ours, theirs)]
        assert likelihoods[0] == pytest.approx(likelihoods[1], abs=0.2)
        assert ours["states"] == pytest.approx(theirs["states"], rel=0.05)
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def killed_at(name, monkeypatch, *arguments, **options):
    real = run.run_stage

    def dying(model, stage, *rest):
        if stage.name == name:
            raise KeyboardInterrupt
        return real(model, stage, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(run, "run_stage", dying)
        with pytest.raises(KeyboardInterrupt):
            senone.train(*arguments, **options)


@pytest.mark.parametrize(("stage", "done"), [("tri", "mono"), ("sat", "lda")])
def test_a_killed_run_resumes_to_the_same_model(
    synthetic, model_file, tmp_path, monkeypatch, stage, done
):
    output, notes = tmp_path / "m", Notes()
    output.write_bytes(b"an older model")
    killed_at(stage, monkeypatch, synthetic.folder, synthetic.lexicon, output=output)
    assert output.read_bytes() == b"an older model"
    senone.train(synthetic.folder, synthetic.lexicon, output=output, progress=notes)
    assert f"Resuming after stage {done}" in notes.text
    assert f"{done}: " not in notes.text
    assert output.read_bytes() == model_file.read_bytes()
    assert list(tmp_path.iterdir()) == [output]


@pytest.mark.parametrize("change", ["settings", "data", "damage"])
def test_a_checkpoint_that_does_not_fit_is_not_used(synthetic, tmp_path, monkeypatch, change):
    options, notes = {"output": tmp_path / "m", "until": "tri"}, Notes()
    killed_at("tri", monkeypatch, synthetic.folder, **options)
    utterances = list(read_corpus(synthetic.folder).utterances)
    if change == "settings":
        options["gaussians"] = 60
    elif change == "data":
        utterances[0] = replace(utterances[0], text=utterances[1].text)
    else:
        (tmp_path / "m.checkpoint").write_bytes(b"PK")
    senone.train(utterances, progress=notes, **options)
    assert "starts afresh" in notes.text
    assert "mono: " in notes.text


@pytest.mark.parametrize("kind", ["baum-welch", "viterbi"])
def test_no_pass_lowers_the_likelihood(synthetic, kind):
    exact = {"least_posterior": 0, "gaussians": 90}
    recipe = with_stages(
        Stage("mono", "flat", ["baum-welch*2", f"{kind}*6"], **exact),
        Stage("tri", "tree", [f"{kind}*6"], **exact),
    )
    for stage in senone.train(synthetic.folder, recipe=recipe).info()["history"]:
        likelihoods = [report["log_likelihood"] for report in stage["passes"][-6:]]
        assert np.diff(likelihoods).min() > -1e-5
        assert likelihoods[-1] > likelihoods[0]


def from_arrays(sequences, stages, shape):
    """A model of one word, `a`. Silence needs more frames than there are, so it takes none."""
    utterances = [
        senone.Utterance(f"u{i:03}", "s", senone.FeatureArray(frames), "a", f"u{i}")
        for i, frames in enumerate(sequences)
    ]
    recipe = Recipe(Pipeline(FrontEnd()), stages, {"a": shape, "sil": Shape(states=100)})
    return senone.train(utterances, recipe=recipe).acoustic


@pytest.mark.parametrize("absolute", [False, True])
def test_a_flat_start_has_the_global_mean_and_floored_variance(absolute):
    frames = np.random.default_rng(0).normal([3, -50], [2, 1e-3], (10, 30, 2)).astype(np.float32)
    stage = Stage("mono", "flat", [], variance_floor=2e-4, absolute_floor=absolute)
    mixtures = from_arrays(frames, (stage,), Shape()).mixtures
    expected = frames.var(axis=(0, 1), dtype=float).clip(2e-4 if absolute else 0)
    assert np.allclose(mixtures.means, frames.mean(axis=(0, 1), dtype=float))
    assert np.allclose(mixtures.variances, expected, rtol=1e-4, atol=0)


def test_baum_welch_agrees_with_hmmlearn_on_a_topology_with_skips_and_a_loop():
    random = np.random.default_rng(1)
    sequences = [
        np.float32(random.normal(size=(n, 2)) + 3 * np.sin(np.linspace(0, 7, n))[:, None])
        for n in random.integers(20, 50, 30)
    ]
    matrix = np.array([[3, 1, 0, 0], [5, 3, 2, 0], [0, 5, 3, 2], [2, 0, 5, 3]], float)
    stage = Stage("mono", "flat", ["baum-welch*4"], gaussians=1, least_posterior=0)
    ours = from_arrays(sequences, (stage,), Shape(matrix=matrix.tolist()))

    # hmmlearn has no exit, so a fourth state emits a marker that ends each sequence.
    frames, marker = np.concatenate(sequences), np.full((1, 2), 1e3)
    matrix /= matrix.sum(axis=1, keepdims=True)
    theirs = GaussianHMM(4, n_iter=1, init_params="", covars_prior=0)
    theirs.startprob_, theirs.transmat_ = matrix[0], np.vstack([matrix[1:], [0, 0, 0, 1]])
    theirs.means_ = np.vstack([[frames.mean(axis=0)] * 3, marker])
    variances = np.tile(frames.var(axis=0), (3, 1))
    ended = [np.vstack([sequence, marker]) for sequence in sequences]
    for _ in range(4):
        theirs.covars_, theirs.transmat_[3] = np.vstack([variances, [1, 1]]), [0, 0, 0, 1]
        theirs.fit(np.concatenate(ended), list(map(len, ended)))
        variances = np.einsum("sii->si", theirs.covars_)[:3]
    unit = ours.hmms.index["a"]
    own = ours.mixtures.starts[ours.hmms.senones_of(unit)]
    np.testing.assert_allclose(ours.mixtures.means[own], theirs.means_[:3], atol=1e-4)
    np.testing.assert_allclose(ours.mixtures.variances[own], variances, atol=1e-4)
    expected = np.vstack([theirs.startprob_, theirs.transmat_[:3]])
    np.testing.assert_allclose(ours.hmms.topologies()[unit], expected, atol=1e-4)


def test_general_topologies_word_internal_context_and_own_questions_train(synthetic, tmp_path):
    entries = [line.split("\t") for line in synthetic.lexicon.read_text("utf-8").splitlines()]
    lexicon = senone.Lexicon.from_entries((w, [*p.split(), "gap"], 1) for w, p in entries)
    mono, tri = DEFAULT.stages[:2]
    units = {"a": Shape(5, skips=True), "s": Shape(2), "gap": Shape(1, tee=True, transparent=True)}
    questions = [list("aeiou"), list("mnl"), ["sil"]]
    recipe = with_stages(
        mono,
        replace(tri.as_last(), questions=questions),
        units=DEFAULT.units | units,
        cross_word=False,
    )
    senone.train(synthetic.folder, lexicon, recipe=recipe, output=tmp_path / "m")
    model = senone.load(tmp_path / "m")
    hmms = model.acoustic.hmms
    assert model.info()["context"] == "word-internal"
    assert 0.05 < hmms.tee_probabilities[hmms.index["gap"]] <= 0.99
    states = [s for alignment in model.align_corpus(synthetic.folder) for s in alignment.states]
    assert {s.state for s in states if s.phone == "a"} == set(range(5))
    assert {s.left for s in states if s.position == "begin"} == {""}
    assert "gap" not in {s.right for s in states}


@pytest.mark.parametrize("kind", ["mllt", "hlda"])
def test_a_rotation_pass_raises_its_objective_and_is_saved_in_the_pipeline(synthetic, kind):
    mono, _, lda, _ = DEFAULT.stages
    recipe = with_stages(
        mono, replace(lda.as_last(), lda=20, passes=["fixed", f"{kind}*3", "viterbi*8"])
    )
    model = senone.train(synthetic.folder, recipe=recipe)
    passes = model.info()["history"][-1]["passes"]
    assert all(report["objective_after"] > report["objective_before"] for report in passes[1:4])
    assert (model.info()["dimension"], model.info()["steps"].count("linear")) == (20, 1)
    aligned = model.align_corpus(synthetic.folder)
    mean = np.average([a.log_likelihood for a in aligned], weights=[a.duration for a in aligned])
    assert mean == pytest.approx(passes[-1]["log_likelihood"], abs=0.5)
    assert boundary_errors(synthetic, aligned).mean() < 0.012


def test_pronunciation_and_pause_probabilities_are_learned(synthetic):
    words = [line.split()[0] for line in synthetic.lexicon.read_text("utf-8").splitlines()]
    entries = [(word, list(word) + extra, 1) for word in words for extra in (["s", "a", "s"], [])]
    model = senone.train(synthetic.folder, senone.Lexicon.from_entries(entries))
    said = " ".join(u.text.lower().strip(".") for u in read_corpus(synthetic.folder).utterances)
    commonest = max(words, key=said.split().count)
    (_, wrong), (_, right) = model.acoustic.lexicon.pronunciations(commonest)
    uses = 3 * said.split().count(commonest)  # at three speeds
    assert (wrong, right) == (pytest.approx(1 / (1 + uses)), 1)
    gaps = np.concatenate(
        [
            np.array([p[:2] for p in ps])[1:, 0] - [p.end for p in ps[:-1]]
            for ps in synthetic.phones.values()
        ]
    )
    true_rate = (gaps > 0).sum() / (len(said.split()) - len(synthetic.phones))
    assert model.acoustic.pause_probability == pytest.approx(true_rate, abs=0.03)


def test_sizes_can_be_set(synthetic):
    info = senone.train(synthetic.folder, until="tri", states=45, gaussians=200).info()
    assert info["states"] == 45
    assert 180 <= info["gaussians"] <= 200 + 33  # spoken noise gets one per state of each phone


def test_bad_inputs_are_listed_and_the_rest_is_trained_on(synthetic, tmp_path, cli):
    corpus = shutil.copytree(synthetic.folder, tmp_path / "corpus") / "speaker1"
    good = (corpus / "speaker1-01.wav").read_bytes()
    for name, content in {"empty": b"", "cut": good[:9000], "prose": b"hello" * 99}.items():
        (corpus / f"{name}.wav").write_bytes(content)
    soundfile.write(corpus / "nan.wav", np.full(8000, np.nan), 16_000, "FLOAT")
    soundfile.write(corpus / "short.wav", np.zeros(1600), 16_000)
    soundfile.write(corpus / "zeros.wav", np.zeros(32_000), 16_000)
    (corpus / "untold.wav").write_bytes(good)
    for name in ("empty", "cut", "prose", "nan", "short", "zeros"):
        shutil.copy(corpus / "speaker1-01.lab", corpus / f"{name}.lab")
    with (corpus / "speaker1-02.lab").open("a") as transcript:
        transcript.write("Xyzzy!")

    result = cli("train", corpus.parent, "--lexicon", synthetic.lexicon, "-o", tmp_path / "m")
    assert result.status == 3
    assert "6 left out" in result.err
    for name in ("empty", "cut", "prose", "nan", "short", "untold"):
        assert f"{name}.wav: " in result.err
    assert "too short for its transcript" in result.err
    assert "xyzzy (1)" in result.err
    assert json.loads(cli("info", tmp_path / "m", "--json").out)["history"][1]["utterances"] == 41


@pytest.mark.parametrize("noise", [0, 0.1])
def test_one_short_utterance_gives_a_model(tmp_path, noise):
    samples = senone.Samples(np.random.default_rng(0).normal(0, noise, 8000), 16_000)
    clip = senone.Utterance("u", "s", samples, "ab", "u")
    senone.train([clip], output=tmp_path / "m")
    words = senone.load(tmp_path / "m").align(samples.samples, 16_000, "ab").words
    assert "".join(word.label for word in words) == "ab"


def test_hopeless_requests_fail_with_the_cause(synthetic, tmp_path, cli):
    (tmp_path / "other.txt").write_text("hello h e l o\n")
    for arguments, status, cause in [
        (["--lexicon", tmp_path / "other.txt"], 1, "No word of the transcripts is in the lexicon"),
        (["--lexicon", tmp_path / "absent"], 1, "cannot be read"),
        (["--until", "tree"], 2, "mono, tri, lda, sat"),
        (["--recipe", "fancy"], 2, "No recipe is named"),
        (["-o", tmp_path], 1, "is a folder"),
        (["-o", tmp_path / "other.txt" / "m"], 1, "cannot be written"),
    ]:
        result = cli("train", synthetic.folder, "-o", tmp_path / "m", *arguments)
        assert (result.status, cause in result.err) == (status, True), result.err
    assert not (tmp_path / "m").exists()
