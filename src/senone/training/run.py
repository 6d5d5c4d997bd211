"""From a corpus to a trained model."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import numpy as np

from senone.align.batches import NO_PATH
from senone.corpus.lexicon import Lexicon
from senone.corpus.utterance import Corpus, Utterance
from senone.errors import NothingUsableError, Problem, SenoneError, UsageError
from senone.estimation.ranks import Ranks
from senone.estimation.workers import Workers
from senone.features.extract import extract, resolve_front_end
from senone.model.acoustic import AcousticModel
from senone.model.summary import describe_stage
from senone.model.transcripts import check_alignable, tokens_for, transcribe, unknown_words_note
from senone.training.checkpoint import Checkpoint
from senone.training.data import TrainingData
from senone.training.recipe import Recipe
from senone.training.segments import whole_word_lexicon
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
    note, ranks = workers.progress.note, workers.ranks
    front_end = resolve_front_end(recipe.features.front_end, corpus.utterances)
    base, unreadable = extract(own_share(corpus, ranks), front_end, workers)
    if len(base.frames) > _MOST_FRAMES:
        raise SenoneError(f"The corpus has over {_MOST_FRAMES:,} frames. Pick a part with --list.")
    tokens = tokens_for(lexicon, base)
    if lexicon is None or recipe.whole_words:
        words = ranks.joined(list(dict.fromkeys(token.word for row in tokens for token in row)))
        whole = recipe.whole_words
        lexicon = whole_word_lexicon(words, lexicon) if whole else Lexicon.from_spelling(words)
    model = untrained_model(recipe, replace(recipe.features, front_end=front_end), lexicon)
    transcripts = transcribe(model, tokens)
    alignable, unalignable = check_alignable(model, transcripts, base)
    problems = [*corpus.problems, *ranks.joined([*unreadable, *unalignable])]
    if not alignable.any():
        raise NothingUsableError("No utterance can be trained on.", tuple(problems))
    if not ranks.sum(np.count_nonzero(transcripts.words != transcripts.vocabulary.noise_word)):
        raise SenoneError(
            "No word of the transcripts is in the lexicon. Check that it is for this language, "
            "or leave it out to train on the spelling."
        )
    data = TrainingData(base, tokens, np.flatnonzero(alignable))
    utterances, speakers = ranks.sum([len(data.usable), len(set(base.speakers[data.usable]))])
    hours = data.hours(data.usable, ranks)
    note(f"Training on {utterances:,.0f} utterances, {speakers:,.0f} speaker(s), {hours:.2f} h.")
    unknown_words = sum(ranks.gather(transcripts.unknown_words), Counter[str]())
    if unknown_words:
        note(unknown_words_note(unknown_words))

    checkpoint = checkpoint_file and Checkpoint(checkpoint_file, model, data, recipe.stages, ranks)
    model = (checkpoint and checkpoint.load(workers.progress)) or model
    for stage in recipe.stages[len(model.history) :]:
        began = time.perf_counter()
        model = run_stage(model, stage, data, workers)
        if checkpoint and stage is not recipe.stages[-1]:
            checkpoint.save(model)
        note(f"{describe_stage(model.history[-1])} ({time.perf_counter() - began:.1f} s)")

    if unheard := unheard_phones(model):
        note(f"Never heard in training, so poorly modelled: {' '.join(unheard)}")
    unaligned = set(model.history[-1]["unaligned"])
    problems += [u.problem(NO_PATH) for u in corpus.utterances if u.id in unaligned]
    return Trained(model, tuple(problems), unknown_words)


def own_share(corpus: Corpus, ranks: Ranks) -> list[Utterance]:
    """Whole speakers, since each is normalised and adapted as one."""
    speakers = [list(own) for _, own in groupby(corpus.utterances, attrgetter("speaker"))]
    share = ranks.share(speakers, list(map(len, speakers)))
    if not share:
        raise UsageError(
            f"{len(speakers)} speaker(s) cannot be shared evenly among {ranks.size} ranks. "
            "Start fewer ranks; each uses its cores as threads."
        )
    return [utterance for own in share for utterance in own]


def unheard_phones(model: AcousticModel) -> list[str]:
    hmms, occupancies = model.hmms, model.mixtures.senone_occupancies
    speech = np.flatnonzero(units_in_context(model)).tolist()
    return [hmms.units[u].name for u in speech if not occupancies[hmms.senones_of(u)].any()]
