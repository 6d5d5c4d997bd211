"""A model of spoken noise for corpora that hold too little of it to train one."""

from dataclasses import replace

import numpy as np

from senone.arrays import offsets_of
from senone.gmm.growth import pooled
from senone.gmm.mixtures import Mixtures
from senone.model.acoustic import AcousticModel
from senone.training.starts import units_in_context

_ENOUGH_FRAMES = 2000


def with_general_noise(model: AcousticModel) -> AcousticModel:
    """If spoken noise was rare, model it as any speech: a Gaussian for each state of each phone.

    Otherwise an unknown word would later lose its frames to silence and to its neighbours.
    """
    hmms, mixtures = model.hmms, model.mixtures
    noise = hmms.senones_of(hmms.index[model.noise])
    if mixtures.senone_occupancies[noise].sum() >= _ENOUGH_FRAMES:
        return model
    senone_states = np.zeros(mixtures.senone_count, np.int64)
    senone_states[hmms.tying.leaf_senones] = hmms.tying.leaf_states
    states = senone_states[mixtures.owners]
    speech = np.flatnonzero(
        units_in_context(model)[hmms.state_units[states]] & (mixtures.occupancies > 0)
    )
    if not len(speech):
        return model
    speech = speech[np.argsort(states[speech], kind="stable")]
    sizes = np.bincount(states[speech])
    by_use = replace(mixtures, weights=mixtures.occupancies)
    general = pooled(by_use.take(speech, offsets_of(sizes[sizes > 0])))

    both = Mixtures(
        mixtures.starts,
        np.append(mixtures.weights, general.occupancies),
        np.vstack([mixtures.means, general.means]),
        np.vstack([mixtures.variances, general.variances]),
        np.append(mixtures.occupancies, np.zeros(general.gaussian_count)),
    )
    members = np.split(np.arange(mixtures.gaussian_count), mixtures.starts[1:-1])
    for senone in noise:
        members[senone] = mixtures.gaussian_count + np.arange(general.gaussian_count)
    mixtures = both.take(np.concatenate(members), offsets_of(list(map(len, members))))
    return replace(model, mixtures=mixtures)
