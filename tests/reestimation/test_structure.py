from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reestimation_checks import assert_same_parameters

import senone
from senone.errors import SenoneError, UsageError
from senone.gmm.mixtures import Mixtures
from senone.model.acoustic import load_model, save_model
from senone.reestimation.adapt import adapt
from senone.reestimation.resize import cluster_states, split_mixtures
from senone.reestimation.run import reestimate
from senone.reestimation.structure import combine, on_states_of


def likelihoods(model, utterances):
    return [a.log_likelihood for a in senone.Model(model).align_corpus(utterances)]


def test_monophones_on_a_bases_trees_score_as_before_and_then_part(mono, tri, utterances):
    cloned = on_states_of(mono, tri.hmms)
    assert cloned.mixtures.senone_count == tri.mixtures.senone_count > mono.mixtures.senone_count
    assert cloned.mixtures.occupancies.sum() == pytest.approx(mono.mixtures.occupancies.sum())
    assert_allclose(likelihoods(cloned, utterances), likelihoods(mono, utterances), rtol=1e-6)
    own, based = (reestimate(mono, utterances, numiters=2, basename=b) for b in (None, tri))
    assert based.model.hmms.tying is tri.hmms.tying
    assert based.passes[1]["log_likelihood"] > own.passes[1]["log_likelihood"]


def test_a_base_with_other_state_numbers_only_renumbers(tri):
    tying, last = tri.hmms.tying, tri.mixtures.senone_count - 1
    base = replace(tri.hmms, tying=replace(tying, leaf_senones=last - tying.leaf_senones))
    moved = on_states_of(tri, base)
    assert_allclose(moved.mixtures.senone_occupancies, tri.mixtures.senone_occupancies[::-1])
    assert_same_parameters(on_states_of(moved, tri.hmms), tri, 1e-12)
    renamed = replace(base, units=(replace(base.units[0], name="pause"), *base.units[1:]))
    with pytest.raises(SenoneError, match="unit `pause`"):
        on_states_of(tri, renamed)


def test_align_and_decode_give_each_speaker_the_likeliest_set(
    synthetic, either, utterances, tmp_path, cli
):
    """Speakers 1 and 3 get one set and 2 and 4 the other, so the groups interleave."""
    groups = {
        "odd": utterances[:10] + utterances[20:30],
        "even": utterances[10:20] + utterances[30:],
    }
    models = {
        name: reestimate(
            either, own, update="mean", type="map", method=3, output=tmp_path / f"{name}.senone"
        ).model
        for name, own in groups.items()
    }
    both = tmp_path / "both"
    assert cli("combine", *(tmp_path / f"{name}.senone" for name in groups), "-o", both).status == 0
    assert "odd, even" in cli("info", both).out
    words = list(either.lexicon.spellings)
    aligned = senone.load(both).align_corpus(utterances)
    decoded = senone.load(both).decode_corpus(utterances, words)
    assert [a.utterance for a in aligned] == [h.utterance for h in decoded] == utterances
    for name, own in groups.items():
        ours = [a.log_likelihood for a in aligned if a.utterance in own]
        assert_allclose(ours, likelihoods(models[name], own), rtol=1e-5)
        alone = senone.Model(models[name]).decode_corpus(own, words)
        ours = [h.score for h in decoded if h.utterance in own]
        assert_allclose(ours, [h.score for h in alone], rtol=1e-4)
    result = cli("align", both, synthetic.folder, "-o", tmp_path / "aligned")
    assert "`odd`: speaker1, speaker3" in result.err
    with pytest.raises(SenoneError, match="several parameter sets"):
        adapt(both, utterances)


def test_sets_must_share_features_and_states(mono, tri, model):
    with pytest.raises(SenoneError, match="--basename"):
        combine({"a": tri, "b": mono})
    with pytest.raises(SenoneError, match="different features"):
        combine({"a": tri, "b": model.acoustic})
    combine({"a": tri, "b": on_states_of(mono, tri.hmms)})


def test_split_mixtures_fit_the_data_better_once_reestimated(either, utterances, tmp_path, cli):
    save_model(either, tmp_path / "m")
    target = either.mixtures.gaussian_count + 40
    assert cli("split", tmp_path / "m", "-o", tmp_path / "s", "--gaussians", target).status == 0
    grown = load_model(tmp_path / "s")
    assert either.mixtures.gaussian_count < grown.mixtures.gaussian_count <= target
    assert list(grown.first_pass.starts) == list(grown.mixtures.starts)
    before, after = (reestimate(m, utterances, numiters=4).passes[-1] for m in (either, grown))
    assert after["log_likelihood"] > before["log_likelihood"]
    sizes = np.diff(split_mixtures(either, per_state=9).mixtures.starts)
    assert list(sizes) == list(np.diff(either.mixtures.starts).clip(9))
    assert cli("split", tmp_path / "m", "-o", tmp_path / "s").status == 2


def test_clustering_merges_the_nearest_states_and_keeps_their_frames(mono):
    count, dimension = mono.mixtures.senone_count, mono.mixtures.dimension
    means = np.random.default_rng(0).normal(0, 3, (count, dimension))
    means[20], means[30] = means[7] + 0.1, means[11] + 0.2
    mixtures = Mixtures.single(means, np.ones_like(means), 100 + np.arange(count))
    start = replace(mono, mixtures=mixtures)
    with pytest.raises(UsageError, match="--across-units"):
        cluster_states(start, states=count - 2)
    merged = cluster_states(start, states=count - 2, across_units=True)
    old, new = start.hmms.tying.leaf_senones, merged.hmms.tying.leaf_senones
    renumbered = dict(zip(old.tolist(), new.tolist(), strict=True))
    assert (renumbered[20], renumbered[30]) == (renumbered[7], renumbered[11])
    assert_allclose(
        merged.mixtures.weights[merged.mixtures.owners == 7], np.array([107, 120]) / 227, 1e-5
    )


def test_clustered_triphones_still_align(tri, tri_file, utterances, tmp_path, cli):
    states = tri.mixtures.senone_count - 10
    assert cli("cluster", tri_file, "-o", tmp_path / "c", "--states", states).status == 0
    merged = load_model(tmp_path / "c")
    tying = merged.hmms.tying
    assert merged.mixtures.senone_count == states
    for senone_ in np.flatnonzero(merged.speech_senones):
        assert len(set(tying.leaf_states[tying.leaf_senones == senone_])) == 1
    assert_allclose(likelihoods(merged, utterances), likelihoods(tri, utterances), atol=0.5)
