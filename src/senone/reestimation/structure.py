"""Putting parameters on another model's states, and several sets of them in one model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from senone.archive import fingerprint
from senone.arrays import I64, Array, offsets_of, ranges
from senone.errors import SenoneError, UsageError
from senone.features.pipeline import Pipeline
from senone.features.steps import Step
from senone.files import PathLike
from senone.gmm.mixtures import Mixtures
from senone.hmm.hmmset import HmmSet
from senone.hmm.tying import POSITIONS
from senone.model.acoustic import AcousticModel, ParameterSet, load_model, save_model
from senone.reestimation.tables import with_statfile

ModelLike = AcousticModel | PathLike


def as_model(model: ModelLike) -> AcousticModel:
    """A model of one parameter set, which is all that can be changed at a time."""
    loaded = model if isinstance(model, AcousticModel) else load_model(model)
    if loaded.parameter_sets:
        raise SenoneError(
            f"{'The model' if loaded is model else model}: holds several parameter sets. "
            "Work on the models that it was made from, and combine them again."
        )
    return loaded


def starting_model(
    model: ModelLike,
    basename: ModelLike | None = None,
    statfile: PathLike | None = None,
    steps: Sequence[Step] | None = None,
) -> AcousticModel:
    """The model on the states of `basename`, with other occupancies and feature steps if given."""
    start = as_model(model)
    if basename is not None:
        base = basename if isinstance(basename, AcousticModel) else load_model(basename)
        start = on_states_of(start, base.hmms)
    if steps is not None:
        pipeline = Pipeline(start.pipeline.front_end, tuple(steps))
        if pipeline.dimension != start.mixtures.dimension:
            raise UsageError(
                f"The feature steps give {pipeline.dimension} dimensions, and the model has "
                f"{start.mixtures.dimension}. They replace all of its own steps; list them all."
            )
        start = replace(start, pipeline=pipeline)
    return with_statfile(start, statfile)


def on_states_of(model: AcousticModel, base: HmmSet) -> AcousticModel:
    """With `base`'s units, trees and state numbers.

    Each state takes the parameters that `model` has for most of that state's contexts.
    """
    own = model.hmms
    shapes = [{(unit.name, unit.states) for unit in hmms.units} for hmms in (own, base)]
    if odd := sorted(shapes[0] ^ shapes[1]):
        raise SenoneError(
            f"Only one of the model and the base has a unit `{odd[0][0]}` of {odd[0][1]} state(s). "
            "Give a base with the same units."
        )
    if _same_states(own, base):
        return model
    units = np.array([*(own.index[unit.name] for unit in base.units), len(own.units)])
    base_leaves, own_leaves, contexts = _corresponding_leaves(own, base, units)
    leaves = _likeliest(base_leaves, own_leaves, contexts, len(base.tying.leaf_senones))
    senones = _likeliest(
        base.tying.leaf_senones[base_leaves],
        own.tying.leaf_senones[own_leaves],
        contexts,
        base.tying.senone_count,
    )
    rows = np.append(units[:-1], len(own.units) + leaves)
    counts = own.transition_counts[rows] / np.bincount(rows)[rows, None]
    return replace(
        model,
        hmms=replace(base, transitions=own.transitions[rows], transition_counts=counts),
        mixtures=_copies(model.mixtures, senones),
        unadapted=model.unadapted and _copies(model.unadapted, senones),
    )


def _corresponding_leaves(own: HmmSet, base: HmmSet, units: Array) -> tuple[Array, Array, Array]:
    """Each pair of a leaf of `base` and one of `own` that share contexts, and how many they share.

    `units` gives `own`'s number for each of `base`'s units, and for the edge.
    """
    contexts = np.indices((len(units), len(units), POSITIONS)).reshape(3, -1).T
    own_contexts = np.column_stack([units[contexts[:, :2]], contexts[:, 2]])
    width, pairs, counts = len(own.tying.leaf_senones), [], []
    for state, unit in enumerate(base.state_units):
        own_state = own.state_starts[units[unit]] + state - base.state_starts[unit]
        plain = base.tying.trees.roots[state] < 0 and own.tying.trees.roots[own_state] < 0
        n = 1 if plain else len(contexts)
        theirs = base.tying.leaves(np.full(n, state), contexts[:n]).astype(np.int64)
        ours = own.tying.leaves(np.full(n, own_state), own_contexts[:n])
        found, times = np.unique(theirs * width + ours, return_counts=True)
        pairs.append(found)
        counts.append(times / n)
    return *np.divmod(np.concatenate(pairs), width), np.concatenate(counts)


def _likeliest(targets: Array, sources: Array, votes: Array, count: int) -> I64:
    """For each of `count` targets, the source with most votes."""
    pairs, which = np.unique(np.column_stack([targets, sources]), axis=0, return_inverse=True)
    rising = pairs[np.argsort(np.bincount(which.ravel(), votes), kind="stable")]
    best = dict(rising.tolist())
    return np.array([best.get(target, 0) for target in range(count)], np.int64)


def _copies(mixtures: Mixtures, senones: I64) -> Mixtures:
    """The mixtures of `senones`. Copies of one share its occupancy."""
    sizes = np.diff(mixtures.starts)[senones]
    taken = mixtures.take(ranges(mixtures.starts[senones], sizes), offsets_of(sizes))
    copies = np.repeat(np.bincount(senones)[senones], sizes)
    return replace(taken, occupancies=taken.occupancies / copies)


def _same_states(one: HmmSet, other: HmmSet) -> bool:
    prints = {fingerprint(hmms.tying.to_state()) for hmms in (one, other)}
    return one.units == other.units and len(prints) == 1


def combine(models: Mapping[str, ModelLike], *, output: PathLike | None = None) -> AcousticModel:
    """One model with each of these as a named parameter set, to be chosen per speaker.

    The transitions and the lexicon are the first's.
    """
    if len(models) < 2:
        raise UsageError("Give two or more models to combine.")
    loaded = {name: as_model(model) for name, model in models.items()}
    first_name, first = next(iter(loaded.items()))
    for name, model in loaded.items():
        if model.pipeline != first.pipeline:
            raise SenoneError(
                f"`{name}` and `{first_name}` have different features, so their likelihoods "
                "cannot be compared. Adapt or re-estimate both from one model."
            )
        if not _same_states(model.hmms, first.hmms):
            raise SenoneError(
                f"`{name}` and `{first_name}` have different units or tied states. Adapt both "
                "from one model, or re-estimate one with the other as --basename."
            )
    sets = tuple(ParameterSet(name, m.mixtures, m.unadapted) for name, m in loaded.items())
    combined = replace(first, parameter_sets=sets)
    if output is not None:
        save_model(combined, output)
    return combined
