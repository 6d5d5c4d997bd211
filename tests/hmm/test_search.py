"""The graphs and the search, against plain enumeration of every path."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from senone.arrays import offsets_of
from senone.gmm.scoring import ready_scores
from senone.hmm import search as search_module
from senone.hmm.graph import Pronunciations, Slots, build_unit_graph
from senone.hmm.hmmset import HmmSet
from senone.hmm.search import SearchOptions, search
from senone.hmm.stategraph import StateGraph
from senone.hmm.topology import Unit, fewest_frames, left_to_right
from senone.hmm.tying import TreeBuilder, Tying

UNITS, SENONES, FRAMES = 4, 9, 6
EXACT = SearchOptions(viterbi=False, beam=np.inf, least_posterior=0)


def random_hmms(random):
    """Skips, backward arcs, tees, transparent units, random trees, and transitions per leaf."""
    topologies = []
    while len(topologies) < UNITS:
        size = random.integers(2, 5)
        matrix = (random.random((size, size)) < 0.55).astype(float)
        if matrix.any(axis=1).all() and fewest_frames(matrix):
            topologies.append(matrix)
    units = [Unit(str(u), len(t) - 1, random.random() < 0.3) for u, t in enumerate(topologies)]
    builder = TreeBuilder(UNITS)

    def tree(state, depth):
        if depth == 0:
            return builder.leaf(state, random.integers(SENONES))
        values = np.flatnonzero(random.random(UNITS + 1) < 0.5)
        return builder.node(random.integers(3), values, *(tree(state, depth - 1) for _ in "ny"))

    depths = [depth for unit in units for depth in [random.choice([0, 2, 3])] * unit.states]
    roots = [tree(state, depth) for state, depth in enumerate(depths)]
    tying = Tying(*builder.finish(roots), cross_word=random.random() < 0.7)
    hmms = HmmSet.from_topologies(units, topologies, tying)
    rows = hmms.transitions * random.uniform(0.2, 1, hmms.transitions.shape)
    return replace(hmms, transitions=rows / rows.sum(axis=1, keepdims=True))


def random_transcript(random):
    """Each slot as (alternatives with weights, the chance that it is spoken)."""

    def alternative():
        return random.integers(UNITS, size=random.integers(1, 3)).tolist(), -random.random()

    return [
        ([alternative() for _ in range(random.integers(1, 3))], random.choice([1, 0.3]))
        for _ in range(random.integers(1, 4))
    ]


def graph_of(hmms, transcripts):
    slots = [slot for transcript in transcripts for slot in transcript]
    variants = [variant for alternatives, _ in slots for variant in alternatives]
    table = Pronunciations(
        offsets_of([len(alternatives) for alternatives, _ in slots]),
        offsets_of([len(units) for units, _ in variants]),
        np.concatenate([units for units, _ in variants]),
        np.array([weight for _, weight in variants]),
    )
    taken = np.array([chance for _, chance in slots], float)
    with np.errstate(divide="ignore"):
        logs = np.log(taken), np.log1p(-taken)
    rows = Slots(offsets_of(list(map(len, transcripts))), np.arange(len(slots)), *logs)
    return StateGraph.of(build_unit_graph(hmms, table, rows), hmms)


def run(hmms, transcripts, scores, options):
    """`scores` has equally many frames for each transcript."""
    graph = graph_of(hmms, transcripts)
    arcs = graph.weighted(hmms)
    bounds = np.arange(len(transcripts) + 1) * (len(scores) // len(transcripts))
    spans = np.column_stack([bounds[:-1], bounds[1:]])
    found = search(arcs, ready_scores(scores.shape[1]), scores, spans, options)
    posteriors = np.zeros(scores.shape)
    np.add.at(posteriors, (found.rows, arcs.senones[found.states]), found.weights)
    return found, posteriors, graph.transition_counts(hmms, arcs, found.arc_counts)


def unit_sequences(hmms, transcript):
    """Each reading of the transcript, as its weight and its units with their contexts."""
    choices = [
        [(units, weight + np.log(chance)) for units, weight in alternatives]
        + ([([], np.log(1 - chance))] if chance < 1 else [])
        for alternatives, chance in transcript
    ]
    for reading in itertools.product(*choices):
        flat = [
            (unit, word, (k == 0) + 2 * (k == len(units) - 1))
            for word, (units, _) in enumerate(reading)
            for k, unit in enumerate(units)
        ]

        def neighbour(others, word):
            visible = (u for u, w, _ in others if hmms.tying.cross_word or w == word)
            return next((u for u in visible if not hmms.units[u].transparent), UNITS)

        yield (
            sum(weight for _, weight in reading),
            [
                (unit, (neighbour(flat[:i][::-1], word), neighbour(flat[i + 1 :], word), position))
                for i, (unit, word, position) in enumerate(flat)
            ],
        )


def paths(hmms, sequence, row, frames_left):
    """Every way on from a row of the first unit: its senones, and the transitions that it takes."""
    if not sequence:
        yield from [((), ())] * (frames_left == 0)
        return
    unit, context = sequence[0]
    for column in np.flatnonzero(hmms.transitions[row]):
        if column == hmms.units[unit].states:
            here, rest = (), sequence[1:]
            onward = paths(hmms, rest, rest and rest[0][0], frames_left)
        elif frames_left:
            (leaf,) = hmms.tying.leaves([hmms.state_starts[unit] + column], [context])
            here = (hmms.tying.leaf_senones[leaf],)
            onward = paths(hmms, sequence, UNITS + leaf, frames_left - 1)
        else:
            continue
        yield from (((*here, *senones), ((row, column), *arcs)) for senones, arcs in onward)


def enumerated(hmms, transcript, scores):
    for weight, sequence in unit_sequences(hmms, transcript):
        for senones, arcs in paths(hmms, sequence, sequence and sequence[0][0], len(scores)):
            acoustic = scores[np.arange(len(scores)), senones].sum(dtype=float)
            yield weight + acoustic + sum(hmms.log_transitions[arc] for arc in arcs), senones, arcs


@pytest.mark.parametrize("seed", range(40))
def test_both_searches_agree_with_every_path_spelled_out(seed):
    random = np.random.default_rng(seed)
    hmms, transcripts = random_hmms(random), [random_transcript(random) for _ in range(2)]
    scores = random.normal(0, 2, (2 * FRAMES, SENONES)).astype(np.float32)
    summed, posteriors, counts = run(hmms, transcripts, scores, EXACT)
    best, best_path, best_counts = run(hmms, transcripts, scores, EXACT._replace(viterbi=True))

    expected_counts, best_total = np.zeros_like(counts), 0
    for u, transcript in enumerate(transcripts):
        frames = slice(u * FRAMES, (u + 1) * FRAMES)
        everything = list(enumerated(hmms, transcript, scores[frames]))
        totals = [total for total, _, _ in everything] or [-np.inf]
        assert summed.log_likelihoods[u] == pytest.approx(logsumexp(totals), abs=1e-5)
        assert best.log_likelihoods[u] == pytest.approx(max(totals), abs=1e-9)
        expected = np.zeros((FRAMES, SENONES))
        for total, senones, arcs in everything:
            share = np.exp(total - summed.log_likelihoods[u])
            expected[np.arange(FRAMES), senones] += share
            for arc, times in Counter(arcs).items():
                expected_counts[arc] += share * times
        np.testing.assert_allclose(posteriors[frames], expected, atol=1e-5)
        if everything:
            winners = {senones for total, senones, _ in everything if total > max(totals) - 1e-9}
            assert tuple(best_path[frames].argmax(axis=1)) in winners
            best_total += FRAMES
    np.testing.assert_allclose(counts, expected_counts, atol=1e-4)
    assert best_path.sum() == best_counts[UNITS:].sum() == best_total


def chain(states):
    hmms = HmmSet.from_topologies([Unit("a", states)], [left_to_right(states)])
    return hmms, [[([([0], 0.0)], 1)]]


@pytest.mark.parametrize("viterbi", [True, False])
@pytest.mark.parametrize(("penalty", "restarts"), [(1, 0), (10, 1), (40, 2), (5000, 3)])
def test_an_over_pruned_utterance_is_searched_again_up_to_exactly(viterbi, penalty, restarts):
    hmms, transcripts = chain(3)
    scores = np.tile(np.float32([0, -penalty, -penalty]), (20, 1))
    options = EXACT._replace(viterbi=viterbi)
    pruned, posteriors, _ = run(hmms, transcripts, scores, options._replace(beam=10))
    exact, expected, _ = run(hmms, transcripts, scores, options)
    assert pruned.restarts == restarts
    assert pruned.log_likelihoods == pytest.approx(exact.log_likelihoods, abs=1e-2)
    np.testing.assert_allclose(posteriors, expected, atol=1e-2)


def test_a_search_that_outgrows_its_memory_fails_alone(monkeypatch):
    monkeypatch.setattr(search_module, "MOST_CELLS", 100)
    units = [Unit("long", 10), Unit("short", 1)]
    hmms = HmmSet.from_topologies(units, [left_to_right(10), left_to_right(1)])
    transcripts = [[([([unit], 0.0)], 1)] for unit in (1, 0, 1)]
    found, posteriors, _ = run(hmms, transcripts, np.zeros((120, 11), np.float32), EXACT)
    assert np.isfinite(found.log_likelihoods).tolist() == [True, False, True]
    assert posteriors.sum(axis=1).tolist() == [1] * 40 + [0] * 40 + [1] * 40


def test_posteriors_of_each_frame_sum_to_one_when_small_ones_are_dropped():
    hmms, transcripts = chain(20)
    scores = np.random.default_rng(0).normal(size=(8 * 60, 20)).astype(np.float32)
    found, posteriors, _ = run(hmms, transcripts * 8, scores, EXACT._replace(least_posterior=0.01))
    np.testing.assert_allclose(posteriors.sum(axis=1), 1, atol=1e-6)
    assert found.weights.min() > 0.001
    assert len(found.rows) < len(run(hmms, transcripts * 8, scores, EXACT)[0].rows) / 2
