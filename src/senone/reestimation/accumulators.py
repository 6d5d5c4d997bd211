"""All that one pass over some data yields: addable, savable, and tied to the model that made it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

import numpy as np

from senone.archive import MALFORMED, Format, fingerprint
from senone.arrays import F64, I64, Array, distinct, ranges
from senone.errors import SenoneError, UsageError
from senone.files import PathLike
from senone.hmm.graph import ANY
from senone.hmm.hmmset import HmmSet
from senone.hmm.tying import question_width
from senone.model.acoustic import AcousticModel

ACCUMULATORS_FORMAT = Format("statistics", version=1)

_DIFFERENCES = {
    "features": "another front end or other feature steps",
    "structure": "a model with other units, tied states or mixture sizes",
    "parameters": "a model with these states but other parameters",
}


class ModelCounts(NamedTuple):
    """How often each model was seen. A model is a unit in its context, if that matters to it."""

    keys: I64
    """[models], sorted: each one's unit, left, right and position as one number"""
    counts: F64

    @classmethod
    def of(cls, hmms: HmmSet, units: Array, contexts: Array, counts: F64) -> "ModelCounts":
        """From [n] visits to `units` in their [n, 3] `contexts`."""
        contexts = np.where(hmms.context_dependent[units, None], contexts, ANY)
        keys = np.ravel_multi_index((units, *(contexts - ANY).T), _key_shape(hmms))
        return cls.joined([cls(np.asarray(keys, np.int64), counts)])

    @classmethod
    def joined(cls, parts: Sequence["ModelCounts"]) -> "ModelCounts":
        keys, counts = map(np.concatenate, zip(*parts, strict=True))
        seen = distinct(keys)
        return cls(seen, np.bincount(np.searchsorted(seen, keys), counts).astype(np.float64))

    def models(self, hmms: HmmSet) -> tuple[Array, Array]:
        """[models] units, and their [models, 3] contexts."""
        units, *contexts = np.unravel_index(self.keys, _key_shape(hmms))
        return units, np.column_stack(contexts) + ANY

    def leaves(self, hmms: HmmSet) -> tuple[I64, Array]:
        """For every state of every model, in order: the model, and the leaf."""
        units, contexts = self.models(hmms)
        sizes = np.diff(hmms.state_starts)[units]
        owners = np.repeat(np.arange(len(units)), sizes)
        return owners, hmms.tying.leaves(ranges(hmms.state_starts[units], sizes), contexts[owners])

    def by_leaf_and_senone(self, hmms: HmmSet) -> tuple[Array, Array]:
        """For each, the summed counts of the models that use it."""
        tying, (owners, leaves) = hmms.tying, self.leaves(hmms)
        uses = distinct(owners * tying.senone_count + tying.leaf_senones[leaves])
        users, senones = np.divmod(uses, tying.senone_count)
        return (
            np.bincount(leaves, self.counts[owners], len(tying.leaf_senones)),
            np.bincount(senones, self.counts[users], tying.senone_count),
        )


def _key_shape(hmms: HmmSet) -> tuple[int, ...]:
    return (question_width(len(hmms.units)) - ANY,) * 4


@dataclass(frozen=True, eq=False)
class Accumulators:
    moments: F64
    """[gaussians, 1 + 2 * dimension]"""
    unadapted: F64 | None
    """The same for the first-pass mixtures, on features that are not adapted to the speaker"""
    transitions: F64
    """In the shape of the model's"""
    models: ModelCounts
    log_likelihood: float
    """Of the frames given their senones, summed"""
    hours: float
    utterances: list[str]
    """Their ids"""

    def __add__(self, other: "Accumulators") -> "Accumulators":
        ours, theirs = self.unadapted, other.unadapted
        return Accumulators(
            self.moments + other.moments,
            None if ours is None or theirs is None else ours + theirs,
            self.transitions + other.transitions,
            ModelCounts.joined([self.models, other.models]),
            self.log_likelihood + other.log_likelihood,
            self.hours + other.hours,
            self.utterances + other.utterances,
        )

    @property
    def frames(self) -> float:
        return float(self.moments[:, 0].sum())


def save_accumulators(accumulators: Accumulators, model: AcousticModel, path: PathLike) -> None:
    """`model` is the one that they were gathered with."""
    state = {field.name: getattr(accumulators, field.name) for field in fields(accumulators)}
    ACCUMULATORS_FORMAT.save(path, state | {"made_with": _fingerprints(model)})


def load_accumulators(paths: Sequence[PathLike], model: AcousticModel) -> Accumulators:
    """The sum of one or more files, each of which must have been gathered with `model`."""
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise UsageError("A file of accumulators is named twice. Name each once.")
    expected = _fingerprints(model)
    parts = (_load(path, model, expected) for path in paths)
    return sum(parts, next(parts))


def _load(path: PathLike, model: AcousticModel, expected: dict[str, str]) -> Accumulators:
    state = ACCUMULATORS_FORMAT.load(path)
    try:
        made_with = state.pop("made_with")
        for part, difference in _DIFFERENCES.items():
            if made_with[part] != expected[part]:
                raise SenoneError(
                    f"{path}: these accumulators were gathered with {difference}. Use them with "
                    "the model that --dumpacc was given as its input, or gather them again."
                )
        state["models"] = ModelCounts(*state["models"])
        accumulators = Accumulators(**state)
        _check(accumulators, model)
    except MALFORMED as error:
        raise ACCUMULATORS_FORMAT.damaged(path, error) from None
    return accumulators


def _check(accumulators: Accumulators, model: AcousticModel) -> None:
    """Raise ValueError for anything that the unchecked kernels would trip over."""
    width, hmms = 1 + 2 * model.mixtures.dimension, model.hmms
    units, contexts = accumulators.models.models(hmms)
    expected = [
        (accumulators.moments, (model.mixtures.gaussian_count, width)),
        (accumulators.transitions, hmms.transitions.shape),
        (accumulators.models.counts, units.shape),
    ]
    if model.unadapted:
        expected.append((np.asarray(accumulators.unadapted), (len(model.unadapted.weights), width)))
    if not (
        all(array.shape == shape and np.isfinite(array).all() for array, shape in expected)
        and units.max() < len(hmms.units)
        and contexts.max() < question_width(len(hmms.units))
    ):
        raise ValueError("its arrays do not fit the model")


def _fingerprints(model: AcousticModel) -> dict[str, str]:
    """The lexicon and the occupancies are left out: statistics do not depend on them."""
    both = [m for m in (model.mixtures, model.unadapted) if m]
    structure = model.hmms.to_state()
    transitions, _ = structure.pop("transitions"), structure.pop("transition_counts")
    return {
        "features": fingerprint(model.pipeline.to_state()),
        "structure": fingerprint(structure | {"starts": [m.starts for m in both]}),
        "parameters": fingerprint(
            {"arcs": transitions, "mixtures": [[m.weights, m.means, m.variances] for m in both]}
        ),
    }
