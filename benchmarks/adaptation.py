"""Whole-word models, adaptation to unheard speakers, and the cost of MAP. Prints Markdown.

    SENONE_CORPORA=... python benchmarks/adaptation.py

Times are wall times in one process, with the features in their cache.
"""

import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from common import CORPORA, row, table

import senone
from senone.corpus.layouts import read_corpus
from senone.reestimation.adapt import adapt
from senone.reestimation.resize import split_mixtures
from senone.reestimation.run import reestimate
from senone.reestimation.series import map_series

FSDD = CORPORA / "fsdd"
TRAIN, TEST = (read_corpus(FSDD / split).utterances for split in ("train", "test"))
AMOUNTS = 5, 20, 50


def errors(model, utterances, isolated=True):
    words = model.lexicon.spellings
    found = senone.Model(model).decode_corpus(utterances, words, isolated=isolated)
    wrong = sum(h.text.lower() != h.utterance.text.lower() for h in found)
    return wrong + len(found.problems)


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def whole_words():
    table(f"Whole words: wrong of {len(TEST)} test digits", "Recipe", "Isolated", "Word loop")
    for recipe in ("words", "segments"):
        model = senone.train(TRAIN, recipe=recipe).acoustic
        row(f"`{recipe}`", errors(model, TEST), errors(model, TEST, isolated=False))


def left_out_speakers():
    heads = ["Unadapted", *(f"{amount} utterances" for amount in AMOUNTS)]
    table("A speaker left out of the default recipe: wrong test digits", "Speaker", *heads)
    totals = Counter()
    for speaker in dict.fromkeys(u.speaker for u in TRAIN):
        own, test = ([u for u in split if u.speaker == speaker] for split in (TRAIN, TEST))
        others = [u for u in TRAIN if u.speaker != speaker]
        model = senone.train(others, FSDD / "lexicon.txt").acoustic
        # Ids sort by digit, so even steps cover the digits evenly.
        samples = ([own[i * len(own) // amount] for i in range(amount)] for amount in AMOUNTS)
        models = [model, *(adapt(model, sample).model for sample in samples)]
        wrong = [errors(one, test) for one in models]
        totals.update(dict(zip(heads, wrong, strict=True)))
        row(speaker, *wrong)
    row(f"All {len(TEST)}", *totals.values())


def costs(folder):
    heads = "Model", "Gaussians", "Plain pass (s)", "MAP pass (s)", "Ratio", "Ten models, saved (s)"
    table("The cost of MAP on `fsdd/train`, best of three", *heads)
    trained = senone.train(TRAIN, FSDD / "lexicon.txt").acoustic
    large = split_mixtures(trained, per_state=10_000 // trained.mixtures.senone_count)
    for name, model in (("Default recipe", trained), ("The same, split", large)):
        saved, betas = folder / "pass", np.geomspace(0.01, 10, 10)
        reestimate(model, TRAIN, dumpacc=saved)
        tasks = (
            lambda m=model: reestimate(m, TRAIN),
            lambda m=model: reestimate(m, TRAIN, type="map"),
            lambda m=model, s=saved, b=betas: map_series(m, s, beta=b, output=folder),
        )
        plain, with_prior, ten = np.min([list(map(seconds, tasks)) for _ in range(3)], axis=0)
        figures = (f"{value:.2f}" for value in (plain, with_prior, with_prior / plain, ten))
        row(name, f"{model.mixtures.gaussian_count:,}", *figures)


if __name__ == "__main__":
    whole_words()
    left_out_speakers()
    with tempfile.TemporaryDirectory() as scratch:
        costs(Path(scratch))
