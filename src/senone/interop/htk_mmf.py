"""Monophones as an HTK text MMF, for features that the model's pipeline has already made."""

from collections.abc import Iterator

import numpy as np

from senone.arrays import Array
from senone.corpus.htk_text import htk_string
from senone.errors import SenoneError
from senone.files import PathLike, write_text
from senone.model.acoustic import AcousticModel


def write_monophone_mmf(model: AcousticModel, path: PathLike) -> None:
    """Each senone is a state macro, so shared ones stay shared. The feature kind is USER."""
    if model.hmms.context_dependent.any():
        raise SenoneError(f"{path}: only monophones can be written. Train with `--until mono`.")
    write_text(path, "\n".join(_lines(model)) + "\n")


def _lines(model: AcousticModel) -> Iterator[str]:
    hmms, mixtures, dimension = model.hmms, model.mixtures, model.mixtures.dimension
    yield f"~o <STREAMINFO> 1 {dimension} <VECSIZE> {dimension} <NULLD> <USER> <DIAGC>"
    for senone, count in enumerate(np.diff(mixtures.starts)):
        yield f'~s "s{senone}"\n<NUMMIXES> {count}'
        for number in range(count):
            g = mixtures.starts[senone] + number
            yield f"<MIXTURE> {number + 1} {mixtures.weights[g]:.8e}"
            yield f"<MEAN> {dimension}\n{_numbers(mixtures.means[g])}"
            yield f"<VARIANCE> {dimension}\n{_numbers(mixtures.variances[g])}"
    senones = hmms.tying.leaf_senones[~hmms.tying.trees.roots]
    for u, (unit, topology) in enumerate(zip(hmms.units, hmms.topologies(), strict=True)):
        yield f"~h {htk_string(unit.name, quoted=True)}\n<BEGINHMM>\n<NUMSTATES> {unit.states + 2}"
        for k in range(unit.states):
            yield f'<STATE> {k + 2} ~s "s{senones[hmms.state_starts[u] + k]}"'
        # HTK also has a column for the entry and a row for the exit.
        yield f"<TRANSP> {unit.states + 2}"
        yield from map(_numbers, np.pad(topology, ((0, 1), (1, 0))))
        yield "<ENDHMM>"


def _numbers(values: Array) -> str:
    return " ".join(f"{value:.8e}" for value in values.tolist())
