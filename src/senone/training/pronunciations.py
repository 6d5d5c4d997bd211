"""Learning how often each pronunciation is used, and how often a pause follows each word."""

from dataclasses import replace

import numpy as np

from senone.archive import State
from senone.arrays import owners_of
from senone.hmm.tying import BEGIN, POSITION
from senone.training.trainer import Trainer

_PRONUNCIATION_PRIOR = 1.0
"""Uses that a word's likeliest pronunciation is credited with before any is seen."""
_PAUSE_PRIOR = 4.0
"""Uses of a word that its chance of a pause shares with all words'."""
_PAUSE_LIMITS = 0.01, 0.99


def learn_pronunciations(trainer: Trainer) -> State:
    """Count along the latest alignment, which is a Viterbi one."""
    model, vocabulary = trainer.model, trainer.transcripts.vocabulary
    lexicon, spoken = model.lexicon, _spoken(trainer)
    table_words = np.append(owners_of(vocabulary.table.word_starts), -1)[spoken]
    is_pause, is_edge = table_words == vocabulary.silence_word, table_words < 0
    # A word's place among the utterance's words tells whether silence after it is a pause.
    is_last = np.roll(is_edge, -1) | (np.roll(is_pause, -1) & np.roll(is_edge, -2))
    variants = np.append(vocabulary.lexicon_pronunciations, -1)[spoken]
    known, owners = variants >= 0, owners_of(lexicon.word_starts)

    total = trainer.workers.ranks.sum
    uses = total(np.bincount(variants[known], minlength=len(owners)))
    inner = known & ~is_last
    words, paused = owners[variants[inner]], np.roll(is_pause, -1)[inner]
    chances = total(np.bincount(words, minlength=len(lexicon.words)))
    pauses = total(np.bincount(words, paused, len(lexicon.words)))

    weights = uses + _PRONUNCIATION_PRIOR * lexicon.probabilities
    weights /= np.maximum.reduceat(weights, lexicon.word_starts[:-1])[owners]
    overall = np.clip((pauses.sum() + 1) / (chances.sum() + 2), *_PAUSE_LIMITS)
    word_pauses = (pauses + _PAUSE_PRIOR * overall) / (chances + _PAUSE_PRIOR)
    trainer.model = replace(
        model,
        lexicon=replace(lexicon, probabilities=weights.clip(1e-6).astype(np.float32)),
        pause_probability=float(overall),
        word_pauses=word_pauses.clip(*_PAUSE_LIMITS).astype(np.float32),
        word_uses=np.bincount(owners, uses).astype(np.float32),
    )
    return {"pause_probability": overall}


def _spoken(trainer: Trainer) -> np.ndarray:
    """The pronunciations on all paths in order, with each utterance's two edges."""
    parts = []
    for aligned in trainer.aligned:
        graph, units = aligned.batch.graph, aligned.batch.graph.units
        visited = np.zeros(len(units.units), np.bool_)
        visited[graph.nodes_of(aligned.states)] = True
        visited[units.offsets[:-1]] = visited[units.offsets[1:] - 1] = True
        parts.append(units.pronunciations[visited & (units.contexts[:, POSITION] & BEGIN > 0)])
    return np.concatenate(parts)
