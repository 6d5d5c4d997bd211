"""A model's lexicon in terms of its units."""

from dataclasses import dataclass, replace

import numpy as np

from senone.arrays import F64, I64, Array, offsets_of, owners_of, ranges
from senone.corpus.lexicon import Lexicon
from senone.hmm.graph import Pronunciations
from senone.model.acoustic import AcousticModel

SILENCE = "sil"
NOISE = "spn"
"""The names that trained models give these units. A lexicon may write them in either case."""


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Chosen words of the lexicon, and after them two more: silence, then spoken noise."""

    table: Pronunciations
    """A word has no pronunciation here if each of its own needs a phone that the model lacks.
    Its likeliest has a log weight of 0."""
    lexicon_pronunciations: I64
    """[pronunciations], each one's index in the lexicon; -1 for the last two"""
    pause_probabilities: F64
    """[words], the chance of silence after each"""

    @property
    def silence_word(self) -> int:
        return len(self.table.word_starts) - 3

    @property
    def noise_word(self) -> int:
        return len(self.table.word_starts) - 2


def vocabulary_of(model: AcousticModel, words: Array) -> Vocabulary:
    """`words` are indices into `model.lexicon`."""
    lexicon, index = model.lexicon, model.hmms.index
    counts = lexicon.word_starts[words + 1] - lexicon.word_starts[words]
    variants = ranges(lexicon.word_starts[words], counts)
    lengths = lexicon.pronunciation_starts[variants + 1] - lexicon.pronunciation_starts[variants]
    phones = lexicon.phone_ids[ranges(lexicon.pronunciation_starts[variants], lengths)]
    units = phone_units(model)[phones]

    usable = np.bincount(owners_of(offsets_of(lengths)), units < 0, len(variants)) == 0
    owners = owners_of(offsets_of(counts))[usable]
    log_weights = np.log(lexicon.probabilities[variants[usable]], dtype=np.float64)
    best = np.full(len(words), -np.inf)
    np.maximum.at(best, owners, log_weights)
    table = Pronunciations(
        offsets_of(np.append(np.bincount(owners, minlength=len(words)), [1, 1])),
        offsets_of(np.append(lengths[usable], [1, 1])),
        np.append(units[np.repeat(usable, lengths)], [index[model.silence], index[model.noise]]),
        np.append(log_weights - best[owners], [0, 0]),
    )
    pauses = np.full(len(words) + 2, model.pause_probability)
    learned = np.flatnonzero(words < len(model.word_pauses))
    pauses[learned] = model.word_pauses[words[learned]]
    return Vocabulary(table, np.append(variants[usable], [-1, -1]), pauses)


def phone_units(model: AcousticModel) -> I64:
    """For each phone of the lexicon its unit, or -1 if the model lacks it."""
    index = model.hmms.index
    fillers = {SILENCE: index[model.silence], NOISE: index[model.noise]}
    phones = model.lexicon.phones
    return np.array(
        [index.get(phone, fillers.get(phone.lower(), -1)) for phone in phones], np.int64
    )


def speech_phones(lexicon: Lexicon) -> list[str]:
    return [phone for phone in lexicon.phones if phone.lower() not in (SILENCE, NOISE)]


def with_lexicon(model: AcousticModel, lexicon: Lexicon | None) -> AcousticModel:
    """The model with more words. For a word in both, `lexicon`'s pronunciations hold."""
    return model if lexicon is None else replace(model, lexicon=model.lexicon.extended(lexicon))
