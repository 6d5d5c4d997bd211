"""Tying states by likelihood: phonetic questions found from the data, and trees grown with them."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from senone.arrays import F64, I32, I64, Array, Bool, sum_rows
from senone.hmm.hmmset import HmmSet
from senone.hmm.tying import (
    BEGIN,
    END,
    INSIDE,
    LEFT,
    POSITION,
    RIGHT,
    SINGLE,
    TreeBuilder,
    Tying,
    question_width,
)
from senone.jit import helper, kernel

_POSITION_QUESTIONS = [[INSIDE], [BEGIN], [END], [SINGLE], [BEGIN, SINGLE], [END, SINGLE]]


@dataclass(frozen=True, eq=False)
class ContextStatistics:
    """One row for each unit state and context that was seen."""

    unit_states: I32
    contexts: I32
    """[rows, 3]"""
    moments: F64
    """[rows, 1 + 2 * dimension]"""
    variance_floor: F64


@dataclass(frozen=True, eq=False)
class Questions:
    columns: I64
    """[questions], the part of the context that each asks about"""
    answers: Bool
    """[questions, values]"""

    @classmethod
    def about(
        cls,
        lefts: Sequence[Sequence[int]],
        rights: Sequence[Sequence[int]],
        unit_count: int,
        positions: bool,
    ) -> "Questions":
        """Ask about the given sets of units, about each unit alone, and about word position."""
        alone = [[unit] for unit in range(unit_count + 1)]
        asked = [(LEFT, units) for units in [*lefts, *alone]]
        asked += [(RIGHT, units) for units in [*rights, *alone]]
        asked += [(POSITION, values) for values in _POSITION_QUESTIONS if positions]
        distinct = dict.fromkeys((column, tuple(sorted(values))) for column, values in asked)
        answers = np.zeros((len(distinct), question_width(unit_count)), np.bool_)
        for row, (_, values) in enumerate(distinct):
            answers[row, list(values)] = True
        return cls(np.array([column for column, _ in distinct]), answers)


def similar_units(
    hmms: HmmSet, statistics: ContextStatistics, silence: int
) -> tuple[list[list[int]], list[list[int]]]:
    """Sets of units that sound alike, to ask about on the left and on the right.

    A left neighbour matters by how it ends and a right one by how it begins; both by its middle.
    The edge of an utterance goes with silence, so that it is handled even if it was never seen.
    """
    by_state = sum_rows(statistics.moments, statistics.unit_states, hmms.state_starts[-1])
    firsts, lasts = hmms.state_starts[:-1], hmms.state_starts[1:] - 1

    def sets(states: Array) -> list[list[int]]:
        found = [[silence], *_agglomerate(by_state[states], statistics.variance_floor)]
        return [[*units, len(hmms.units)] if silence in units else units for units in found]

    middles = sets((firsts + lasts) // 2)
    return middles + sets(lasts), middles + sets(firsts)


def _agglomerate(moments: F64, floor: F64) -> list[list[int]]:
    """Each set that `merges` makes, but the last, which holds everything."""
    return [rows for _, rows in merges(moments, floor)][:-1]


def merges(moments: F64, floor: F64) -> Iterator[tuple[float, list[int]]]:
    """Merge the two rows that lose least likelihood, over and over. Yields each loss and set."""
    moments = moments.copy()
    members = {int(row): [int(row)] for row in np.flatnonzero(moments[:, 0] > 0)}
    own = _objectives(moments, floor)
    losses = np.full((len(moments), len(moments)), np.inf)

    def compare(row: int) -> None:
        others = [other for other in members if other != row]
        loss = own[row] + own[others] - _objectives(moments[row] + moments[others], floor)
        losses[row, others] = losses[others, row] = loss

    for row in members:
        compare(row)
    while len(members) > 1:
        kept, gone = divmod(int(losses.argmin()), len(moments))
        moments[kept] += moments[gone]
        loss = float(losses[kept, gone])
        own[kept] += own[gone] - loss
        members[kept] = members[kept] + members.pop(gone)
        losses[gone] = losses[:, gone] = np.inf
        compare(kept)
        yield loss, members[kept]


@dataclass
class _Node:
    unit_state: int
    rows: I64
    question: int = -1
    children: list["_Node"] = field(default_factory=list)


def grow_trees(
    hmms: HmmSet,
    statistics: ContextStatistics,
    questions: Questions,
    *,
    in_context: Bool,
    senones: int,
    least_count: float,
    least_gain: float,
) -> Tying:
    """Split the states of the units marked `in_context`, best split first, into `senones`.

    A split needs `least_count` frames on both sides and `least_gain` nats. Other units keep the
    senones that they have, shared ones included.
    """
    moments = np.ascontiguousarray(statistics.moments)
    sums = np.empty((3 * questions.answers.shape[1] + 3, moments.shape[1]))
    waiting: list[tuple[float, int, int, _Node]] = []

    def consider(node: _Node) -> None:
        gain, node.question = _best_question(
            moments, statistics.contexts, node.rows, questions.columns, questions.answers,
            statistics.variance_floor, float(least_count), sums,
        )  # fmt: skip
        if node.question >= 0 and gain >= least_gain:
            heapq.heappush(waiting, (-gain, node.unit_state, int(node.rows[0]), node))

    splittable = in_context[hmms.state_units]
    roots = [_Node(s, np.flatnonzero(statistics.unit_states == s)) for s in range(len(splittable))]
    old_senones = hmms.tying.leaf_senones[hmms.tying.leaves(range(len(roots)), _nowhere(hmms))]
    for root in roots:
        if splittable[root.unit_state]:
            consider(root)
    count = splittable.sum() + len(set(old_senones[~splittable]))
    while waiting and count < senones:
        node = heapq.heappop(waiting)[-1]
        values = statistics.contexts[node.rows, questions.columns[node.question]]
        yes = questions.answers[node.question][values]
        node.children = [_Node(node.unit_state, node.rows[side]) for side in (~yes, yes)]
        for child in node.children:
            consider(child)
        count += 1

    builder = TreeBuilder(len(hmms.units))
    numbers: dict[tuple[bool, int], int] = {}

    def emit(node: _Node) -> int:
        if node.children:
            no, yes = map(emit, node.children)
            values = np.flatnonzero(questions.answers[node.question])
            return builder.node(questions.columns[node.question], values, no, yes)
        own = splittable[node.unit_state]
        key = own, len(numbers) if own else old_senones[node.unit_state]
        return builder.leaf(node.unit_state, numbers.setdefault(key, len(numbers)))

    return Tying(*builder.finish([emit(root) for root in roots]), hmms.tying.cross_word)


def _nowhere(hmms: HmmSet) -> Array:
    """For each unit state, the context of a unit that stands alone."""
    return np.tile([len(hmms.units), len(hmms.units), SINGLE], (hmms.state_starts[-1], 1))


@helper
def _objective(moments: F64, row: int, floor: F64) -> float:
    """The log-likelihood of a row's frames under their own Gaussian, less a constant per frame."""
    count, dimension = moments[row, 0], len(floor)
    if count <= 0:
        return 0.0
    inverse = 1 / count
    total, product = 0.0, 1.0
    for d in range(dimension):
        mean = moments[row, 1 + d] * inverse
        variance = moments[row, 1 + dimension + d] * inverse - mean * mean
        if variance < floor[d]:
            total += variance / floor[d] - 1
            variance = floor[d]
        product *= variance
        if not 1e-200 < product < 1e200:  # one logarithm serves many dimensions
            total, product = total + math.log(product), 1.0
    return -0.5 * count * (total + math.log(product))


def _objectives(moments: F64, floor: F64) -> F64:
    values = np.empty(len(moments))
    _fill_objectives(moments, floor, values)
    return values


@kernel
def _fill_objectives(moments: F64, floor: F64, values: F64) -> None:
    for row in range(len(moments)):
        values[row] = _objective(moments, row, floor)


@helper
def _add_row(targets: F64, target: int, sources: F64, source: int) -> None:
    for column in range(targets.shape[1]):
        targets[np.uintp(target), column] += sources[np.uintp(source), column]


@kernel
def _best_question(
    moments: F64,
    contexts: I32,
    rows: I64,
    columns: I64,
    answers: Bool,
    floor: F64,
    least_count: float,
    sums: F64,
) -> tuple[float, int]:
    """The gain and index of the question that best splits `rows`; -1 if none may.

    `sums` is working memory: a row per column and value of the context, and three more.
    """
    values, width = answers.shape[1], moments.shape[1]
    whole, no, yes = 3 * values, 3 * values + 1, 3 * values + 2
    for row in range(len(sums)):
        for i in range(width):
            sums[row, i] = 0
    for row in rows:
        _add_row(sums, whole, moments, row)
        for column in range(3):
            _add_row(sums, column * values + contexts[row, column], moments, row)
    unsplit = _objective(sums, whole, floor)
    best_gain, best = 0.0, -1
    for question in range(len(columns)):
        base, count = columns[question] * values, 0.0
        for value in range(values):
            count += sums[base + value, 0] * answers[question, value]
        if min(count, sums[whole, 0] - count) < max(least_count, 1e-3):
            continue
        for i in range(width):
            sums[yes, i] = 0
        for value in range(values):
            if answers[question, value] and sums[base + value, 0] > 0:
                _add_row(sums, yes, sums, base + value)
        for i in range(width):
            sums[no, i] = sums[whole, i] - sums[yes, i]
        gain = _objective(sums, no, floor) + _objective(sums, yes, floor) - unsplit
        # Of questions that split alike, the first wins whatever the rounding. Sets precede units.
        if gain > best_gain + 1e-6:
            best_gain, best = gain, question
    return best_gain, best
