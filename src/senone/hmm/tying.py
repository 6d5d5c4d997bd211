"""Which senone a state of a unit uses in a given context.

Every kind of tying is held as decision trees, one per state of each unit; an explicit list is
compiled into trees. A context is the unit on the left, the unit on the right, and the position in
the word. The number of units stands for "no unit": the edge of the utterance or, with
word-internal context, of the word.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from senone.archive import State
from senone.arrays import I32, Array, Bool
from senone.jit import helper, kernel

LEFT, RIGHT, POSITION = range(3)
"""The columns of a context."""

INSIDE, BEGIN, END, SINGLE = range(4)
"""Positions in a word: 1 for its first unit, plus 2 for its last."""
POSITIONS = 4


class Trees(NamedTuple):
    """A reference is a node's index or, if negative, `~leaf`. A child follows its parent."""

    roots: I32
    """[unit states], references"""
    nodes: I32
    """[nodes, 4]: the column asked about, the question, the references for no and for yes"""
    questions: Bool
    """[questions, max(units + 1, POSITIONS)], the values that answer yes"""


@dataclass(frozen=True, eq=False)
class Tying:
    """A leaf belongs to one state of one unit. Any leaves may share a senone."""

    trees: Trees
    leaf_senones: I32
    """[leaves]"""
    leaf_states: I32
    """[leaves], the unit state (counted through all units) whose tree holds the leaf"""
    cross_word: bool = True

    @classmethod
    def without_context(cls, senones: ArrayLike, unit_count: int) -> Self:
        """Monophones: `senones` names one for each unit state."""
        builder = TreeBuilder(unit_count)
        roots = [builder.leaf(state, senone) for state, senone in enumerate(np.ravel(senones))]
        return cls(*builder.finish(roots))

    @property
    def senone_count(self) -> int:
        return int(self.leaf_senones.max()) + 1

    def leaves(self, unit_states: ArrayLike, contexts: ArrayLike) -> I32:
        """The leaf for each of [n] unit states in its [n, 3] context."""
        unit_states = np.ascontiguousarray(unit_states, np.int32)
        found = np.empty_like(unit_states)
        _find_leaves(self.trees, unit_states, np.ascontiguousarray(contexts, np.int32), found)
        return found

    def to_state(self) -> State:
        return self.trees._asdict() | {
            "leaf_senones": self.leaf_senones,
            "leaf_states": self.leaf_states,
            "cross_word": self.cross_word,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild, raising ValueError for anything that the unchecked kernels would trip over."""
        roots, nodes, senones, states = (
            state[name].astype(np.int32)
            for name in ("roots", "nodes", "leaf_senones", "leaf_states")
        )
        questions = state["questions"].astype(np.bool_)
        children = nodes[:, 2:]
        if not (
            nodes.shape[1] == 4
            and _within(nodes[:, 0], 0, 3)
            and _within(nodes[:, 1], 0, len(questions))
            and _within(np.append(roots, children), -len(senones), len(nodes))
            and ((children < 0) | (children > np.arange(len(nodes))[:, None])).all()
            and _within(states, 0, len(roots))
            and senones.shape == states.shape
            and senones.min() >= 0
        ):
            raise ValueError("the decision trees are inconsistent")
        return cls(Trees(roots, nodes, questions), senones, states, bool(state["cross_word"]))


def _within(values: Array, low: int, stop: int) -> bool:
    return bool(((values >= low) & (values < stop)).all())


def question_width(unit_count: int) -> int:
    return max(unit_count + 1, POSITIONS)


class TreeBuilder:
    """Collects leaves and nodes, children before their parents."""

    def __init__(self, unit_count: int) -> None:
        self._width = question_width(unit_count)
        self._questions: dict[tuple[int, ...], int] = {}
        self._nodes: list[tuple[int, int, int, int]] = []
        self._senones: list[int] = []
        self._states: list[int] = []

    def leaf(self, unit_state: int, senone: int) -> int:
        self._senones.append(senone)
        self._states.append(unit_state)
        return ~(len(self._senones) - 1)

    def node(self, column: int, yes_values: ArrayLike, no: int, yes: int) -> int:
        values = tuple(np.ravel(yes_values).tolist())
        question = self._questions.setdefault(values, len(self._questions))
        self._nodes.append((column, question, no, yes))
        return len(self._nodes) - 1

    def finish(self, roots: list[int]) -> tuple[Trees, I32, I32]:
        """The first three fields of a `Tying`."""

        def parents_first(references: Array) -> Array:
            return np.where(references < 0, references, len(self._nodes) - 1 - references)

        nodes = np.array(self._nodes[::-1], np.int32).reshape(-1, 4)
        nodes[:, 2:] = parents_first(nodes[:, 2:])
        questions = np.zeros((len(self._questions), self._width), np.bool_)
        for values, question in self._questions.items():
            questions[question, list(values)] = True
        trees = Trees(parents_first(np.array(roots, np.int32)), nodes, questions)
        return trees, np.array(self._senones, np.int32), np.array(self._states, np.int32)


@helper
def find_leaf(trees: Trees, unit_state: int, left: int, right: int, position: int) -> int:
    at = trees.roots[unit_state]
    while at >= 0:
        column = trees.nodes[at, 0]
        value = left if column == LEFT else right if column == RIGHT else position
        at = trees.nodes[at, 2 + trees.questions[trees.nodes[at, 1], value]]
    return ~at


@kernel
def _find_leaves(trees: Trees, unit_states: I32, contexts: I32, found: I32) -> None:
    for i in range(len(unit_states)):
        left, right, position = contexts[i, LEFT], contexts[i, RIGHT], contexts[i, POSITION]
        found[i] = find_leaf(trees, unit_states[i], left, right, position)
