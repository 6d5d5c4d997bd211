"""Whole words as units, and a first model from labelled segments."""

from collections.abc import Iterable

import numpy as np

from senone.arrays import I64, offsets_of, owners_of, ranges
from senone.corpus.lexicon import Lexicon
from senone.corpus.text import is_tag
from senone.gmm.statistics import Labels, group_by_class
from senone.training.starts import start_flat
from senone.training.trainer import Trainer


def whole_word_lexicon(words: Iterable[str], known: Lexicon | None) -> Lexicon:
    """Each spoken word as one unit of its own name; only the `known` ones, if that is given."""
    kept = (word for word in words if (not is_tag(word) if known is None else word in known))
    return Lexicon.from_entries((word, [word], 1.0) for word in dict.fromkeys(kept))


def start_from_segments(trainer: Trainer) -> None:
    """Divide each utterance evenly among the states of its words, and estimate those from it.

    Silence starts from the utterances' first and last frames.
    """
    start_flat(trainer)
    model, offsets, utterances = trainer.model, trainer.features.offsets, trainer.utterances
    hmms = model.hmms
    senones = np.zeros(hmms.state_starts[-1], np.int32)
    senones[hmms.tying.leaf_states] = hmms.tying.leaf_senones

    states, state_offsets = _spoken_states(trainer)
    counts = np.diff(state_offsets)[utterances]
    lengths = np.diff(offsets)[utterances] * (counts > 0)
    rows, owners = ranges(offsets[utterances], lengths), owners_of(offsets_of(lengths))
    places = (rows - offsets[utterances][owners]) * counts[owners] // lengths[owners]
    classes = senones[states[state_offsets[utterances][owners] + places]]

    edges = np.append(offsets[utterances], offsets[utterances + 1] - 1)
    silence = hmms.senones_of(hmms.index[model.silence])
    rows = np.append(rows, np.tile(edges, len(silence)))
    classes = np.append(classes, np.repeat(silence, len(edges)))
    labels = Labels(rows.astype(np.int32), classes.astype(np.int32), np.ones(len(rows), np.float32))
    trainer.grouped = group_by_class([labels], hmms.tying.senone_count)
    trainer.update_mixtures()


def _spoken_states(trainer: Trainer) -> tuple[I64, I64]:
    """The unit states along each word's first pronunciation, and each utterance's offsets."""
    transcripts, state_starts = trainer.transcripts, trainer.model.hmms.state_starts
    table = transcripts.vocabulary.table
    variants = table.word_starts[transcripts.words]
    lengths = np.diff(table.unit_starts)[variants]
    units = table.units[ranges(table.unit_starts[variants], lengths)]
    sizes = np.diff(state_starts)[units]
    offsets = offsets_of(sizes)[offsets_of(lengths)[transcripts.offsets]]
    return ranges(state_starts[units], sizes), offsets
