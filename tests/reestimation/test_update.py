"""Updates against closed forms, on frames whose states and Gaussians leave no doubt."""

from dataclasses import replace

import numpy as np
import pytest
from hmmlearn.hmm import GMMHMM
from numpy.testing import assert_allclose, assert_array_equal

import senone
from senone.errors import SenoneError, UsageError
from senone.features.frontend import FrontEnd
from senone.features.pipeline import Pipeline
from senone.gmm.mixtures import Mixtures
from senone.hmm.hmmset import HmmSet
from senone.hmm.topology import Unit, left_to_right
from senone.hmm.tying import Tying
from senone.model.acoustic import AcousticModel
from senone.reestimation.run import reestimate

CENTRES = np.array([[0, 0], [30, 0], [0, 30], [30, 30]])
"""Two states of two Gaussians each."""
UNFLOORED = {"variance_floor": 0}


def toy_model(means=CENTRES, topology=None, senones=(0, 1)):
    """Words `a` and `b`, with `b` on the given senones. Silence is too long to be taken."""
    units = [Unit("a", 2), Unit("b", 2), Unit("sil", 99)]
    shapes = [left_to_right(2) if topology is None else topology] * 2 + [left_to_right(99)]
    tying = Tying.without_context([0, 1, *senones, *[2] * 99], 3)
    means = np.float32([*means, [0, 0]])
    weights = np.array([0.5, 0.5, 0.5, 0.5, 1])
    return AcousticModel(
        Pipeline(FrontEnd("precomputed", stored_dimension=2)),
        HmmSet.from_topologies(units, shapes, tying),
        Mixtures(np.array([0, 2, 4, 5]), weights, means, np.ones_like(means), np.zeros(5)),
        senone.Lexicon.from_entries((word, [word], 1) for word in "ab"),
        "sil",
        "sil",
    )


def as_utterances(sequences, words="a"):
    return [
        senone.Utterance(f"u{i:02}", "s", senone.FeatureArray(x), words[i % len(words)], f"u{i}")
        for i, x in enumerate(sequences)
    ]


class Sample:
    def __init__(self, seed, count, shift, share, words="a"):
        random = np.random.default_rng(seed)
        states = [np.repeat([0, 1], random.integers(3, 9 + seed, 2)) for _ in range(count)]
        gaussians = [2 * s + (random.random(len(s)) < share) for s in states]
        sequences = [np.float32(random.normal(CENTRES[g] + shift, 1 + shift)) for g in gaussians]
        frames, owners = np.concatenate(sequences).astype(float), np.concatenate(gaussians)
        self.utterances = as_utterances(sequences, words)
        self.frames = [frames[owners == g] for g in range(4)]
        self.counts = np.bincount(owners).astype(float)
        self.means = np.array([x.mean(axis=0) for x in self.frames])
        self.variances = np.array([x.var(axis=0) for x in self.frames])
        self.in_state = self.counts.reshape(2, 2).sum(axis=1)
        self.weights = self.counts / self.in_state.repeat(2)
        self.stays = 1 - count / self.in_state


OLD, NEW = Sample(0, 30, 0, 0.3), Sample(5, 12, 0.5, 0.6)


@pytest.fixture(scope="module")
def prior():
    return reestimate(toy_model(), OLD.utterances, **UNFLOORED).model


def estimates(model):
    mixtures, stays = model.mixtures, np.diag(model.hmms.topologies()[0], -1)
    return mixtures.means[:4], mixtures.variances[:4], mixtures.weights[:4], stays


def assert_estimates(model, *expected):
    for ours, theirs in zip(estimates(model), expected, strict=True):
        assert_allclose(ours, theirs, atol=2e-5)


def test_one_default_map_pass_is_the_estimate_from_old_and_new_data(prior):
    model = reestimate(prior, NEW.utterances, type="map").model
    both = [np.vstack(pair) for pair in zip(OLD.frames, NEW.frames, strict=True)]
    in_state = OLD.in_state + NEW.in_state
    # The default floor lies above these variances, but MAP never floors above the prior's own.
    assert_estimates(
        model,
        [x.mean(axis=0) for x in both],
        [x.var(axis=0) for x in both],
        (OLD.counts + NEW.counts) / in_state.repeat(2),
        1 - (30 + 12) / in_state,
    )
    assert_allclose(model.mixtures.occupancies[:4], OLD.counts + NEW.counts, rtol=1e-5)


@pytest.mark.parametrize("numiters", [1, 3])  # A prior that moved would count the new data thrice.
@pytest.mark.parametrize(
    ("method", "per_gaussian", "per_row"),
    [
        (0, OLD.counts, OLD.in_state),
        (1, 0.4 * OLD.counts, 0.4 * OLD.in_state),
        (2, 0.4 * NEW.counts, 0.4 * NEW.in_state),
        (3, np.full(4, 0.4), np.full(2, 0.4)),
    ],
)
def test_each_weighting_matches_its_closed_form(prior, method, per_gaussian, per_row, numiters):
    options = {"type": "map", "method": method, "beta": 0.4, "numiters": numiters}
    model = reestimate(prior, NEW.utterances, **options, **UNFLOORED).model
    share = (per_gaussian / (per_gaussian + NEW.counts))[:, None]
    apart = share * (1 - share) * (OLD.means - NEW.means) ** 2
    per_state = per_gaussian.reshape(2, 2).sum(axis=1).repeat(2)
    assert_estimates(
        model,
        share * OLD.means + (1 - share) * NEW.means,
        share * OLD.variances + (1 - share) * NEW.variances + apart,
        (per_state * OLD.weights + NEW.counts) / (per_state + NEW.in_state.repeat(2)),
        (per_row * OLD.stays + NEW.in_state * NEW.stays) / (per_row + NEW.in_state),
    )


@pytest.mark.parametrize("beta", [0, 0.3, 1])
def test_method_4_interpolates_the_two_models(prior, beta):
    model = reestimate(prior, NEW.utterances, type="map", method=4, beta=beta, **UNFLOORED).model
    names = "means", "variances", "weights", "stays"
    assert_estimates(model, *(beta * vars(OLD)[n] + (1 - beta) * vars(NEW)[n] for n in names))


def test_a_variance_only_update_centres_on_the_retained_mean(prior):
    model = reestimate(prior, NEW.utterances, update="variance", **UNFLOORED).model
    about = [((x - m) ** 2).mean(axis=0) for x, m in zip(NEW.frames, OLD.means, strict=True)]
    assert_estimates(model, OLD.means, about, OLD.weights, OLD.stays)


@pytest.mark.parametrize("absolute", [False, True])
def test_variances_are_floored(absolute):
    floor = 5 if absolute else 0.1
    result = reestimate(toy_model(), OLD.utterances, variance_floor=floor, absolute_floor=absolute)
    expected = floor * (np.ones(2) if absolute else np.vstack(OLD.frames).var(axis=0))
    assert_allclose(result.model.mixtures.variances[:4], [expected] * 4, rtol=1e-5)
    assert result.passes[0]["floored_variances"] == 8


def test_a_tied_state_counts_every_model_that_uses_it():
    """`a` and `b` are each seen 3 times, and share their states but not their transitions."""
    start, data = toy_model(), Sample(1, 6, 0.5, 0.5, words="ab")
    model = reestimate(start, data.utterances, **UNFLOORED).model
    assert_allclose(model.mixtures.means[:4], data.means, atol=1e-5)
    assert_array_equal(model.hmms.transitions, start.hmms.transitions)
    model = reestimate(start, data.utterances, mincount=2).model
    assert (model.hmms.transitions != start.hmms.transitions).any()
    model = reestimate(start, data.utterances, mincount=6).model
    assert_array_equal(model.mixtures.means, start.mixtures.means)


def test_a_model_that_uses_a_state_twice_counts_once():
    start = toy_model(senones=(0, 0))
    result = reestimate(start, Sample(1, 3, 0, 0.5, words="b").utterances)
    assert_array_equal(result.model.mixtures.means, start.mixtures.means)


def test_a_statfile_stands_in_for_the_priors_occupancies(prior, tmp_path):
    bare = replace(
        prior,
        mixtures=replace(prior.mixtures, occupancies=np.zeros(5)),
        hmms=replace(prior.hmms, transition_counts=7 * prior.hmms.transition_counts),
    )
    with pytest.raises(SenoneError, match="holds no occupancies"):
        reestimate(bare, NEW.utterances, type="map")
    table = tmp_path / "states.tsv"
    reestimate(toy_model(), OLD.utterances, dumpstate=table)
    rows = [line.split("\t") for line in table.read_text().splitlines()]
    assert rows[1][:2] == ["0", "a[0]"]
    assert_allclose(np.float64(rows[1][2:]), [OLD.in_state[0], *OLD.counts[:2]], rtol=1e-5)

    expected = estimates(reestimate(prior, NEW.utterances, type="map").model)
    totals_only = "".join("  ".join(row[:3]) + "\t\r\n\r\n" for row in rows[::-1])
    for text in (table.read_text(), "\ufeff" + totals_only):
        table.write_bytes(text.encode())
        model = reestimate(bare, NEW.utterances, type="map", statfile=table).model
        assert_estimates(model, *expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 a[0] 5\n", "lacks 2 of the model's 3 states"),
        ("0 a[0] 5\n0 a[0] 5\n", "line 2: state 0 is listed twice"),
        ("0 a[0] nan\n", "line 1: expected"),
        ("0 a[0]\n", "line 1: expected"),
        ("0 b[1] 5\n", "has no state 0 `b"),
        ("0 a[0] 6 1 2 3\n", "of 3 Gaussian"),
        ("0 a[0] 60 1 2\n", "add up to 3, not 60"),
    ],
)
def test_a_faulty_statfile_is_refused(prior, tmp_path, text, cause):
    (tmp_path / "s").write_text(text)
    with pytest.raises(SenoneError, match=cause):
        reestimate(prior, NEW.utterances, type="map", statfile=tmp_path / "s")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"type": "map", "method": 4}, "from 0 to 1"),
        ({"type": "map", "method": 4, "beta": 1.5}, "from 0 to 1"),
        ({"type": "map", "method": 5}, "`method` must be from 0 to 4"),
        ({"type": "map", "beta": float("nan")}, "finite"),
        ({"type": "mpa"}, "'normal' or 'map'"),
        ({"beta": 2}, "Add --type map"),
        ({"update": "means"}, "Did you mean `mean`"),
        ({"numiters": 0}, "`numiters` must be"),
        ({"prune": -1}, "`prune` must be"),
        ({"numiters": 2, "continue_from": "a"}, "only one pass"),
        ({"continue_from": ["a", "./a"]}, "named twice"),
        ({"output": "a", "dumpacc": "a"}, "same name"),
    ],
)
def test_senseless_options_are_refused(prior, options, cause):
    with pytest.raises(UsageError, match=cause):
        reestimate(prior, NEW.utterances, **options)


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
def test_overlapping_mixtures_and_a_backward_arc_agree_with_hmmlearn():
    random = np.random.default_rng(2)
    sequences = [
        np.float32(random.normal(size=(n, 2)) + np.sin(np.linspace(0, 7, n))[:, None])
        for n in random.integers(20, 50, 20)
    ]
    topology = np.array([[0.7, 0.3, 0], [0.6, 0.3, 0.1], [0.2, 0.6, 0.2]])
    start = toy_model(random.normal(size=(4, 2)), topology)
    result = reestimate(start, as_utterances(sequences), minmodel=1000)

    # hmmlearn has no exit, so a third state emits a marker that ends each sequence.
    marker = np.full((1, 2), 50.0)
    theirs = GMMHMM(3, 2, n_iter=1, init_params="", covariance_type="diag")
    theirs.startprob_, theirs.transmat_ = topology[0], np.vstack([topology[1:], [0, 0, 1]])
    theirs.means_ = np.vstack([start.mixtures.means[:4], marker, marker + 1]).reshape(3, 2, 2)
    theirs.weights_, theirs.covars_ = np.full((3, 2), 0.5), np.ones((3, 2, 2))
    ended = [np.vstack([sequence, marker]) for sequence in sequences]
    theirs.fit(np.concatenate(ended), list(map(len, ended)))

    ours = result.model.mixtures
    assert_allclose(ours.means[:4], theirs.means_[:2].reshape(4, 2), atol=1e-5)
    assert_allclose(ours.weights[:4], theirs.weights_[:2].ravel(), atol=1e-5)
    expected = np.vstack([theirs.startprob_, theirs.transmat_[:2]])
    assert_allclose(result.model.hmms.topologies()[0], expected, atol=1e-5)
    # Its mixtures' variances are about the old means, as ours are when only they are updated.
    only = reestimate(start, as_utterances(sequences), minmodel=1000, update="variance").model
    assert_allclose(only.mixtures.variances[:4], theirs.covars_[:2].reshape(4, 2), atol=1e-5)
