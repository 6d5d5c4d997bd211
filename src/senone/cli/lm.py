"""`senone lm`: train, prune and evaluate n-gram language models."""

import dataclasses
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from senone.cli.terminal import TerminalProgress, finish, say
from senone.errors import Problem, UsageError

if TYPE_CHECKING:
    from senone.ngram.kneser_ney import TrainedLm
    from senone.ngram.model import BackoffModel

app = Typer(help="Train, prune and evaluate n-gram language models.", no_args_is_help=True)

ArpaFile = Annotated[Path, Argument(metavar="LM", help="An ARPA model, plain or compressed.")]
Output = Annotated[
    Path, Option("--output", "-o", metavar="FILE", help="The ARPA model; `.gz` compresses it.")
]
Texts = Annotated[
    list[Path],
    Argument(metavar="TEXT...", help="Files with a sentence on each line, or corpus folders."),
]
Normalise = Annotated[
    bool, Option("--normalise", help="Remove case and punctuation, as is done for transcripts.")
]


@app.command()
def train(
    texts: Texts,
    output: Output,
    order: Annotated[int, Option(min=1, metavar="N", help="The longest n-grams.")] = 3,
    counts: Annotated[
        bool, Option("--counts", help="The files hold n-grams and their counts, not text.")
    ] = False,
    vocabulary: Annotated[
        Path | None,
        Option(metavar="FILE", help="A word list or lexicon; other words become <unk>."),
    ] = None,
    normalise: Normalise = False,
) -> None:
    """Train an interpolated modified Kneser-Ney model."""
    from senone.ngram.kneser_ney import train_lm, train_lm_from_counts
    from senone.ngram.text import read_vocabulary

    if counts and normalise:
        raise UsageError("--normalise works on text, not on --counts. Leave one of them out.")
    _explain_pauses()
    split = _normalised_words if normalise else None
    words = None if vocabulary is None else read_vocabulary(vocabulary, split)
    problems: list[Problem] = []
    if counts:
        trained = train_lm_from_counts(texts, order, vocabulary=words)
    else:
        sources, problems = _sources(texts)
        trained = train_lm(sources, order, vocabulary=words, split=split)
    _describe_training(trained, order, normalise)
    _write(trained.model, output)
    finish(problems)


@app.command()
def prune(
    model: ArpaFile,
    output: Output,
    threshold: Annotated[
        float | None,
        Option(metavar="X", help="Drop n-grams worth less than this share of perplexity: 1e-7."),
    ] = None,
    size: Annotated[
        int | None, Option(min=1, metavar="N", help="Keep this many n-grams, of all orders.")
    ] = None,
) -> None:
    """Make a model smaller by entropy pruning."""
    from senone.ngram.pruning import prune_lm

    _explain_pauses()
    _write(prune_lm(model, threshold=threshold, size=size), output)


@app.command()
def perplexity(
    model: ArpaFile,
    texts: Texts,
    normalise: Normalise = False,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Measure how well a model predicts a text."""
    from senone.ngram.perplexity import perplexity as measure

    _explain_pauses()
    sources, problems = _sources(texts)
    result = measure(model, sources, split=_normalised_words if normalise else None)
    if as_json:
        print(json.dumps(dataclasses.asdict(result), indent=2))
    else:
        print(f"Perplexity {result.perplexity:.2f}")
        print(
            f"{result.sentences} sentences, {result.words} words, {result.unknown_words} unknown "
            f"({result.unknown_words / result.words:.2%}), which are left out"
        )
        if result.unknown_words:
            if result.perplexity_with_unknown is not None:
                print(f"Perplexity with them as <unk>: {result.perplexity_with_unknown:.2f}")
            listed = ", ".join(f"{word} ({count})" for word, count in result.commonest_unknown)
            print(f"Commonest unknown words: {listed}")
    _warn_if_mostly_unknown(result.unknown_words, result.words, normalise)
    finish(problems)


def _explain_pauses() -> None:
    """No step is long enough for a bar, but a `TerminalProgress` also announces compilation."""
    TerminalProgress()


def _normalised_words(line: str) -> list[str]:
    from senone.corpus import text

    return [token.word for token in text.tokenize(line, None)]


def _sources(paths: list[Path]) -> tuple[list[str | Path], list[Problem]]:
    """Files as they are, and the transcripts of each folder."""
    sources: list[str | Path] = []
    problems: list[Problem] = []
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 (never raises)
            from senone.corpus.layouts import read_corpus

            corpus = read_corpus(path, need_audio=False)
            sources += [utterance.text or "" for utterance in corpus.utterances]
            problems += corpus.problems
        else:
            sources.append(path)
    return sources, problems


def _describe_training(trained: "TrainedLm", order: int, normalised: bool) -> None:
    say(
        f"{trained.sentences} sentences, {trained.words} words, "
        f"{trained.unknown_words} of them counted as <unk>."
    )
    _warn_if_mostly_unknown(trained.unknown_words, trained.words, normalised)
    fixed = [str(n) for n, discounts in enumerate(trained.discounts, 1) if not discounts.estimated]
    if fixed:
        say(f"Too little data to estimate discounts for order {', '.join(fixed)}; used fixed ones.")
    if trained.model.order < order:
        say(f"The longest n-grams have {trained.model.order} words, so that is the order.")
    punctuated = [word for word in trained.model.words if word.endswith(tuple(',;!?"'))]
    if punctuated and not normalised:
        say(f"Words such as {punctuated[0]!r} keep their punctuation; --normalise removes it.")


def _warn_if_mostly_unknown(unknown: int, words: int, normalised: bool) -> None:
    if 2 * unknown > words and not normalised:
        say("Most words are unknown. If they differ in case or punctuation, use --normalise.")


def _write(model: "BackoffModel", path: Path) -> None:
    from senone.ngram.arpa import write_arpa

    write_arpa(model, path)
    sizes = ", ".join(f"{count} {order}-grams" for order, count in enumerate(model.counts, 1))
    say(f"Wrote {path}: {sizes}.")
