import itertools

import numpy as np
import pytest

from senone.errors import SenoneError
from senone.hmm.clustering import ContextStatistics, Questions, grow_trees, similar_units
from senone.hmm.hmmset import HmmSet
from senone.hmm.listed import tying_from_list
from senone.hmm.topology import Unit, checked_topology, fewest_frames, left_to_right
from senone.hmm.tying import BEGIN, INSIDE, Tying

NAMES = ["sil", "a", "e", "s", "f"]
EDGE = len(NAMES)
UNITS = [Unit(name, 1) for name in NAMES]
HMMS = HmmSet.from_topologies(UNITS, [left_to_right(1)] * len(UNITS))


def senone(tying, unit_state, left, right, position=INSIDE):
    return tying.leaf_senones[tying.leaves([unit_state], [(left, right, position)])][0]


def statistics_with(shift, unseen=()):
    """100 frames of each context; vowels lie near 10 and fricatives near -10."""
    contexts = list(itertools.product(range(EDGE), range(EDGE), range(EDGE), (INSIDE, BEGIN)))
    rows = np.array([row for row in contexts if row[1] not in unseen], np.int32)
    means = np.array([[0, 10, 11, -10, -11][row[0]] + shift(*row) for row in rows])
    moments = 100.0 * np.column_stack([np.ones(len(rows)), means, means**2 + 1])
    return ContextStatistics(rows[:, 0].copy(), rows[:, 1:].copy(), moments, np.array([0.01]))


def grown(statistics, questions=None, **changes):
    questions = questions or Questions.about(*similar_units(HMMS, statistics, 0), EDGE, True)
    options = {"senones": 100, "least_count": 1, "least_gain": 1} | changes
    return grow_trees(HMMS, statistics, questions, in_context=np.arange(EDGE) > 0, **options)


def test_questions_found_from_the_data_group_units_that_sound_alike():
    lefts, rights = similar_units(HMMS, statistics_with(lambda *_: 0), silence=0)
    for sets in (lefts, rights):
        assert {frozenset(units) for units in sets} >= {
            frozenset(s) for s in ({1, 2}, {3, 4}, {0, EDGE})
        }


def test_trees_split_exactly_where_context_matters():
    def shift(unit, left, right, position):
        return 2 * (unit == 1 and left in (3, 4)) + 2 * (unit == 3 and position == BEGIN)

    tying = grown(statistics_with(shift))
    assert tying.senone_count == EDGE + 2
    assert senone(tying, 1, 3, 0) == senone(tying, 1, 4, 2) != senone(tying, 1, 2, 2)
    assert senone(tying, 3, 1, 1, BEGIN) != senone(tying, 3, 1, 1, INSIDE)


def test_an_unseen_context_goes_with_the_units_that_a_supplied_question_groups_it_with():
    statistics = statistics_with(lambda unit, left, *_: 2 * (left == 3), unseen=[4])
    tying = grown(statistics, Questions.about([[3, 4]], [], EDGE, positions=False))
    assert senone(tying, 1, 4, 0) == senone(tying, 1, 3, 0) != senone(tying, 1, EDGE, 0)


def test_the_best_splits_come_first_and_limits_hold():
    statistics = statistics_with(lambda unit, left, right, _: unit * (right == 1))
    tying = grown(statistics, senones=EDGE + 1)
    assert [senone(tying, u, 0, 1) != senone(tying, u, 0, 2) for u in range(EDGE)] == [
        0,
        0,
        0,
        0,
        1,
    ]
    assert grown(statistics, least_count=2600).senone_count == EDGE
    assert grown(statistics, least_gain=1e6).senone_count == EDGE


@pytest.mark.parametrize("seed", range(5))
def test_a_list_is_followed_and_backs_off_in_order(seed):
    random = np.random.default_rng(seed)
    units = [Unit(name, 2) for name in NAMES]
    lefts, rights = ["", *(f"{n}-" for n in NAMES)], ["", *(f"+{n}" for n in NAMES)]
    models = {
        left + name + right: random.integers(30, size=2).tolist()
        for left, name, right in itertools.product(lefts, NAMES, rights)
        if random.random() < 0.3 or not left + right
    }
    tying = Tying.from_state(tying_from_list(units, models).to_state())
    for left, unit, right in itertools.product(range(EDGE + 1), range(EDGE), range(EDGE + 1)):
        before, name, after = [*lefts[1:], ""][left], NAMES[unit], [*rights[1:], ""][right]
        forms = before + name + after, before + name, name + after, name
        expected = next(models[form] for form in forms if form in models)
        assert [senone(tying, 2 * unit + k, left, right) for k in range(2)] == expected


@pytest.mark.parametrize(
    ("models", "cause"),
    [
        ({"x-a": [0]}, "does not exist"),
        ({"a": [0, 1]}, "needs 1"),
        ({"a": [0]}, "no model of `sil`"),
    ],
)
def test_a_faulty_list_is_refused(models, cause):
    with pytest.raises(SenoneError, match=cause):
        tying_from_list(UNITS, models)


def test_transitions_are_relative_counts_with_a_floor_per_leaf_or_pooled():
    hmms = HMMS.retied(tying_from_list(UNITS, dict.fromkeys(NAMES, (0,)) | {"s-a": (1,)}))
    rows = EDGE + hmms.tying.leaves([1, 1, 2], [(3, 0, 0), (0, 0, 0), (0, 0, 0)])
    counts = np.zeros_like(hmms.transitions)
    counts[rows] = [30, 10], [0, 60], [1, 0]
    expected = [[0.75, 0.25], [0.01, 0.99], hmms.transitions[rows[2]]]
    np.testing.assert_allclose(hmms.reestimated(counts).transitions[rows], expected)
    pooled = hmms.reestimated(counts, per_leaf=False).transitions[rows[:2]]
    np.testing.assert_allclose(pooled, [[0.3, 0.7]] * 2)


@pytest.mark.parametrize("states", [1, 2, 3, 6])
def test_chains_have_the_arcs_that_they_are_asked_for(states):
    plain, full = left_to_right(states), left_to_right(states, skips=True, loop=True, tee=True)
    np.testing.assert_allclose(np.append(plain.sum(axis=1), full.sum(axis=1)), 1)
    assert (fewest_frames(plain), fewest_frames(full)) == (states, states // 2 + 1)
    assert plain[0, -1] == 0 < min(full[0, -1], full[-1, 0])


@pytest.mark.parametrize("rows", [[[1, 0], [1, 0]], [[1, 0], [0, 0]], [[1, -1], [1, 1]], [[1]]])
def test_an_unusable_topology_is_refused(rows):
    with pytest.raises(ValueError, match=r"must|needs|no path"):
        checked_topology(rows)
