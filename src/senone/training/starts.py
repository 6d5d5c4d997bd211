"""How a stage gets its first model: flat, or from new decision trees."""

from dataclasses import replace

import numpy as np

from senone.align.batches import AlignedBatch
from senone.arrays import I32, I64, Array, Bool, distinct, sum_rows
from senone.corpus.lexicon import Lexicon
from senone.errors import SenoneError
from senone.features.pipeline import Pipeline
from senone.gmm.mixtures import Mixtures
from senone.gmm.statistics import class_moments, group_by_class
from senone.gmm.update import maximum_likelihood
from senone.hmm.clustering import ContextStatistics, Questions, grow_trees, similar_units
from senone.hmm.hmmset import HmmSet
from senone.hmm.topology import Unit
from senone.hmm.tying import Tying, question_width
from senone.model.acoustic import AcousticModel
from senone.model.vocabulary import NOISE, SILENCE, speech_phones
from senone.training.recipe import Recipe
from senone.training.trainer import Trainer


def untrained_model(recipe: Recipe, pipeline: Pipeline, lexicon: Lexicon) -> AcousticModel:
    """Monophones with standard normal densities."""
    names = [SILENCE, NOISE, *speech_phones(lexicon)]
    if strangers := recipe.units.keys() - {"default", *names}:
        raise SenoneError(
            f"The recipe gives a shape to the unit `{min(strangers)}`, which the lexicon lacks. "
            "Correct its name, or remove it from `[units]`."
        )
    shapes = [recipe.shape_of(name) for name in names]
    topologies = [shape.topology() for shape in shapes]
    units = [
        Unit(name, len(topology) - 1, shape.transparent)
        for name, shape, topology in zip(names, shapes, topologies, strict=True)
    ]
    # Spoken noise has no inner structure to learn, so its states share one senone.
    has_own = [k == 0 or unit.name != NOISE for unit in units for k in range(unit.states)]
    tying = Tying.without_context(np.cumsum(has_own) - 1, len(units))
    tying = replace(tying, cross_word=recipe.cross_word)
    shape = tying.senone_count, pipeline.dimension
    hmms = HmmSet.from_topologies(units, topologies, tying)
    mixtures = Mixtures.single(np.zeros(shape), np.ones(shape))
    return AcousticModel(pipeline, hmms, mixtures, lexicon, SILENCE, NOISE)


def _flat_mixtures(trainer: Trainer, senones: int) -> Mixtures:
    variance = np.maximum(trainer.variance, trainer.variance_floor)
    return Mixtures.single(np.tile(trainer.mean, (senones, 1)), np.tile(variance, (senones, 1)))


def start_flat(trainer: Trainer) -> None:
    """Give every state the mean and variance of all the data."""
    mixtures = _flat_mixtures(trainer, trainer.model.mixtures.senone_count)
    trainer.model = replace(trainer.model, mixtures=mixtures)


def units_in_context(model: AcousticModel) -> Bool:
    """The units that trees may split: all but silence, noise and transparent ones."""
    fillers = model.silence, model.noise
    return np.array([not (unit.name in fillers or unit.transparent) for unit in model.hmms.units])


def start_from_trees(trainer: Trainer, senones: int) -> None:
    """Tie states anew, one Gaussian each, from an alignment whose graphs kept every context."""
    model, stage = trainer.model, trainer.stage
    statistics = _context_statistics(trainer)
    if stage.questions is None:
        lefts, rights = similar_units(model.hmms, statistics, model.hmms.index[model.silence])
    else:
        lefts = rights = [_units_named(model, phones) for phones in stage.questions]
    tying = grow_trees(
        model.hmms,
        statistics,
        Questions.about(lefts, rights, len(model.hmms.units), stage.word_position),
        in_context=units_in_context(model),
        senones=senones,
        least_count=stage.least_leaf_frames,
        least_gain=stage.least_gain,
    )
    owners = tying.leaf_senones[tying.leaves(statistics.unit_states, statistics.contexts)]
    mixtures, _ = maximum_likelihood(
        _flat_mixtures(trainer, tying.senone_count),
        sum_rows(statistics.moments, owners, tying.senone_count),
        trainer.update_options,
    )
    trainer.retie(replace(model, hmms=model.hmms.retied(tying), mixtures=mixtures))


def _units_named(model: AcousticModel, phones: list[str]) -> list[int]:
    index = model.hmms.index | {SILENCE.upper(): model.hmms.index[model.silence]}
    if strangers := [phone for phone in phones if phone not in index]:
        raise SenoneError(
            f"The recipe's question {phones} names `{strangers[0]}`, which the lexicon lacks. "
            "Correct it, or remove it from `questions`."
        )
    units = [index[phone] for phone in phones]
    return [*units, len(model.hmms.units)] if index[model.silence] in units else units


def _context_statistics(trainer: Trainer) -> ContextStatistics:
    hmms, workers = trainer.model.hmms, trainer.workers
    shape = (int(hmms.state_starts[-1]), *[question_width(len(hmms.units))] * 3)

    def visited_contexts(part: AlignedBatch) -> tuple[Array, I64]:
        """The states that hold frames, and each one's unit state and context as one number."""
        graph = part.batch.graph
        states = np.flatnonzero(np.bincount(part.states))
        contexts = graph.units.contexts[graph.nodes_of(states)].clip(0)
        unit_states = hmms.tying.leaf_states[graph.leaves[states]]
        return states, np.ravel_multi_index((unit_states, *contexts.T), shape)

    visits = list(workers.map(visited_contexts, trainer.aligned))
    seen = distinct(np.concatenate([keys for _, keys in visits]))
    seen = distinct(np.concatenate(workers.ranks.gather(seen)))

    def classes_of(index: int) -> I32:
        states, keys = visits[index]
        classes = np.zeros(len(trainer.batches[index].graph.leaves), np.int32)
        classes[states] = np.searchsorted(seen, keys)
        return classes

    labels = workers.map(lambda i: trainer.aligned[i].labels(classes_of(i)), range(len(visits)))
    grouped = group_by_class(list(labels), len(seen))
    unit_states, *contexts = np.unravel_index(seen, shape)
    return ContextStatistics(
        unit_states.astype(np.int32),
        np.column_stack(contexts).astype(np.int32),
        class_moments(trainer.frames, grouped, workers),
        trainer.variance_floor,
    )
