"""From states' names to the classes that LDA separates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from senone.align.alignment import POSITION_NAMES, StateName
from senone.arrays import I32
from senone.errors import SenoneError
from senone.files import PathLike, read_text
from senone.hmm.hmmset import HmmSet


@dataclass(frozen=True, eq=False)
class Classes:
    names: list[str]
    of_states: I32
    """For each state that was asked about, its class; -1 leaves its frames out"""


def tied_states(states: Sequence[StateName], hmms: HmmSet) -> Classes:
    """The senones that this model's trees give them, whatever model they came from."""
    index = hmms.index | {"": len(hmms.units)}
    for name in states:
        strangers = [phone for phone in (name.phone, name.left, name.right) if phone not in index]
        if strangers or not name.phone or name.state >= hmms.units[index[name.phone]].states:
            lacking = (
                f"phone `{strangers[0]}`" if strangers else f"state {name.state} of `{name.phone}`"
            )
            raise SenoneError(
                f"The alignments have the {lacking}, which the model lacks. "
                "Use a model with the same phones and numbers of states, or none."
            )
    leaves = hmms.tying.leaves(
        [hmms.state_starts[index[name.phone]] + name.state for name in states],
        [(index[n.left], index[n.right], POSITION_NAMES.index(n.position)) for n in states],
    )
    owners = np.zeros(hmms.tying.senone_count, np.int64)
    owners[hmms.tying.leaf_senones[::-1]] = hmms.tying.leaf_states[::-1]
    units = hmms.state_units[owners]
    names = [
        f"{hmms.units[unit].name}.{owners[senone] - hmms.state_starts[unit]}.{senone}"
        for senone, unit in enumerate(units)
    ]
    return Classes(names, hmms.tying.leaf_senones[leaves])


def plain_states(states: Sequence[StateName]) -> Classes:
    return _labelled([f"{name.phone}.{name.state}" for name in states])


def phones(states: Sequence[StateName], known: Sequence[str]) -> Classes:
    """`known` phones are classes even if no frame has them."""
    return _labelled([name.phone for name in states], known)


def mapped(states: Sequence[StateName], classes: Mapping[str, str]) -> Classes:
    """By `phone.state` if the map has that, else by phone. Other frames are left out."""
    labels = [classes.get(f"{name.phone}.{name.state}", classes.get(name.phone)) for name in states]
    return _labelled(labels, list(classes.values()))


def _labelled(labels: Sequence[str | None], known: Sequence[str] = ()) -> Classes:
    names = sorted({label for label in (*labels, *known) if label is not None})
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(names)}
    return Classes(names, np.array([numbers.get(label, -1) for label in labels], np.int32))


def read_class_map(path: PathLike) -> dict[str, str]:
    """Lines of a phone, or `phone.state`, and its class."""
    classes: dict[str, str] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        fields = line.split()
        if fields and (len(fields) != 2 or classes.setdefault(*fields) != fields[1]):
            raise SenoneError(
                f"{path}, line {number}: expected a phone that has no class yet, and its class. "
                "Write one such pair on each line."
            )
    return classes
