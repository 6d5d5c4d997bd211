"""Tying by an explicit list of models, compiled into trees."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from senone.arrays import Array
from senone.errors import SenoneError
from senone.hmm.topology import Unit
from senone.hmm.tying import LEFT, RIGHT, TreeBuilder, Tying

_NAME = re.compile(r"(?:(.+?)-)?(.+?)(?:\+(.+))?")
_Side = int | slice


def tying_from_list(
    units: Sequence[Unit], models: Mapping[str, Sequence[int]], *, cross_word: bool = True
) -> Tying:
    """`models` gives a senone per state to names like `l-c+r`, `l-c`, `c+r` and `c`.

    A context takes the first of those four forms that is listed, or else the unit's commonest
    senones.
    """
    index = {unit.name: u for u, unit in enumerate(units)}
    listed: dict[int, list[tuple[_Side, _Side, Sequence[int]]]] = defaultdict(list)
    for name, senones in models.items():
        left, u, right = parse_model_name(name, index)
        if len(senones) != units[u].states or min(senones) < 0:
            raise SenoneError(f"The model `{name}` needs {units[u].states} senone numbers.")
        listed[u].append((left, right, senones))

    builder, roots = TreeBuilder(len(units)), list[int]()
    for u, unit in enumerate(units):
        if not listed[u]:
            raise SenoneError(f"The list has no model of `{unit.name}`. Add one.")
        commonest, _ = Counter(tuple(senones) for *_, senones in listed[u]).most_common(1)[0]
        table = np.tile(commonest, (len(units) + 1, len(units) + 1, 1))
        by_detail = sorted(listed[u], key=lambda m: (isinstance(m[0], int), isinstance(m[1], int)))
        for left, right, senones in by_detail:
            table[left, right] = senones
        roots += [_tree(builder, len(roots) + k, table[:, :, k]) for k in range(unit.states)]
    return Tying(*builder.finish(roots), cross_word)


def parse_model_name(name: str, index: Mapping[str, int]) -> tuple[_Side, int, _Side]:
    """The units of `l-c+r`; a side that is not named is a slice of all."""
    match = None if name in index else _NAME.fullmatch(name)
    left, centre, right = match.groups() if match else (None, name, None)
    if centre not in index or not {left, right} <= {None, *index}:
        raise SenoneError(f"The model `{name}` names a unit that does not exist. Correct it.")
    return index.get(left or "", slice(None)), index[centre], index.get(right or "", slice(None))


def _tree(builder: TreeBuilder, unit_state: int, senones: Array) -> int:
    """A tree that reproduces a [left, right] table of senones."""
    leaves = {senone: builder.leaf(unit_state, senone) for senone in np.unique(senones).tolist()}

    def by_right(row: Array) -> int:
        return _switch(builder, RIGHT, row, lambda senone: leaves[int(senone)])

    return _switch(builder, LEFT, senones, by_right)


def _switch(
    builder: TreeBuilder, column: int, outcomes: Array, child: Callable[[Array], int]
) -> int:
    """A balanced tree that sends each value v of a column to `child(outcomes[v])`."""
    distinct, kinds = np.unique(outcomes, axis=0, return_inverse=True)

    def halve(first: int, stop: int) -> int:
        if stop - first == 1:
            return child(distinct[first])
        middle = (first + stop) // 2
        upper = np.flatnonzero((kinds >= middle) & (kinds < stop))
        return builder.node(column, upper, halve(first, middle), halve(middle, stop))

    return halve(0, len(distinct))
