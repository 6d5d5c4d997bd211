"""From a corpus to a trained model."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from senone.align.batches import NO_PATH
from senone.corpus.lexicon import Lexicon
from senone.corpus.utterance import Corpus
from senone.errors import NothingUsableError, Problem, SenoneError
from senone.estimation.workers import Workers
from senone.features.extract import extract, resolve_front_end
from senone.model.acoustic import AcousticModel
from senone.model.summary import describe_stage
from senone.model.transcripts import check_alignable, tokens_for, transcribe, unknown_words_note
from senone.training.checkpoint import Checkpoint
from senone.training.data import TrainingData
from senone.training.recipe import Recipe
from senone.training.stage import run_stage
from senone.training.starts import units_in_context, untrained_model

_MOST_FRAMES = 2**31 - 1
"""Frames are numbered with 32 bits."""


@dataclass(frozen=True, eq=False)
class Trained:
    model: AcousticModel
    problems: tuple[Problem, ...]
    unknown_words: Counter[str]


def train_model(
    corpus: Corpus,
    lexicon: Lexicon | None,
    recipe: Recipe,
    workers: Workers,
    checkpoint_file: Path | None = None,
) -> Trained:
    """With no lexicon, words are pronounced as they are spelled."""
    note = workers.progress.note
    front_end = resolve_front_end(recipe.features.front_end, corpus.utterances)
    base, unreadable = extract(corpus.utterances, front_end, workers)
    problems = [*corpus.problems, *unreadable]
    if not len(base):
        raise NothingUsableError("No utterance can be trained on.", tuple(problems))
    if len(base.frames) > _MOST_FRAMES:
        raise SenoneError(f"The corpus has over {_MOST_FRAMES:,} frames. Pick a part with --list.")

    tokens = tokens_for(lexicon, base)
    lexicon = lexicon or Lexicon.from_spelling(token.word for row in tokens for token in row)
    model = untrained_model(recipe, replace(recipe.features, front_end=front_end), lexicon)
    transcripts = transcribe(model, tokens)
    alignable, unalignable = check_alignable(model, transcripts, base)
    problems += unalignable
    if not alignable.any():
        raise NothingUsableError("No utterance can be trained on.", tuple(problems))
    if (transcripts.words == transcripts.vocabulary.noise_word).all():
        raise SenoneError(
            "No word of the transcripts is in the lexicon. Check that it is for this language, "
            "or leave it out to train on the spelling."
        )
    data = TrainingData(base, tokens, np.flatnonzero(alignable))
    note(
        f"Training on {len(data.usable):,} utterances, {len(set(base.speakers[data.usable])):,} "
        f"speaker(s), {base.durations[data.usable].sum() / 3600:.2f} h."
    )
    if transcripts.unknown_words:
        note(unknown_words_note(transcripts.unknown_words))

    checkpoint = checkpoint_file and Checkpoint(checkpoint_file, model, data, recipe.stages)
    model = (checkpoint and checkpoint.load(workers.progress)) or model
    for stage in recipe.stages[len(model.history) :]:
        began = time.perf_counter()
        model = run_stage(model, stage, data, workers)
        if checkpoint and stage is not recipe.stages[-1]:
            checkpoint.save(model)
        note(f"{describe_stage(model.history[-1])} ({time.perf_counter() - began:.1f} s)")

    if unheard := _unheard_phones(model):
        note(f"Never heard in training, so poorly modelled: {' '.join(unheard)}")
    unaligned = set(model.history[-1]["unaligned"])
    problems += [u.problem(NO_PATH) for u in base.utterances if u.id in unaligned]
    return Trained(model, tuple(problems), transcripts.unknown_words)


def _unheard_phones(model: AcousticModel) -> list[str]:
    hmms, occupancies = model.hmms, model.mixtures.senone_occupancies
    speech = np.flatnonzero(units_in_context(model))
    return [hmms.units[u].name for u in speech if not occupancies[hmms.senones_of(u)].any()]
